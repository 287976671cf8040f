"""Sound models with metadata and packed files, and seeded changes to those."""

import copy
import functools
import io
import random
import zipfile
from dataclasses import dataclass, field
from typing import Any

from tools.builder import Quantization, Tensor, build, op, placeholder
from tools.builder.metadata import CALIBRATION, LABELS, audio, image, pieces, scores, with_metadata, words
from tools.fuzz.values import change_within, damaged, other

_METHODS = *[zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED] * 8, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
_ARCHIVE_START = b"PK\3\4"


@dataclass
class Described:
    model: bytes
    tables: dict[str, Any]  # The arguments of `with_metadata`.
    files: dict[str, bytes] = field(default_factory=dict)
    compression: int = zipfile.ZIP_STORED

    def to_bytes(self) -> bytes:
        content = io.BytesIO(with_metadata(self.model, **self.tables))
        with zipfile.ZipFile(content, "a") as archive:
            for name, text in self.files.items():
                archive.writestr(zipfile.ZipInfo(name), text, self.compression)  # It has no date, so a seed repeats.
        return content.getvalue()


def _classifier(x: Tensor, declared: Any, transformation: int) -> Described:
    rows = op("RESHAPE", x, [-1, 4], quantization=x.quantization)
    files = ("en.txt", LABELS, "en"), ("fr.txt", LABELS, "fr"), ("scores.csv", CALIBRATION, "")
    return Described(
        build(op("REDUCE_MAX", rows, [0], keep_dims=True, quantization=x.quantization)),
        {"name": "Pets", "inputs": [declared], "outputs": [scores(*files, transformation=transformation)]},
        {
            "en.txt": b"cat\ndog\nfish\nbird",
            "fr.txt": b"chat\nchien\n\noie",
            "scores.csv": b"\n1,1,1,0.6\n0.9,2,3\n",
        },
    )


@functools.cache
def described_models() -> list[Described]:
    pixels = placeholder(1, 2, 2, 3, dtype="uint8", quantization=Quantization(1 / 128, 128))
    ids, mask, segments = (placeholder(1, 4, dtype="int32") for _ in range(3))
    any_length = placeholder(1, None, dtype="int32")
    vocabulary = {"words": b"<PAD> 0\n<START> 3\n<UNKNOWN> 1\nword 2\na 4\ntwo 5\nwords 6\n"}
    return [
        _classifier(placeholder(1, 2, 2, 3), image([124, 116, 104], [58, 57, 60]), 0),
        _classifier(pixels, image([127.5], [127.5]), 1),
        _classifier(placeholder(1, 8), audio(16000, 1), 2),
        _classifier(placeholder(1, None), audio(8000, 1), 0),
        *(Described(build(op("NEG", x)), {"inputs": [words(" ", "words")]}, vocabulary) for x in (ids, any_length)),
        Described(
            build(op("ADD_N", ids, mask, segments)),
            {"inputs": [{0: name} for name in ("ids", "mask", "segment_ids")], "units": [pieces("pieces")]},
            {"pieces": b"[UNK]\n[CLS]\n[SEP]\nword\n##s\na\ntwo\n.\n##x\n"},
        ),
    ]


def with_other_table(described: Described, rng: random.Random) -> bytes:
    described = copy.deepcopy(described)
    change_within(described.tables, rng)
    return described.to_bytes()


def with_other_file(described: Described, rng: random.Random) -> bytes:
    """One word of a line changes, or the lines do, or the encoding."""
    described = copy.deepcopy(described)
    name = rng.choice(list(described.files))
    text = described.files[name]
    kind = rng.random()
    if kind < 0.4:
        word = rng.choice(text.replace(b",", b" ").split())
        described.files[name] = text.replace(word, other(word, rng), 1)
    elif kind < 0.8:
        described.files[name] = b"\n".join(other(text.split(b"\n"), rng))
    else:
        described.files[name] = rng.choice((b"", text.decode().encode("utf-16"), text * 10_000, damaged(text, rng)))
    described.compression = rng.choice(_METHODS)
    return described.to_bytes()


def with_damaged_archive(described: Described, rng: random.Random) -> bytes:
    described = copy.deepcopy(described)
    described.compression = rng.choice(_METHODS)
    content = described.to_bytes()
    start = content.index(_ARCHIVE_START)
    return content[:start] + damaged(content[start:], rng)
