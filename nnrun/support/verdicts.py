"""What a report says about a device target. It is apart from the rules, which load only when a target is asked for."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["yes", "corrected", "unknown", "no"]  # "corrected" is yes after dimension correction.


@dataclass(frozen=True)
class LayerVerdict:
    verdict: Verdict
    reason: str | None = None
    remedy: str | None = None
    # For a layer that nnapi:N refuses, the first API level that takes it. For litert, the oldest runtime that has it.
    since: str | None = None


@dataclass(frozen=True)
class TargetReport:
    verdict: Verdict  # The worst among the layers.
    refused: int
    unknown: int
    partitions: int  # Groups of layers that the target takes, each of which can run without a break.
    other_partitions: int  # The groups between them.
    since: str | None  # As for a layer, for the whole model.
    summary: str
    remedies: tuple[str, ...]
    sources: tuple[str, ...]  # Where the rules were read.
    commands: tuple[str, ...] = ()  # Of `convert` or `export`, that get past its refusals.
    arena_bytes: int | None = None  # What the real TFLite Micro takes, where that is installed and runs the model.


def release_number(release: str) -> tuple[int, ...]:
    """Of a runtime or an API level, for ordering: "2.10" comes after "2.9"."""
    return tuple(map(int, release.split(".")))
