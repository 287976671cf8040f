"""Runs under emulation. For each model, marks one call of nnrun and one of each of LiteRT's kernel sets."""

import os
import sys
from pathlib import Path

import numpy as np

from tools.benchmark import runners

for path in sys.argv[1:]:
    content = Path(path).read_bytes()
    given = Path(path).with_suffix(".npz")  # A decoder's work depends on its inputs.
    inputs = list(np.load(given).values()) if given.exists() else []
    calls = [runners.in_nnrun(content, inputs=inputs), *runners.in_litert(content, inputs)]
    print("model", file=sys.stderr, flush=True)
    for call in calls:
        call()
        os.getppid()  # The plugin prints its count here, and starts again.
        call()
        os.getppid()
