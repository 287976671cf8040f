"""Runs under emulation. For each model, marks one call of nnrun and one of each of LiteRT's kernel sets."""

import os
import sys
from pathlib import Path

from tools.benchmark import runners

for path in sys.argv[1:]:
    content = Path(path).read_bytes()
    calls = [runners.in_nnrun(content), *runners.in_litert(content)]
    print("model", file=sys.stderr, flush=True)
    for call in calls:
        call()
        os.getppid()  # The plugin prints its count here, and starts again.
        call()
        os.getppid()
