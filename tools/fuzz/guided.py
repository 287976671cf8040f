"""The readers and the report under a coverage-guided fuzzer: python -m tools.fuzz.guided [libFuzzer options]"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

import nnrun


def attempt(content: bytes) -> None:
    with contextlib.suppress(nnrun.NnrunError):
        nnrun.validate(content)


if __name__ == "__main__":
    # nnrun imports its modules on first use, so instrumenting lasts for the whole run.
    with atheris.instrument_imports(include=["nnrun"]), tempfile.TemporaryDirectory() as corpus:
        from tools.fuzz.seeds import seeds

        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-timeout=30", "-rss_limit_mb=4096", "-malloc_limit_mb=100000", corpus], attempt)
        atheris.Fuzz()
