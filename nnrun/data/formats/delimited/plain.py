"""The quick way through rows of plain numbers: a JSON parser reads those ten times as fast as `float` does."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import simdjson

from nnrun.graph import Array

_NEWLINE, _SPACE, _COMMA, _POINT, _HASH = b"\n ,.#"


class PlainBlock(NamedTuple):
    numbers: Array
    kept: list[list[str]]


class PlainRows:
    """`columns` are read as numbers, and `kept` ones as text."""

    def __init__(self, delimiter: str, width: int, columns: Sequence[int], kept: Sequence[int]) -> None:
        self._delimiter = delimiter
        self._width = width
        self._kept = kept
        parsed = sorted(set(columns))
        self._others = sorted(set(range(width)) - set(parsed))
        self._order = slice(None) if parsed == list(columns) else np.searchsorted(parsed, columns)
        self._parser: Any = simdjson.Parser()

    def read(self, text: str, mark: str) -> PlainBlock | None:
        """Of whole lines. None unless each is a row of plain numbers, whose only decimal mark is the one given."""
        if '"' in text:
            return None
        document = bytearray(f"[{text}".encode())
        letters = np.frombuffer(document, np.uint8)
        if (bounds := self._cell_bounds(letters)) is None:
            return None
        starts, ends = bounds
        kept = [_texts(letters, starts[:, column], ends[:, column]) for column in self._kept]
        letters[_positions(starts[:, self._others].ravel(), ends[:, self._others].ravel())] = _SPACE
        if any(sign.encode() in document for sign in ".," if sign not in (mark, self._delimiter)):
            return None
        if mark == ",":
            letters[letters == _COMMA] = _POINT
        letters[ends if self._delimiter != "," else ends[:, -1]] = _COMMA
        letters[ends[:, self._others]] = _SPACE
        letters[document.rindex(b",")] = ord("]")
        numbers = self._parsed(document, len(ends) * (self._width - len(self._others)))
        return None if numbers is None else PlainBlock(numbers.reshape(len(ends), -1)[:, self._order], kept)

    def _cell_bounds(self, letters: Array) -> tuple[Array, Array] | None:
        """[rows, columns] of each cell's first position, and of the delimiter or line end after it."""
        is_line_end = letters == _NEWLINE
        ends = np.flatnonzero(is_line_end | (letters == ord(self._delimiter)))
        rows = np.count_nonzero(is_line_end)
        if len(ends) != rows * self._width or not is_line_end[ends[self._width - 1 :: self._width]].all():
            return None
        starts = np.concatenate([[1], ends[:-1] + 1])
        is_padded = self._delimiter == " " and (starts == ends).any()
        if is_padded or (letters[starts[:: self._width]] == _HASH).any():
            return None
        return starts.reshape(rows, -1), ends.reshape(rows, -1)

    def _parsed(self, document: bytearray, count: int) -> Array | None:
        try:
            values = np.frombuffer(self._parser.parse(document).as_buffer(of_type="d"))
        except (ValueError, TypeError, RuntimeError):
            return None
        # JSON reads -0 as an integer, which has no sign.
        loses_sign = not values.all() and any(zero in document for zero in (b"-0,", b"-0 ", b"-0]"))
        return None if len(values) != count or document.find(b"[", 1) > 0 or loses_sign else values


def _positions(starts: Array, ends: Array) -> Array:
    """All from each start up to its end."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)


def _texts(letters: Array, starts: Array, ends: Array) -> list[str]:
    cells = letters[_positions(starts, ends + 1)]
    cells[(ends + 1 - starts).cumsum() - 1] = _NEWLINE
    return cells[:-1].tobytes().decode().split("\n")
