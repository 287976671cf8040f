"""Takes seeded mutants through nnrun, in child processes, with every kernel's bounds checked.

A seed always gives the same mutant, so --first divides a run, and `1 --first SEED --stage STAGE` replays a fault.
"""

import argparse
import functools
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from nnrun.cli.terminal import print_table
from tools.fuzz.case import Case
from tools.fuzz.mutants import SUBJECTS, mutant_of, subject_of
from tools.fuzz.stages import STAGES
from tools.fuzz.worker import BEGUN, REFUSED, RESULT, SKIPPED

WORKER = sys.executable, "-m", "tools.fuzz.worker"
MOST_IN_A_PROCESS = 5_000  # It keeps every kernel that it loads.
LEAST_ON_KERNELS = 0.25  # Of the mutants. With fewer, a run tests little but the readers.
ENOUGH_TO_JUDGE = 100  # Of this many mutants, a stage that works gives a result for some.


@dataclass
class Tally:
    outcomes: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # By subject, stage and outcome.
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    faults: list[tuple[int, str, str]] = field(default_factory=list)

    def add(self, seed: int, stage: str, outcome: str, seconds: float = 0) -> None:
        self.seconds[stage] += seconds
        if outcome not in (BEGUN, SKIPPED):
            self.outcomes[subject_of(seed), stage, outcome] += 1
        if outcome not in (BEGUN, SKIPPED, RESULT, REFUSED):
            self.faults.append((seed, stage, outcome))

    def count(self, stage: str, outcome: str | None = None, subject: str | None = None) -> int:
        return sum(
            count
            for (its_subject, its_stage, its_outcome), count in self.outcomes.items()
            if its_stage == stage and outcome in (None, its_outcome) and subject in (None, its_subject)
        )


def supervise(seeds: range, only: Collection[str]) -> list[str]:
    """The lines that the workers print. One that dies is replaced, from the next seed on."""
    environment = os.environ | {"NNRUN_CHECK_BOUNDS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    lines: list[str] = []
    while seeds:
        with tempfile.TemporaryDirectory() as folder:
            command = [*WORKER, folder, str(seeds.start), str(seeds.stop), *only]
            worker = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        lines += worker.stdout.splitlines()
        if not worker.returncode:
            break
        if not worker.stdout or BEGUN not in lines[-1]:
            raise RuntimeError("The fuzzer itself has failed, outside any stage.")
        seed, stage, *_ = lines[-1].split()
        fault = "signal" if worker.returncode < 0 and worker.returncode != -signal.SIGPROF else "hang"
        print(f"Seed {seed}, stage {stage}: {fault}", file=sys.stderr)
        lines.append(f"{seed} {stage} {fault} 0")
        seeds = range(int(seed) + 1, seeds.stop)
    return lines


def fuzz(seeds: range, only: Collection[str], jobs: int) -> Tally:
    size = min(-(-len(seeds) // jobs), MOST_IN_A_PROCESS)
    parts = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    tally = Tally()
    with ThreadPoolExecutor(jobs) as pool:
        for part, lines in zip(parts, pool.map(functools.partial(supervise, only=only), parts), strict=True):
            for seed, stage, outcome, seconds in map(str.split, lines):
                tally.add(int(seed), stage, outcome, float(seconds))
            if len(parts) > jobs:
                print(f"Seeds {part[0]:,} to {part[-1]:,} are done.", file=sys.stderr)
    return tally


def report(tally: Tally) -> None:
    def row(name: str, *numbers: float) -> list[str]:
        return [name, *(f"{number:,.0f}" for number in numbers)]

    by_stage = [
        row(x, tally.count(x), tally.count(x, RESULT), tally.count(x, REFUSED), tally.seconds[x]) for x in STAGES
    ]
    print_table(("stage", "mutants", "results", "refused", "CPU seconds"), by_stage, numbers=4)
    print()
    by_subject = []
    for subject in SUBJECTS:
        read, with_kernels, without = (tally.count(x, RESULT, subject) for x in ("read", "kernels", "no-kernels"))
        by_subject.append(row(subject, tally.count("read", None, subject), read, with_kernels + without, with_kernels))
    print_table(("subject", "mutants", "read", "ran", "ran a kernel"), by_subject, numbers=4)
    seconds = sum(os.times()[:4])
    print(f"\n{tally.count('read'):,} mutants in {seconds:,.0f} CPU seconds, with {len(tally.faults)} faults.")


def complaints(tally: Tally, has_every_stage: bool) -> Iterable[str]:
    for seed, stage, fault in tally.faults:
        yield f"{fault}: python -m tools.fuzz 1 --first {seed} --stage {stage}"
    for stage in STAGES:
        if tally.count(stage) >= ENOUGH_TO_JUDGE and not tally.count(stage, RESULT):
            yield f"The stage {stage} refused every mutant."
    mutants = tally.count("read")
    if has_every_stage and mutants >= ENOUGH_TO_JUDGE and tally.count("kernels", RESULT) < LEAST_ON_KERNELS * mutants:
        yield "Too few mutants ran a kernel."


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--stage", action="append", default=[], choices=STAGES, help="only this, for every mutant")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write the first mutant there, and run nothing")
    arguments = parser.parse_args()
    if arguments.save:
        arguments.save.mkdir(exist_ok=True)
        print(Case(mutant_of(arguments.first), arguments.save, arguments.first).path)
        return 0
    tally = fuzz(range(arguments.first, arguments.first + arguments.count), arguments.stage, arguments.jobs)
    report(tally)
    found = list(complaints(tally, has_every_stage=not arguments.stage))
    for complaint in found:
        print(complaint)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
