"""Arrays that lie in mapped files."""

import contextlib
import mmap
import os
import weakref
from typing import IO, Any

import numpy as np

LARGEST_READ_FILE = 4 << 20
_ALIGNMENT = 64


class MappedFile(mmap.mmap):
    """Read-only."""


def mapped_copy(file: IO[bytes]) -> MappedFile:
    """The copy has no name, so nothing can change it, and it goes when the map does."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy, 1 << 20)
        copy.flush()
        return MappedFile(copy.fileno(), 0, access=mmap.ACCESS_READ)


def contents_of(file: IO[bytes]) -> bytes | MappedFile:
    """A copy, so that a model outlives any change to its files."""
    if os.fstat(file.fileno()).st_size > LARGEST_READ_FILE:
        with contextlib.suppress(OSError):  # Without room for the copy on disk, it goes into memory.
            return mapped_copy(file)
        file.seek(0)
    return file.read()


class SideFile:
    """A nameless file for the arrays that a mapped file's are widened to, so that their pages can be given back too."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._file: IO[bytes] | None = None
        self._map: MappedFile | None = None

    def keep(self, array: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any]":
        """A vector of bytes, moved into the file. One that it has no room for stays in memory."""
        import tempfile

        with contextlib.suppress(OSError):
            if not self._file:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if not self._map:
                self._file.truncate(self._capacity)
                self._map = MappedFile(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            start = -(-self._file.tell() // _ALIGNMENT) * _ALIGNMENT
            if start + len(array) <= self._capacity:
                self._file.seek(start)
                self._file.write(array.data)
                self._file.flush()
                return np.frombuffer(self._map, np.uint8, len(array), start)
        return array


def release(array: Any) -> None:
    """Give back the pages of the file behind an array, if it has one. Until then they count as the process's memory."""
    shared = False
    while array is not None and not isinstance(array, mmap.mmap):
        shared = shared or getattr(array, "mode", None) in ("r", "r+", "w+")  # Other modes hold private changes.
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    if array is None or not hasattr(mmap, "MADV_DONTNEED"):
        return
    if shared or isinstance(array, MappedFile):
        array.madvise(mmap.MADV_DONTNEED)
