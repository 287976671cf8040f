"""How rivals are timed: they take turns, and each one's best round counts."""

import functools
import time
from collections.abc import Callable, Sequence

ROUNDS = 30
ROUND_SECONDS = 0.01
Call = Callable[[], object]


def best_of(rounds: int, measures: Sequence[Callable[[], float]]) -> list[float]:
    readings = [[measure() for measure in measures] for _ in range(rounds)]
    return list(map(min, zip(*readings, strict=True)))


def race(calls: Sequence[Call], rounds: int = ROUNDS) -> list[float]:
    """Seconds a call, for each."""
    return best_of(rounds, [functools.partial(_seconds_of, call) for call in calls])


def _seconds_of(call: Call) -> float:
    call()
    count = 0
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < ROUND_SECONDS:
        call()
        count += 1
    return elapsed / count
