"""How long a command takes to refuse what is past each stated limit: python -m tools.benchmark.refusals"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nnrun import limits
from nnrun.formats.tflite.packed import LARGEST_UNPACKED
from tools.benchmark import page
from tools.builder import build, op, placeholder
from tools.builder.layers import dense
from tools.builder.loops import for_loop, nested_branches, while_loop
from tools.builder.metadata import with_metadata, words


class Excess(NamedTuple):
    what: str
    limit: str
    model: Callable[[], bytes]
    command: str = "infer"
    text: str = ""  # Standard input.
    complaint: str = "limit"


def _tokenised(length: int, more_words: str = "") -> bytes:
    content = build(op("NEG", placeholder(1, length, dtype="int32")))
    files = {"words.txt": "<PAD> 0\n<UNKNOWN> 1\n" + more_words}
    return with_metadata(content, [words(" ", "words.txt")], files=files)


def _skip_grams() -> bytes:
    return build(op("SKIP_GRAM", placeholder(1, dtype="string"), ngram_size=12, max_skip_size=12))


def _counted() -> bytes:
    return build(for_loop(limits.MOST_ITERATIONS + 1, lambda _, x: [dense(x, 512)], placeholder(1, 512)))


def _endless() -> bytes:
    return build(while_loop(lambda x: op("LESS", x, 2.0, dtype="bool"), lambda x: [op("TANH", x)], placeholder()))


EXCESSES = [
    Excess("Axes of a tensor", f"{limits.MOST_AXES}", lambda: build(op("RESHAPE", placeholder(1), [1] * 17))),
    Excess("Elements of a tensor", f"{limits.MOST_ELEMENTS:,}", lambda: build(op("NEG", placeholder(2**16, 2**16)))),
    Excess(
        "Working memory of one plan",
        f"{limits.MOST_ARENA_BYTES >> 30} GiB",
        lambda: build([op(name, placeholder(2**30)) for name in ("NEG", "ABS")]),
    ),
    Excess(
        "Weights of an exported library, and its memory on a Cortex-M",
        f"{limits.MOST_LIBRARY_BYTES / 1e9:g} GB",
        lambda: build(op("NEG", placeholder(2**28))),
        "export --cpu cortex-m4 -o out",
    ),
    Excess(
        "Nesting of subgraphs", f"{limits.DEEPEST_NESTING}", lambda: build(nested_branches(limits.DEEPEST_NESTING + 1))
    ),
    Excess(
        "Labels and other text unpacked from a model",
        f"{LARGEST_UNPACKED >> 20} MiB",
        lambda: _tokenised(4, "a" * LARGEST_UNPACKED),
        "infer -i -",
        "a",
    ),
    Excess(
        "Text that one layer makes",
        f"{limits.MOST_TEXT_BYTES >> 20} MiB",
        _skip_grams,
        "infer -i -",
        " ".join(["x" * 50_000] * 100),
    ),
    Excess(
        "A string's bytes, times the matches of a pattern in it",
        f"{limits.MOST_SEARCHED_BYTES:,}",
        lambda: _tokenised(4),
        "infer -i -",
        "a " * 200_000,
        "split the text",
    ),
    Excess("Tokens to which a text is padded", f"{limits.MOST_TOKENS:,}", lambda: _tokenised(2**28), "infer -i -", "a"),
    Excess(
        "Operations in one plan, counting a subgraph for each place that calls it",
        f"{limits.MOST_OPERATIONS:,}",
        lambda: build(nested_branches(20, calls=2)),
    ),
    Excess("Iterations of a loop that can be counted beforehand", f"{limits.MOST_ITERATIONS:,}", _counted),
    Excess("Iterations of a small loop that data decides", f"{limits.MOST_ITERATIONS:,}", _endless),
    Excess("The same, on the reference backend", f"{limits.MOST_ITERATIONS:,}", _endless, "infer --backend reference"),
]


def seconds_to_refuse(excess: Excess) -> float:
    verb, *options = excess.command.split()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(excess.model())
        command = [sys.executable, "-m", "nnrun", verb, "model.tflite", *options]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=folder, input=excess.text, capture_output=True, text=True)
    if done.returncode not in (1, 2) or excess.complaint not in done.stderr:
        sys.exit(f"{excess.what}: it ended with {done.returncode}. {done.stderr}")
    return time.perf_counter() - began


def main() -> None:
    rows = [[excess.what, excess.limit, f"{seconds_to_refuse(excess):.1f} s"] for excess in EXCESSES]
    page.publish("limits", page.table(["What", "Limit", "Refused after"], rows), "safety.md")


if __name__ == "__main__":
    main()
