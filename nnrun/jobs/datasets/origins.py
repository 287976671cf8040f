"""Where samples came from."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array


class Origins(NamedTuple):
    files: Sequence[str]  # One for each sample.
    rows: Array  # Counting from 0: a window's first row, or else the sample's number in its file.
    rate: int  # Rows a second, if that is known.
    span: float  # How many of those rows a sample covers.
    hop: int  # From one sample to the next.
    shown: Sequence[str]  # Which of "file", "row" and "seconds" are printed beside each result.
    has_rows: bool  # False if a file is always one sample.

    def fields(self, results: int | None = None) -> dict[str, list[Any]]:
        """Those that are shown: for each sample, or for that many results, which the samples share equally."""
        count = len(self.files)
        picked = np.arange(count) if results is None else np.arange(results) * count // max(results, 1)
        return {name: self._field(name, picked) for name in self.shown}

    def _field(self, name: str, picked: Array) -> list[Any]:
        if name == "file":
            return [_writable(self.files[n]) for n in picked.tolist()]
        return (self.rows[picked] / self.rate if name == "seconds" else self.rows[picked]).tolist()

    def of_result(self, index: int, results: int) -> tuple[str, int | None, float | None]:
        """The file, and the row or the second."""
        sample = index * len(self.files) // results
        file = _writable(self.files[sample])
        row = int(self.rows[sample])
        if not self.has_rows:
            return file, None, None
        return (file, None, row / self.rate) if self.rate else (file, row, None)

    def place(self, index: int, results: int) -> str:
        """In words."""
        file, row, seconds = self.of_result(index, results)
        start = ""
        if row is not None:
            start = f"row {row}"
        elif seconds is not None:
            start = f"second {seconds:g}"
        return " of ".join(filter(None, [start, "standard input" if file == "-" else file]))

    def between(self, first: int, end: int) -> "Origins":
        return self._replace(files=self.files[first:end], rows=self.rows[first:end])

    def files_between(self) -> Iterator[tuple[int, int]]:
        """Where each file's samples start and end."""
        counts = (len(list(alike)) for _, alike in itertools.groupby(self.files))
        return itertools.pairwise([0, *itertools.accumulate(counts)])


def _writable(file: str) -> str:
    """With any bytes of its name that are not UTF-8 spelt out."""
    return file if file.isascii() else os.fsencode(file).decode(errors="backslashreplace")
