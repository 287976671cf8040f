"""Times single operators beside LiteRT: python -m tools.benchmark.operators [PATTERN...] [--keep FOLDER]"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from nnrun.backends.cpu.target import Target
from tools.benchmark import page, runners
from tools.benchmark.operator_cases import Case, cases
from tools.benchmark.timing import race

ROUNDS = 3


class Result(NamedTuple):
    """Seconds a call."""

    case: Case
    nnrun: float
    litert: float

    @property
    def ratio(self) -> float:
        return self.nnrun / self.litert


def measure(case: Case, content: bytes) -> Result:
    theirs = runners.in_litert(content)
    if not theirs:
        raise SystemExit(f"LiteRT refuses {case.name}.")
    ours, *litert = race([runners.in_nnrun(content), *theirs], ROUNDS)
    return Result(case, ours, min(litert))


def _line(family: str, label: str, size: str, ours: str, litert: str, ratio: str) -> str:
    return f"{family:16}{label:38}{size:6}{ours:>12}{litert:>12}{ratio:>16}"


def _summary(results: Sequence[Result]) -> Iterator[list[str]]:
    for family, group in itertools.groupby(results, lambda result: result.case.family):
        members = list(group)
        mean = geometric_mean(result.ratio for result in members)
        worst = max(members, key=lambda result: result.ratio)
        yield [family, f"{mean:.2f}", f"{worst.ratio:.2f}", f"`{worst.case.label}-{worst.case.size}`"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times single operators beside LiteRT. A full run is published.")
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="a part of FAMILY-CASE-SIZE, such as softmax or 'conv*int8-large'",
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the models there, as NAME.tflite")
    arguments = parser.parse_args()
    patterns = [f"*{pattern.lower()}*" for pattern in arguments.patterns or [""]]
    chosen = [case for case in cases() if any(fnmatch(case.name, pattern) for pattern in patterns)]
    if not chosen:
        parser.error("no case has such a name")
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    print(_line("Family", "Case", "Size", "nnrun", "LiteRT", "nnrun / LiteRT"))
    results = []
    for case in chosen:
        content = case.content()
        if arguments.keep:
            (arguments.keep / f"{case.name}.tflite").write_bytes(content)
        results.append(result := measure(case, content))
        ours, litert = (f"{seconds * 1e6:.1f} µs" for seconds in (result.nnrun, result.litert))
        print(_line(case.family, case.label, case.size, ours, litert, f"{result.ratio:.2f}"), flush=True)
    if not arguments.patterns:
        caption = (
            f"nnrun's time divided by LiteRT's, so less is better. {len(results)} cases, one thread, "
            f"{Target.host().cpu}, LiteRT {version('ai-edge-litert')}."
        )
        table = page.table(["Family", "Geometric mean", "Worst", "Worst case"], _summary(results))
        page.publish("operators", f"{caption}\n\n{table}")


if __name__ == "__main__":
    main()
