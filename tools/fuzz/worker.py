"""Takes mutants through the stages, under caps on memory and time. A fault may end this process."""

import faulthandler
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import nnrun
from nnrun import limits
from nnrun.backends.cpu.loading.processes import COMPILERS
from nnrun.support import children
from tools.fuzz.case import Case
from tools.fuzz.mutants import mutant_of
from tools.fuzz.stages import STAGES

MEMORY_BYTES = 4 << 30
CPU_SECONDS = 30  # For one stage. A busy machine does not use them up.
WAITING_SECONDS = 300
ITERATIONS = 1000  # An endless loop on NumPy would take longer than a stage may to reach the usual limit.
BEGUN, SKIPPED, RESULT, REFUSED, TRACEBACK = "begun", "skipped", "result", "refused", "traceback"
# These errors are clear, but no file should lead to one.
_CRASHES = "The compiler's process ended", "could not build the model's kernels", "The CPU backend does not need it"


def _chosen(seed: int, only: Collection[str]) -> list[str]:
    """Each stage for its share of the seeds; or else those that are named, with the ones that they come after."""
    if not only:
        return [name for name, x in STAGES.items() if not random.Random(f"{seed} {name} share").randrange(x.one_in)]
    needed = set(only)
    for name in reversed(STAGES):
        if name in needed and (earlier := STAGES[name].after):
            needed.add(earlier)
    return [name for name in STAGES if name in needed]


def _outcome(case: Case, seed: int, name: str) -> str:
    stage = STAGES[name]
    try:
        if not stage.suits(case):
            return SKIPPED
        stage.perform(case, random.Random(f"{seed} {name}"))
    except Exception as error:
        if isinstance(error, nnrun.NnrunError) and not any(crash in str(error) for crash in _CRASHES):
            return REFUSED
        print(f"Seed {seed}, stage {name}: {traceback.format_exc()}", file=sys.stderr)
        return TRACEBACK
    return RESULT


def attempt(case: Case, seed: int, only: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """Yields each stage's name twice: with BEGUN, and with its outcome."""
    passed: set[str | None] = {None}
    for name in _chosen(seed, only):
        if STAGES[name].after in passed:
            yield name, BEGUN
            outcome = _outcome(case, seed, name)
            yield name, outcome
            if outcome == RESULT:
                passed.add(name)


def _compile_untimed(*arguments: Any, compile: Any = COMPILERS.compile) -> Iterator[Any]:
    """What there is to compile depends on the cache, so only WAITING_SECONDS applies to it."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        yield from compile(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)


def _cpu_seconds() -> float:
    """With those of the processes that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime


def work(seeds: range, only: Collection[str], folder: Path) -> None:
    """Prints a line as each stage begins and ends: the seed, the stage, the outcome and the CPU time since the last."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", nnrun.ClippingWarning)
    limits.MOST_ITERATIONS = ITERATIONS
    children.PATIENCE_SECONDS = CPU_SECONDS
    COMPILERS.compile = _compile_untimed  # type: ignore[assignment, method-assign]
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    log = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # A driver may print.
    for seed in seeds:
        with tempfile.TemporaryDirectory(dir=folder) as own:
            case = Case(mutant_of(seed), Path(own), seed)
            faulthandler.dump_traceback_later(WAITING_SECONDS, exit=True)
            before = _cpu_seconds()
            for name, outcome in attempt(case, seed, only):
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS if outcome == BEGUN else 0)
                now = _cpu_seconds()
                print(seed, name, outcome, now - before, file=log)
                before = now


if __name__ == "__main__":
    scratch, start, stop, *names = sys.argv[1:]
    work(range(int(start), int(stop)), names, Path(scratch))
