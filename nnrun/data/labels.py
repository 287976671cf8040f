"""Class labels, from a text file or from the files that are packed into a model."""

import contextlib
import io
from collections.abc import Callable
from pathlib import Path

from nnrun.data.arriving import Lines
from nnrun.data.source import Source
from nnrun.errors import InputError
from nnrun.formats.tflite.packed import unpacked
from nnrun.graph.network import Content


def read_labels(path: Path | str) -> list[str]:
    """One label a line. A blank line is a class without a name, so that later classes keep their positions."""
    try:
        labels = _lines(str(path), Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not labels:
        raise InputError(f"{path} has no labels. Write one label a line.")
    return labels


def packed_files(content: Content, is_wanted: Callable[[str], bool]) -> dict[str, list[str]]:
    """The lines of text files in the zip archive at a model's end, by name, unless damaged or too large."""
    found = {}
    for name, text in unpacked(content, is_wanted).items():
        with contextlib.suppress(InputError):
            if lines := _lines(name, text):
                found[name] = lines
    return found


def packed_labels(content: Content) -> dict[str, list[str]]:
    """The packed files whose names suggest labels, for a model whose metadata ties none to an output."""
    return packed_files(content, _names_labels)


def _names_labels(file_name: str) -> bool:
    name = file_name.lower()
    if "label" in name:
        return True
    return name.endswith(".txt") and not any(
        word in name for word in ("vocab", "token", "merges", "calibration", "readme", "license")
    )


def _lines(name: str, content: bytes) -> list[str]:
    lines = [line.strip() for line in Lines(Source(name, io.BytesIO(content))).rest()]
    while lines and not lines[-1]:
        lines.pop()
    return lines
