"""Arrays that lie in mapped files."""

import mmap
from typing import Any


class MappedFile(mmap.mmap):
    """Read-only."""


def release(array: Any) -> None:
    """Give back the pages of the file behind an array, if it has one. Until then they count as the process's memory."""
    shared = False
    while array is not None and not isinstance(array, mmap.mmap):
        shared = shared or getattr(array, "mode", None) in ("r", "r+", "w+")  # Other modes hold private changes.
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", getattr(array, "owner", None))
    if (isinstance(array, MappedFile) or (array is not None and shared)) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)
