"""The files in the zip archive at a model's end."""

import contextlib
import io
from collections.abc import Callable

from nnrun.graph.network import Content

# How much of a model's end is searched, and how much is unpacked from it in all.
LARGEST_ARCHIVE = 32 << 20
LARGEST_UNPACKED = 8 << 20
WHY_ABSENT = f"is not packed with it, is damaged, or is past the limit of {LARGEST_UNPACKED >> 20} MiB"


def unpacked(content: Content, is_wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """By name, unless damaged or too large."""
    import zipfile
    import zlib

    damage = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
    found = {}
    allowance = LARGEST_UNPACKED
    with contextlib.suppress(*damage), zipfile.ZipFile(io.BytesIO(content[-LARGEST_ARCHIVE:])) as archive:
        for entry in archive.infolist():
            # zipfile puts no bound on what the other methods of compression unpack at once.
            is_bounded = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if is_wanted(entry.filename) and is_bounded and entry.file_size <= allowance:
                allowance -= entry.file_size
                with contextlib.suppress(*damage), archive.open(entry) as member:
                    found[entry.filename] = member.read(entry.file_size)
    return found
