"""The files that a folder or a pattern stands for."""

import collections
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from nnrun.data.reading import FORMAT_BY_SUFFIX, format_by_suffix
from nnrun.errors import InputError
from nnrun.records import frozen

_WILDCARD = re.compile(r"[*?[]")
_LITTER = re.compile(r"\..*|__MACOSX|Thumbs\.db|desktop\.ini")  # What operating systems leave in folders.
_MEDIA = "image", "audio"
_NAMES_SHOWN = 3


@frozen()
class Listing:
    root: str  # The folder, or the part of the pattern before its first wildcard. Every file starts with it.
    files: Sequence[str]

    def parts(self, file: str) -> list[str]:
        """The folders below the root, and the file's name."""
        return file[len(self.root) :].split(os.sep)


def listing_of(
    path: str, others: Collection[str] = (), any_suffix: bool = False, remark: Callable[[str], object] = str
) -> Listing | None:
    """In name order, or None if the path is one file. `others` are files that serve for something else."""
    if os.path.isdir(path):
        root = os.path.join(path, "")
        found = list(_walk(root, (os.path.realpath(root),)))
    elif not os.path.lexists(path) and (wildcard := _WILDCARD.search(path)):
        root = path[: path.rfind(os.sep, 0, wildcard.start()) + 1]
        found = list(_matches(path))
    else:
        return None
    names = set(map(os.path.basename, others))
    real = set(map(os.path.realpath, others))
    files = [x for x in found if not (x.rpartition(os.sep)[2] in names and os.path.realpath(x) in real)]
    files.sort(key=lambda file: file.split(os.sep))
    if not files:
        raise InputError(f"There are no files in {path}.")
    return Listing(root, files if any_suffix else _of_one_format(path, files, remark))


def _walk(folder: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    try:
        entries = [entry for entry in os.scandir(folder) if not _LITTER.fullmatch(entry.name)]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    for entry in entries:
        if not entry.is_dir():
            yield entry.path
        elif (real := os.path.realpath(entry.path)) not in ancestors:  # A link may lead back up.
            yield from _walk(entry.path, (*ancestors, real))


def _matches(pattern: str) -> Iterator[str]:
    """With the files of each folder that matches."""
    found = dict[str, None]()
    for match in glob.iglob(pattern, recursive=True):
        if not any(map(_LITTER.fullmatch, set(match.split(os.sep)) - set(pattern.split(os.sep)))):
            found |= dict.fromkeys(_walk(match, (os.path.realpath(match),)) if os.path.isdir(match) else [match])
    return iter(found)


def _of_one_format(path: str, files: Sequence[str], remark: Callable[[str], object]) -> list[str]:
    """Notes and tables beside images or recordings are no samples. Any other mixture is unclear."""
    by_format = collections.defaultdict[str | None, list[str]](list)
    for file in files:
        by_format[format_by_suffix(file)].append(file)
    formats = [name for name in by_format if name in _MEDIA] or list(filter(None, by_format))
    if not formats:
        raise InputError(f"No file in {path} has a name that ends in one of {', '.join(FORMAT_BY_SUFFIX)}.")
    if len(formats) > 1:
        first, second = (by_format[name][0] for name in formats[:2])
        pattern = os.path.join(path if os.path.isdir(path) else "", "**", f"*{os.path.splitext(first)[1]}")
        raise InputError(
            f"{path} has files of several kinds, such as {first} and {second}. "
            f"Choose with a pattern, such as '{pattern}'."
        )
    if unused := [file for name, group in by_format.items() if name != formats[0] for file in group]:
        more = f" and {len(unused) - _NAMES_SHOWN:,} more" if len(unused) > _NAMES_SHOWN else ""
        remark(f"Not used from {path}: {', '.join(unused[:_NAMES_SHOWN])}{more}.")
    return by_format[formats[0]]
