"""Starts the compiler's processes, feeds them kernels, and lets them go when they are idle."""

import atexit
import contextlib
import functools
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from nnrun import workers
from nnrun.backends.cpu.abi import Compiled, Kernel, MapKernel
from nnrun.backends.cpu.compiler.codegen import compile_kernel
from nnrun.backends.cpu.target import Target
from nnrun.errors import RunError

MOST_WORKERS = 4  # Each takes about 200 MB.
MAPS_WORTH_A_WORKER = 8  # Starting one takes about as long as compiling half of these.
IDLE_SECONDS = 10  # Starting one costs as much as several kernels, and needs come in bursts.
GREETING = b"The results follow.\n"  # Before it, a worker's output is whatever Python's start-up files print.
_PACKAGE = Path(__file__).parents[3]
_Compile = Callable[[Kernel, str, Target], Compiled]
Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def _python() -> str:
    """In a frozen or embedding program, `sys.executable` is that program, and starting it would run it again."""
    if re.fullmatch(r"python[\d.]*[a-z]?(\.exe)?", Path(sys.executable or "").name, re.IGNORECASE):
        return sys.executable
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    for prefix in sys.exec_prefix, sys.base_exec_prefix:
        if found := shutil.which(name, path=Path(prefix, "bin")) or shutil.which("python.exe", path=prefix):
            return found
    raise RunError(
        f"Compiling kernels needs {name}, and this program has none in {sys.exec_prefix}. "
        "Fill NNRUN_CACHE_DIR with `nnrun cache warm` first, or choose the reference backend."
    )


def _import_path() -> str:
    """The program's own. Imports pass over entries that are not strings, or are relative to a deleted folder."""
    folders = []
    for entry in sys.path:
        with contextlib.suppress(OSError):
            folders += [os.path.abspath(entry)] if isinstance(entry, str) else []
    return os.pathsep.join([*folders, str(_PACKAGE.parent)])


class Worker:
    def __init__(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        # numba only translates; `codegen` optimises.
        environment |= {"NUMBA_OPT": "0", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": _import_path()}
        command = [_python(), "-P", "-m", "nnrun.backends.cpu.loading.worker"]
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=_PACKAGE, env=environment
            )
        except OSError as error:
            raise RunError(f"Cannot start {command[0]} to compile kernels: {error.strerror}.") from None
        self._has_greeted = False

    def compile(self, kernel: Kernel, symbol: str, target: Target, task: _Compile = compile_kernel) -> Compiled:
        return self.call(f"the kernel {kernel.code.name}", task, kernel, symbol, target)

    def call(self, subject: str, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            self._has_greeted = self._has_greeted or GREETING in self._process.stdout
            result: Result = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise RunError(f"The compiler's process ended while it worked on {subject}.") from None
        return result

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


class Compilers:
    def __init__(self) -> None:
        self._forget()
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._workers: list[Worker] = []
        self._lock = threading.RLock()
        self._timer = threading.Timer(IDLE_SECONDS, self.close)

    def compile(
        self, kernels: Mapping[str, Kernel], target: Target, task: _Compile = compile_kernel
    ) -> Iterator[tuple[str, Compiled]]:
        """Compile kernels, given by symbol, side by side. Yields them in order."""
        with self._lock:
            self._timer.cancel()
            idle = self._compilers_for(kernels.values(), task)

            def work(symbol: str) -> tuple[str, Compiled]:
                compiler = idle.pop()
                try:
                    return symbol, compiler(kernels[symbol], symbol, target)
                finally:
                    idle.append(compiler)

            try:
                yield from workers.in_order(work, kernels, len(idle), ahead=len(kernels))
            except BaseException:
                self.close()  # A half-answered request must not meet the next caller.
                raise
            self._timer = threading.Timer(IDLE_SECONDS, self.close)
            self._timer.daemon = True
            self._timer.start()

    def _compilers_for(self, kernels: Collection[Kernel], task: _Compile) -> list[_Compile]:
        """Maps need no numba, so this process can compile them. LLVM's bindings allow it only one at a time."""
        if not all(isinstance(kernel.code, MapKernel) for kernel in kernels):
            return self._started(min(len(kernels), workers.cores()), task)
        try:
            helpers = self._started(min(len(kernels) // MAPS_WORTH_A_WORKER, workers.cores() - 1), task)
        except RunError:  # It can do without.
            helpers = []
        return [*helpers, task]

    def _started(self, count: int, task: _Compile) -> list[_Compile]:
        count = min(count, MOST_WORKERS)
        self._workers += [Worker() for _ in range(count - len(self._workers))]
        return [functools.partial(worker.compile, task=task) for worker in reversed(self._workers[:count])]

    def close(self) -> None:
        with self._lock:
            while self._workers:
                self._workers.pop().close()


COMPILERS = Compilers()
