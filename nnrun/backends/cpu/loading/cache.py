"""Compiled kernels on disk: those that came with the package, and the cache.

Entries are executable code, so only the user's own are trusted.
"""

import functools
import hashlib
import importlib.util
import os
import stat
from pathlib import Path

import llvmlite

from nnrun.backends.cpu.abi import Compiled, Kernel
from nnrun.backends.cpu.target import Target
from nnrun.errors import InputError, RunError

PREBUILT = Path(__file__).with_name("prebuilt")  # What the build compiled. It is as trusted as the source beside it.
_DIGEST_BYTES = 32
# A kernel's key names scalar functions without their bodies, so every file that defines one is here.
SOURCES = (
    "backends/cpu/abi.py",
    "backends/cpu/compiler/*.py",
    "backends/cpu/kernels/*.py",
    "backends/cpu/target.py",
    "expr/*.py",
    "graph/types.py",
    "ops/audio.py",
    "ops/combining.py",
    "ops/encodings.py",
    "ops/filter_banks.py",
    "ops/flex_functions.py",
    "ops/generators.py",
    "ops/integer_fourier.py",
    "ops/nnapi.py",
    "ops/placement.py",
    "ops/spectra.py",
)
_refused: dict[Path, OSError] = {}  # The entries that could not be stored, and why.


def directory() -> Path:
    if chosen := os.environ.get("NNRUN_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("nnrun"))


def entries() -> list[Path]:
    """The folder may hold a user's own files too."""
    return [path for path in directory().glob(f"*_{'[0-9a-f]' * 32}.kernel") if path.is_file()]


def require_writable() -> None:
    import tempfile

    try:
        directory().mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory()).close()
    except OSError as error:
        raise _unwritable(error) from None


def require_stored() -> None:
    """Raises unless all that this process compiled has reached the cache."""
    for path, error in _refused.items():
        if path.parent == directory():
            raise _unwritable(error)


def _unwritable(error: OSError) -> InputError:
    return InputError(f"Cannot write to the cache {directory()}: {error.strerror}. Set NNRUN_CACHE_DIR.")


@functools.cache
def _toolchain(target: Target) -> bytes:
    """A digest of everything besides the kernel itself that decides its code."""
    package = Path(__file__).parents[3]
    numba = importlib.util.find_spec("numba")  # Importing it would cost more than a whole warm start.
    lacking = RunError(
        "The native backend needs the source files of nnrun and numba, and this program lacks them. "
        "Bundle them, or choose the reference backend."
    )
    if not numba or not numba.origin:
        raise lacking
    sources = [path for name in SOURCES for path in (package.glob(name) if "*" in name else [package / name])]
    digest = hashlib.sha256(repr((llvmlite.__version__, target)).encode())
    try:
        for path in [*sorted(sources), Path(numba.origin).with_name("_version.py")]:
            digest.update(path.read_bytes())
    except OSError:
        raise lacking from None
    return digest.digest()


def symbol_of(kernel: Kernel, target: Target) -> str:
    """The name of the kernel's entry point, and of its file."""
    digest = hashlib.sha256(_toolchain(target) + repr(kernel).encode()).hexdigest()
    return f"{kernel.code.name.replace('.', '_')}_{digest[:32]}"


def _is_private(status: os.stat_result) -> bool:
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _digest(symbol: str, payload: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + payload).digest()


def fetch(symbol: str) -> Compiled | None:
    """The entry, unless it is missing, damaged, or open to other users."""
    return _read(PREBUILT, symbol) or _read(directory(), symbol)


def _read(folder: Path, symbol: str) -> Compiled | None:
    try:
        with open(folder / f"{symbol}.kernel", "rb") as file:
            if folder is not PREBUILT and not _is_private(os.fstat(file.fileno())):
                return None
            digest = file.read(_DIGEST_BYTES)
            payload = file.read()
    except OSError:
        return None
    if digest != _digest(symbol, payload):
        return None
    names, _, code = payload.partition(b"\n")
    return Compiled(code, names.decode().split())


def entry_bytes(symbol: str, compiled: Compiled) -> bytes:
    payload = " ".join(compiled.outside_symbols).encode() + b"\n" + compiled.code
    return _digest(symbol, payload) + payload


def store(symbol: str, compiled: Compiled) -> None:
    """Write an entry atomically. A disk that refuses only costs the next run a compilation.

    Unlike a user's output file, it must not follow a link or inherit permissions, and it needs no fsync.
    """
    import tempfile

    path = directory() / f"{symbol}.kernel"
    try:
        directory().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory()) as scratch:
            draft = Path(scratch, symbol)
            draft.touch(0o600)
            draft.write_bytes(entry_bytes(symbol, compiled))
            draft.replace(path)
    except OSError as error:
        _refused[path] = error
