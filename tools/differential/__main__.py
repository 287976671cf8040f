"""python -m tools.differential [COUNT] [--first SEED] [--jobs N] [--paths PATH...] [--save FOLDER]

A seed gives the same graph and inputs every time, so `1 --first SEED --paths PATH --save FOLDER` replays a failure.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nnrun import UnsupportedError
from nnrun.support.children import Child
from tools.differential.cases import random_case
from tools.differential.outcomes import Findings, Outcome, examine, paths_for
from tools.differential.paths import PATHS

_SEEDS_FOR_A_PROCESS = 200  # It never unloads a kernel.


def work(seeds: Iterator[int], paths: Sequence[str] | None) -> list[Findings]:
    """In child processes, since a wrong kernel may crash or hang."""
    found: list[Findings] = []
    while True:
        with Child("it did not finish") as child:
            for _ in range(_SEEDS_FOR_A_PROCESS):
                if (seed := next(seeds, None)) is None:
                    return found
                try:
                    found.append(child.call(examine, seed, paths or paths_for(seed)))
                except UnsupportedError as error:
                    found.append(Findings((), 0, {"any": Outcome(failure=str(error))}))
                for path, outcome in found[-1].outcomes.items():
                    if outcome.failure:
                        print(f"Seed {seed}, {path}: {outcome.failure}", flush=True)
                if "any" in found[-1].outcomes:
                    break


def summary(found: Sequence[Findings]) -> Iterator[str]:
    features = Counter(feature for findings in found for feature in findings.features)
    yield f"{len(found):,} graphs: " + ", ".join(f"{count:,} with {name}" for name, count in features.most_common())
    yield f"{sum(findings.redrawn for findings in found):,} more were ill-conditioned, and were drawn again."
    for path in [*PATHS, "any"]:
        if outcomes := [findings.outcomes[path] for findings in found if path in findings.outcomes]:
            agreed = sum(not outcome.reason and not outcome.failure for outcome in outcomes)
            failed = sum(bool(outcome.failure) for outcome in outcomes)
            yield f"{path}: {agreed:,} agree, {failed:,} fail, in {sum(x.seconds for x in outcomes):,.0f} s"
            for reason, count in Counter(x.reason for x in outcomes if x.reason).most_common():
                yield f"    {count:,} not compared: {reason}"


def save(seed: int, folder: Path) -> None:
    """The model, and the inputs of each call of its session."""
    case = random_case(seed)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}.tflite").write_bytes(case.graph.content)
    for number, call in enumerate(case.session):
        np.savez(folder / f"{seed}_call{number}.npz", allow_pickle=False, **call.inputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--paths", nargs="+", choices=PATHS, help="on every graph; by default each has its share")
    parser.add_argument("--save", type=Path)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    for seed in seeds if arguments.save else ():
        save(seed, arguments.save)
    pending = iter(seeds)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        # No OpenCL kernel of a random graph is needed twice.
        os.environ.update(POCL_CACHE_DIR=scratch, PYOPENCL_NO_CACHE="1", OPENBLAS_NUM_THREADS="1")
        shares = [pool.submit(work, pending, arguments.paths) for _ in range(arguments.jobs)]
        found = [findings for share in shares for findings in share.result()]
    print(*summary(found), sep="\n")
    return int(any(outcome.failure for findings in found for outcome in findings.outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
