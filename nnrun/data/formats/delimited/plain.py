"""The quick way through rows that hold nothing but plain numbers, which a JSON parser reads ten times as fast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import simdjson

from nnrun.graph import Array


class PlainRows:
    def __init__(self, delimiter: str, width: int, columns: Sequence[int]) -> None:
        self._delimiter = delimiter
        self._width = width
        self._before = min(columns)
        self._after = width - 1 - max(columns)
        self._picked = [column - self._before for column in columns]
        self._parser: Any = simdjson.Parser()

    def numbers(self, lines: Sequence[str], mark: str) -> Array | None:
        """None unless the rows are plain. Only the decimal mark that is given may occur."""
        delimiter = self._delimiter
        if {line.count(delimiter) for line in lines} != {self._width - 1}:
            return None
        if any('"' in line or line.startswith(("#", " ")) for line in lines):
            return None
        if delimiter == " " and any("  " in line or line.endswith(" ") for line in lines):
            return None
        if self._before:
            lines = [line.split(delimiter, self._before)[-1] for line in lines]
        if self._after:
            lines = [line.rsplit(delimiter, self._after)[0] for line in lines]
        text = delimiter.join(lines)
        if "[" in text or any(other in text for other in ".," if other not in (mark, delimiter)):
            return None
        if delimiter != ",":
            text = text.replace(",", ".").replace(delimiter, ",")
        try:
            values = np.frombuffer(self._parser.parse(f"[{text}]".encode()).as_buffer(of_type="d"))
        except (ValueError, TypeError, RuntimeError):
            return None
        span = self._width - self._before - self._after
        # JSON reads -0 as an integer, which has no sign.
        if len(values) != len(lines) * span or (not values.all() and ("-0," in text or text.endswith("-0"))):
            return None
        rows = values.reshape(-1, span)
        return rows if self._picked == list(range(span)) else rows[:, self._picked]

    def cells(self, lines: Sequence[str], column: int) -> list[str]:
        if 2 * column < self._width:
            return [line.split(self._delimiter, column + 1)[column] for line in lines]
        return [line.rsplit(self._delimiter, self._width - column)[1] for line in lines]
