"""How time and memory grow at ten times the usual sizes: python -m tools.benchmark.scaling [PATTERN...]

It fails if a job's time grows much faster than its size, or if a job that streams keeps what it has read.
"""

import fnmatch
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from tools.benchmark import page
from tools.benchmark.scaling_jobs import JOBS, Job

MOST_GROWTH = 20  # Of the time. Linear is 10, and quadratic is 100.
LEAST_SECONDS = 0.1  # Less than this beyond the start-up is noise.
MOST_STREAMING_MEGABYTES = 64
# A child inherits its parent's peak of memory, so a small process stands between.
_METER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "nnrun", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float  # Of the CPU.
    megabytes: float


def cost(job: Job, size: int) -> Cost:
    """Of a second run, since the first may compile kernels."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _METER, *job.prepare(folder, size)]
        for _ in range(2):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{job.name}: {done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def main(patterns: Sequence[str]) -> None:
    rows = []
    failures = []
    for job in JOBS:
        if patterns and not any(fnmatch.fnmatch(job.name, pattern) for pattern in patterns):
            continue
        tiny = max(job.size // 100, 2)
        least, usual, large = (cost(job, size) for size in (tiny, job.size, 10 * job.size))
        usual_rate = max(usual.seconds - least.seconds, LEAST_SECONDS) / (job.size - tiny)
        large_rate = (large.seconds - least.seconds) / (10 * job.size - tiny)
        growth = 10 * large_rate / usual_rate
        if growth > MOST_GROWTH:
            failures.append(f"{job.name}: the time grows {growth:.0f} times.")
        if job.streams and large.megabytes - usual.megabytes > MOST_STREAMING_MEGABYTES:
            failures.append(f"{job.name}: the memory grows by {large.megabytes - usual.megabytes:.0f} MiB.")
        times = f"{usual.seconds:.1f} s", f"{large.seconds:.1f} s"
        rows.append([job.name, f"{job.size:,}", *times, f"{usual.megabytes:,.0f} MiB", f"{large.megabytes:,.0f} MiB"])
        print(*rows[-1], f"{growth:.1f}", sep="\t", file=sys.stderr)
    if not patterns:
        page.publish("scaling", page.table(["Job", "Size", "Time", "At 10x", "Memory", "At 10x"], rows))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main(sys.argv[1:])
