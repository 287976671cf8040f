"""Class labels, from a text file or from the files that are packed into a model."""

import contextlib
import io
import mmap
from collections.abc import Callable
from pathlib import Path
from typing import IO

from nnrun.data.source import as_text
from nnrun.errors import InputError

# How much of a model's end is searched for packed files, and how much is unpacked from it in all.
LARGEST_ARCHIVE = 32 << 20
LARGEST_UNPACKED = 8 << 20


def read_labels(path: Path | str) -> list[str]:
    """One label a line. A blank line is a class without a name, so that later classes keep their positions."""
    try:
        labels = _lines(io.BytesIO(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not Unicode text. Save it as UTF-8, with one label a line.") from None
    if not labels:
        raise InputError(f"{path} has no labels. Write one label a line.")
    return labels


def packed_files(content: bytes | mmap.mmap, is_wanted: Callable[[str], bool]) -> dict[str, list[str]]:
    """The lines of text files in the zip archive at a model's end, by name, unless damaged or too large."""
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
                    if lines := _lines(io.BytesIO(member.read(entry.file_size))):
                        found[entry.filename] = lines
    return found


def packed_labels(content: bytes | mmap.mmap) -> dict[str, list[str]]:
    """The packed files whose names suggest labels, for a model whose metadata ties none to an output."""
    return packed_files(content, _names_labels)


def _names_labels(file_name: str) -> bool:
    name = file_name.lower()
    if "label" in name:
        return True
    return name.endswith(".txt") and not any(
        word in name for word in ("vocab", "token", "merges", "calibration", "readme", "license")
    )


def _lines(file: IO[bytes]) -> list[str]:
    lines = [line.strip() for line in as_text(file)]
    while lines and not lines[-1]:
        lines.pop()
    return lines
