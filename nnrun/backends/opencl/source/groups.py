"""The rows that one work-group owns."""

import contextlib
from collections.abc import Iterator

from nnrun.backends.opencl.rounding import ceiling
from nnrun.backends.opencl.source.text import INT
from nnrun.backends.opencl.source.writer import Digit, Index, KernelWriter
from nnrun.graph.symbols import exact_quotient, is_symbolic

MOST_AT_ONCE = 4  # Elements that a work-item has in flight.


class Group:
    def __init__(self, writer: KernelWriter, number: str, rows: int, lines: int) -> None:
        """Of all the `rows`, it has `lines`."""
        self._writer = writer
        self._number = number
        self.rows = rows
        self.lines = lines
        self.count = ceiling(rows, lines)  # Of such groups.

    def width(self, size: int) -> int:
        """The part of `size` elements that is in one row."""
        width = exact_quotient(size, self.rows)
        assert width is not None
        return width

    def index(self, element: str, width: int) -> Index:
        """Of the group's elements, `width` in each row."""
        writer = self._writer
        line = writer.let(INT, f"QUOTIENT({element}, {writer.size(width)})", "line") if self.lines > 1 else "0"
        rest = writer.let(INT, f"{element} - {line} * {writer.size(width)}", "rest")
        row = writer.let(INT, f"{self._number} * {self.lines} + {line}", "row")
        is_real = writer.below(row, self.rows, self.lines) if self.lines > 1 else ""
        if is_real:
            row = writer.let(INT, f"min({row}, {writer.size(self.rows - 1)})", "row")
        return Index((Digit(row, self.rows), Digit(rest, width)), line, is_real)

    @contextlib.contextmanager
    def each(self, size: int) -> Iterator[Index]:
        """Shares the group's part of `size` elements among its work-items."""
        writer = self._writer
        width = self.width(size)
        own = width * self.lines
        is_short = not is_symbolic(own) and own <= MOST_AT_ONCE * writer.items
        with writer.loop("first", own, step=writer.items, unroll=None if is_short else 2) as first:
            element = writer.let(INT, f"{first} + item", "element")
            with writer.when(writer.below(element, own, writer.items)):
                yield self.index(element, width)
