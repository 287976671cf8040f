"""Which class a label means."""

import collections
import re
import reprlib
import unicodedata
from collections.abc import Sequence

import numpy as np

from nnrun.data.source import Cells
from nnrun.errors import InputError
from nnrun.graph import Array

NAMES_SHOWN = 6
MOST_CLASSES = 1 << 31
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,9})(?:[.,]0*)?|([0-9]\.?[0-9]*e\+?[0-9]{1,2})")
_NUMBERED = re.compile(r"(n?\d+):? +(.+)")  # Label files often have "3 cat" or "n01440764 tench".
_TRUTH_VALUES = {"false": 0, "true": 1}


def _exact(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


def _loose(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split())


class Classes:
    """`labels` is empty if the classes have only numbers, and `count` is None if nothing tells how many there are."""

    def __init__(self, labels: Sequence[str], count: int | None) -> None:
        self.labels = labels
        self.count = count
        self.limit = count or MOST_CLASSES  # Every class's number is below it.
        self._exact = collections.defaultdict[str, set[int]](set)
        self._loose = collections.defaultdict[str, set[int]](set)
        are_numbered = all(map(_NUMBERED.fullmatch, labels))  # Or "7 up" would be class 7.
        for index, label in enumerate(labels):
            self._exact[_exact(label)].add(index)
            numbered = _NUMBERED.fullmatch(label)
            for alias in label, *(numbered.groups() if numbered and are_numbered else ()):
                self._loose[_loose(alias)].add(index)
        self._named_by_number = collections.defaultdict[int | None, set[int]](set)
        for alias, indices in self._loose.items():
            self._named_by_number[_number(alias)] |= indices
        self._named_by_number.pop(None, None)

    def name(self, index: int) -> str:
        return self.labels[index] if self.labels else str(index)

    def matches(self, label: str) -> set[int]:
        """By name, and else by position from 0, unless the names are numbers themselves."""
        if not label.strip():
            return set()
        if found := self._exact.get(_exact(label)) or self._loose.get(_loose(label)):
            return found
        number = _number(label)
        if number is None and self.count == 2:
            number = _TRUTH_VALUES.get(_loose(label))
        if self._named_by_number or number is None:
            return self._named_by_number.get(number, set())
        return {number} if number < self.limit else set()

    def index(self, label: str, place: str) -> int:
        found = self.matches(label)
        if len(found) != 1:
            raise InputError(f"{place}: {self._problem(label.strip(), found)}")
        return min(found)

    def indices(self, cells: Cells) -> Array:
        (column,) = cells.columns
        known = {}
        for cell in dict.fromkeys(column):
            found = self.matches(str(cell))
            known[cell] = min(found) if len(found) == 1 else self.index(str(cell), cells.place(column.index(cell)))
        return np.fromiter(map(known.__getitem__, column), np.int64, len(column))

    def of_columns(self, cells: Cells) -> list[int]:
        """Of one-hot columns: by their names if those are the classes', perhaps after a prefix such as "label_"."""
        prefix = next((name[: name.index("_") + 1] for name in cells.names[:1] if "_" in name), "")
        stripped = [name.removeprefix(prefix) for name in cells.names]
        names = max(cells.names, stripped, key=lambda names: sum(bool(self.matches(name)) for name in names))
        if not self.labels or not any(self.matches(name) for name in names if _number(name) is None):
            return list(range(len(cells.columns)))
        return [self.index(name, f"{cells.source}, header") for name in names]

    def _problem(self, label: str, found: set[int]) -> str:
        if not label:
            return "the label is empty. Fill it in, or leave the sample out."
        shown = reprlib.repr(label)
        if found:
            return f"{shown} may be class {' or '.join(map(str, sorted(found)))}. Give the class's number."
        if self.labels:
            names = ", ".join(map(repr, self.labels[:NAMES_SHOWN])) + " and more" * (len(self.labels) > NAMES_SHOWN)
            known = f"The classes are {names}."
        else:
            known = f"The classes have the numbers 0 to {self.count - 1}." if self.count else "The classes are numbers."
        advice = ""
        if _number(label) is None and not self.labels:
            advice = " Name them with --labels."
        elif self.count and _number(label) == self.count:
            advice = " If yours count from 1, list them for --labels."
        return f"{shown} matches no class. {known}{advice}"


def _number(label: str) -> int | None:
    """Also 3.0 and 3.000e+00, as pandas and np.savetxt write it."""
    found = _WHOLE_NUMBER.fullmatch(_loose(label))
    if not found or (found[2] and not float(found[2]).is_integer()):
        return None
    return int(found[1] or float(found[2]))
