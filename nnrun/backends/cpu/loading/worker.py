"""The compiler's own process, which keeps numba and its global settings out of the user's program.

It answers each pickled call on standard input with its pickled result, until that input closes.
"""

import contextlib
import gc
import os
import pickle
import signal
import sys

from nnrun.backends.cpu.loading.processes import GREETING


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process.
    gc.set_threshold(200_000)  # numba makes millions of small objects, and searching them often slows it down.
    with contextlib.suppress(EOFError, BrokenPipeError), open(os.dup(1), "wb") as results:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Nothing that prints can get between the results.
        results.write(b"\n" + GREETING)
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), results)
            results.flush()


if __name__ == "__main__":
    main()
