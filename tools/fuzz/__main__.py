"""python -m tools.fuzz [COUNT] [--first SEED] [--jobs N]

Cases run in child processes, with every kernel's bounds checked, under a memory cap and a time limit.
"""

import argparse
import contextlib
import faulthandler
import os
import random
import resource
import subprocess
import sys
import traceback
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

MEMORY_BYTES = 4 << 30
CASE_SECONDS = 30
ITERATIONS = 1000  # An endless loop on NumPy would take longer than a case may to reach the usual limit.
FINE = "refused", "ran", "ran a kernel"


def attempt(seed: int) -> str:
    import nnrun
    from nnrun import formats
    from nnrun.schedule.steps import Call, Map, walk
    from nnrun.support.mending import TARGETS, mend
    from tools.fuzz.mutations import mutate
    from tools.fuzz.seeds import seeds

    rng = random.Random(seed)
    content = mutate(rng.choice(seeds()), rng)
    try:
        supported = nnrun.validate(content, TARGETS, commands=False).supported
        for target in TARGETS:
            with contextlib.suppress(nnrun.NnrunError):
                mend(formats.read(content), target, {}, unroll=False, signature=None)
        model = nnrun.load(content)
        model = model.with_signature(rng.choice(model.signatures)) if model.signatures else model
        model.run(model.random_inputs())
        if model.takes_tokens:
            model.run("a word")
    except nnrun.NnrunError:
        return "refused"
    assert supported or len(model.signatures) > 1, "validate refuses a model that runs"
    steps = walk(model.engine.plan(model.engine.analysis.example.shapes).schedule.steps)
    return "ran a kernel" if any(isinstance(step, Call | Map) for step in steps) else "ran"


def work(cases: range) -> None:
    from nnrun import limits

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    limits.MOST_ITERATIONS = ITERATIONS
    faulthandler.enable()
    for seed in cases:
        faulthandler.dump_traceback_later(CASE_SECONDS, exit=True)
        try:
            outcome = attempt(seed)
        except Exception:
            outcome = "traceback"
            print(f"Seed {seed}: {traceback.format_exc()}", file=sys.stderr)
        print(outcome, flush=True)


def supervise(cases: range) -> Counter[str]:
    """A child that dies is replaced, from the next case on."""
    outcomes: Counter[str] = Counter()
    while cases:
        command = [sys.executable, "-m", "tools.fuzz", "--child", *map(str, (cases.start, cases.stop, cases.step))]
        environment = os.environ | {"NNRUN_CHECK_BOUNDS": "1", "OPENBLAS_NUM_THREADS": "1"}
        child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        finished = child.stdout.splitlines()
        outcomes.update(finished)
        if cases := cases[len(finished) :]:
            outcomes[fault := "signal" if child.returncode < 0 else "hang"] += 1
            print(f"Seed {cases[0]}: {fault}", file=sys.stderr)
            cases = cases[1:]
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--child", nargs=3, type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        work(range(*arguments.child))
        return 0
    cases = range(arguments.first, arguments.first + arguments.count)
    jobs = arguments.jobs
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = sum(pool.map(supervise, (cases[job::jobs] for job in range(jobs))), Counter[str]())
    print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    return int(not set(outcomes) <= set(FINE) or 4 * outcomes["ran a kernel"] < len(cases))


if __name__ == "__main__":
    sys.exit(main())
