"""Starts the compiler's processes, feeds them kernels, and lets them go when they are idle."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from nnrun.errors import RunError
from nnrun.native import cpu
from nnrun.native.abi import Kernel
from nnrun.native.compiler.cache import Compiled

MOST_WORKERS = 4  # Each takes about 200 MB.
IDLE_SECONDS = 10  # Starting one costs as much as several kernels, and needs come in bursts.


class Worker:
    def __init__(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        # numba only translates; `backend` optimises.
        environment |= {"NUMBA_OPT": "0", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", "nnrun.native.compiler.worker"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def compile(self, kernel: Kernel, symbol: str) -> Compiled:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((kernel, symbol), self._process.stdin)
            self._process.stdin.flush()
            compiled: Compiled = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise RunError(f"The compiler's process ended while it worked on the kernel {kernel.name}.") from None
        return compiled

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


class Pool:
    def __init__(self) -> None:
        self._forget()
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._workers: list[Worker] = []
        self._lock = threading.RLock()
        self._timer = threading.Timer(IDLE_SECONDS, self.close)

    def compile(self, kernels: Mapping[str, Kernel]) -> Iterator[tuple[str, Compiled]]:
        """Compile kernels, given by symbol, side by side. Yields each as it is ready."""
        with self._lock:
            self._timer.cancel()
            count = min(len(kernels), cpu.cores(), MOST_WORKERS)
            self._workers += [Worker() for _ in range(count - len(self._workers))]
            idle = self._workers[::-1]

            def work(symbol: str) -> tuple[str, Compiled]:
                worker = idle.pop()
                try:
                    return symbol, worker.compile(kernels[symbol], symbol)
                finally:
                    idle.append(worker)

            with ThreadPoolExecutor(count) as threads:
                try:
                    for future in as_completed([threads.submit(work, symbol) for symbol in kernels]):
                        yield future.result()
                except BaseException:
                    self.close()  # A half-answered request must not meet the next caller.
                    raise
            self._timer = threading.Timer(IDLE_SECONDS, self.close)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        with self._lock:
            while self._workers:
                self._workers.pop().close()


POOL = Pool()
