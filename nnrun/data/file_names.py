"""Finds a data set's files among the names in a table, which may have other folders in front, or no suffix."""

import collections
import itertools
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence

from nnrun.data.listing import Listing
from nnrun.errors import InputError

_Key = tuple[str, ...]


def _key(name: str) -> _Key:
    """macOS stores accents apart from their letters, and a spreadsheet drops a number's leading zeros."""
    *folders, last = re.split(r"[/\\]+", unicodedata.normalize("NFC", name.strip()))
    if last.isdecimal():
        last = last.lstrip("0") or "0"
    return *(x for x in folders if x != "."), last


class FileNames:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._keys = []  # For each file, with its suffix and without.
        for file in listing.files:
            path = "/".join(listing.parts(file))
            self._keys.append((_key(path), _key(os.path.splitext(path)[0])))
        self._last = {key[-1] for keys in self._keys for key in keys}

    def __len__(self) -> int:
        return len(self._keys)

    def has(self, name: str) -> bool:
        return _key(name)[-1] in self._last

    def repeats(self, names: Sequence[str]) -> Iterator[tuple[int, int]]:
        """The rows that name one file twice."""
        seen: dict[_Key, int] = {}
        for row, key in enumerate(map(_key, names)):
            if key[-1] in self._last and seen.setdefault(key, row) != row:
                yield seen[key], row

    def rows_in(
        self, names: Sequence[str], place: Callable[[int], str], source: str, remark: Callable[[str], object]
    ) -> list[int]:
        """For each file, the row that names it."""
        whole = {key for keys in self._keys for key in keys}
        longer = collections.defaultdict[_Key, dict[_Key, int]](dict)  # By the longest file's path that they end in.
        shorter: dict[_Key, int] = {}
        for row, key in enumerate(map(_key, names)):
            ending = next((key[start:] for start in range(len(key)) if key[start:] in whole), None)
            (longer[ending] if ending else shorter).setdefault(key, row)
        above = _key(os.path.abspath(self._listing.root))
        owners: dict[int, str] = {}
        for file, keys in zip(self._listing.files, self._keys, strict=True):
            rows = [row for key in keys for row in _nearest(longer.get(key, {}), (*above, *key))]
            endings = (key[start:] for key in keys for start in range(1, len(key)))
            rows = rows or [shorter[ending] for ending in endings if ending in shorter][:1]
            if not rows:
                raise InputError(f"{source} has no answer for {file}. Add one, or leave the file out.")
            if len(set(rows)) > 1:
                raise InputError(f"{place(max(rows))}: this is a second name for {file}. Keep one.")
            if owners.setdefault(rows[0], file) != file:
                raise InputError(
                    f"{place(rows[0])}: {names[rows[0]]!r} may be {owners[rows[0]]} or {file}. Write its whole name."
                )
        self._require_one_folder([_key(names[row]) for row in owners], above, source, remark)
        return list(owners)

    def _require_one_folder(
        self, names: Sequence[_Key], above: _Key, source: str, remark: Callable[[str], object]
    ) -> None:
        """A folder may have been renamed. But where some names have the files' own, the rest are other files'."""
        folders = [name[-len(keys[0]) - 1 : -len(keys[0])] for name, keys in zip(names, self._keys, strict=True)]
        foreign = [position for position, folder in enumerate(folders) if folder not in ((), above[-1:])]
        if foreign and above[-1:] in folders:
            raise InputError(
                f"{source} has no answer for {self._listing.files[foreign[0]]}. Add one, or leave the file out."
            )
        if foreign:
            remark(
                f"{'/'.join(names[foreign[0]])} in {source} is taken for {self._listing.files[foreign[0]]}, and so on."
            )

    def require_one_order(self, source: str) -> None:
        """Answers without names go by position, and in name order 10.png is before 2.png."""
        files = self._listing.files
        numeric = [[int(x) if x.isdecimal() else x for x in re.split(r"(\d{1,18})", file)] for file in files]
        for position, (first, second) in enumerate(itertools.pairwise(numeric)):
            differing = next(((a, b) for a, b in zip(first, second, strict=False) if a != b), ("", ""))
            if isinstance(differing[0], int) and isinstance(differing[1], int) and differing[0] > differing[1]:
                raise InputError(
                    f"The answers in {source} may be in the order of names or of numbers, which differ at "
                    f"{files[position]} and {files[position + 1]}. Write each file's name beside its answer."
                )


def _nearest(names: Mapping[_Key, int], path: _Key) -> list[int]:
    """The rows of those that share the most folders with the path, as test/1.png does beside train/1.png."""
    shared = {row: sum(name[-n:] == path[-n:] for n in range(1, len(name) + 1)) for name, row in names.items()}
    return [row for row, count in shared.items() if count == max(shared.values())]
