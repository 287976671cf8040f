"""Turns a table's cells into numbers, with one decimal mark for the whole file."""

import array
import contextlib
import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from nnrun.data.formats.delimited.cells import TRUTH_VALUES
from nnrun.data.formats.delimited.layout import Table
from nnrun.data.formats.delimited.plain import PlainRows
from nnrun.data.formats.delimited.rows import Row, TableLines
from nnrun.data.source import Cells
from nnrun.data.storage import joined, rows_per_piece
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.graph.types import integer_range
from nnrun.runtime.binding import LARGEST_EXACT_INTEGER

MAY_BE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
HAS_THOUSANDS = re.compile(r"[-+]?\d{1,3}([.,'\s]\d{2,3})+[.,'\s]\d+")
SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|average|mean):?\s*", re.IGNORECASE)
INTEGER_NAMES = {"int64": "a 64-bit integer", "uint64": "an unsigned 64-bit integer"}


def read_numbers(table: Table, columns: Sequence[int], wanted: str = "float64") -> Array:
    """[rows, columns] of float64, or of the wanted type if that is a 64-bit integer, which float64 would round."""
    return joined(Parser(table, columns, wanted).pieces())


def numbers_in(cells: Cells) -> Array:
    """[rows, columns] of float64."""
    # NumPy would misread 2024_01, and between semicolons a point may separate thousands.
    has_underscore = any(isinstance(x[0], str) and "_" in "".join(map(str, x)) for x in cells.columns)
    if cells.delimiter != ";" and not has_underscore:
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return np.array(cells.columns, float).T
    rows = [Row(n, list(map(str, row))) for n, row in zip(cells.numbers, zip(*cells.columns, strict=True), strict=True)]
    table = Table(cells.source, cells.delimiter, [], len(cells.columns), rows, iter(rows))
    parser = Parser(table, range(table.width))
    for position, row in enumerate(rows):
        if bad := [cell for cell in row.cells if not parser.is_number(cell)]:
            raise InputError(f"{cells.place(position)}: the truth {reprlib.repr(bad[0].strip())} is not a number.")
    return joined(parser.pieces())


class Parser:
    def __init__(self, table: Table, columns: Sequence[int], wanted: str = "float64", kept: Sequence[int] = ()) -> None:
        """The `kept` columns stay text."""
        self._table = table
        self._columns = columns
        self._kept: dict[int, list[str]] = {column: [] for column in kept}
        self._line_numbers = array.array("q")
        self._dtype = np.dtype(wanted if wanted in INTEGER_NAMES else np.float64)
        self._convert = partial(_integer, *integer_range(self._dtype)) if wanted in INTEGER_NAMES else float
        self._mark = ""
        self._mark_line = 0
        # Where commas are decimal marks, semicolons part the cells. The opposite mark may separate thousands.
        self._suspect_mark = "." if table.delimiter == ";" else ","
        self._doubtful_cell = ""
        self._plain_rows = PlainRows(table.delimiter, table.width, columns, list(self._kept))

    @property
    def kept(self) -> Cells:
        table = self._table
        names = [table.header[column] for column in self._kept] if table.header else []
        return Cells(table.name, list(self._kept.values()), self._line_numbers, "line", table.delimiter, names)

    def pieces(self, is_live: bool = False) -> Iterator[Array]:
        """A live table has no last row, so each piece must stand by itself."""
        for piece, last in self._pieces():
            if is_live:
                self._conclude(last)
            yield piece
        self._conclude(last)

    def _pieces(self) -> Iterator[tuple[Array, Row]]:
        """Each with its last row."""
        table = self._table
        lines = table.lines
        rows = list(itertools.islice(table.rows, len(table.first_rows)))
        while rows:
            yield from self._parsed(rows)
            while lines and lines.wait() and (plain := self._plain(lines)):
                yield plain
            rows = list(itertools.islice(self._rows_at_hand(), rows_per_piece(table.width)))

    def _rows_at_hand(self) -> Iterator[Row]:
        for row in self._table.rows:
            yield row
            if self._table.lines and not self._table.lines.has_row:
                return

    def _parsed(self, rows: Sequence[Row]) -> Iterator[tuple[Array, Row]]:
        """The rows above a bad one still come, so that a live stream answers them."""
        numbers = []
        try:
            for row in rows:
                numbers.append(self._numbers(row))
        except InputError:
            if numbers:
                yield np.array(numbers, self._dtype), rows[len(numbers) - 1]
            raise
        for column, cells in self._kept.items():
            cells += [row.cells[column] for row in rows]
        if self._kept:
            self._line_numbers.extend(row.line for row in rows)
        yield np.array(numbers, self._dtype), rows[-1]

    def _plain(self, lines: TableLines) -> tuple[Array, Row] | None:
        if self._doubtful_cell or self._dtype != np.float64 or not self._table.is_plain:
            return None
        text = lines.at_hand
        if (block := self._plain_rows.read(text, self._mark)) is None:
            return None
        taken = lines.bypass(len(block.numbers))
        for cells, more in zip(self._kept.values(), block.kept, strict=True):
            cells += more
        if self._kept:
            self._line_numbers.frombytes(np.arange(taken.start, taken.stop, dtype=np.int64).tobytes())
        last_line = text[text.rfind("\n", 0, -1) + 1 : -1]
        return block.numbers, Row(taken[-1], last_line.split(self._table.delimiter, 1))

    def _conclude(self, last: Row) -> None:
        if self._doubtful_cell:
            raise self._table.error(
                self._mark_line,
                f"the {self._mark!r} in {self._doubtful_cell!r} may mark decimals or thousands. "
                "Save the file with commas between cells, decimal points and no thousands separators.",
            )
        if SUMMARY.fullmatch(last.cells[0]) and not SUMMARY.fullmatch(self._table.first_rows[0].cells[0]):
            raise self._table.error(last.line, f"{last.cells[0]!r} looks like a summary, not a sample. Delete the row.")

    def _numbers(self, row: Row) -> list[float]:
        width = self._table.width
        if len(row.cells) < width or (len(row.cells) > width and row.width > width):
            raise self._table.error(
                row.line, f"the table has {width} columns, but this row has {row.width}. Correct or delete it."
            )
        cells = [row.cells[column] for column in self._columns]
        try:
            numbers = self._converted(cells)
        except ValueError:
            column = next(column for column in self._columns if not self.is_number(row.cells[column]))
            may_be_header = not self._table.header and row is self._table.first_rows[0]
            problem = self._problem(row.cells[column].strip(), column)
            raise self._table.error(row.line, problem + " If the row is names, use --header." * may_be_header) from None
        self._check_marks(row.line, cells)
        return numbers

    def _converted(self, cells: list[str]) -> list[float]:
        text = "".join(cells)
        if "_" in text:  # Python would read the identifier 2024_01 as a number.
            raise ValueError(text)
        if "," in text or not text.isascii():
            cells = [cell.replace(",", ".").replace("\u2212", "-") for cell in cells]
        try:
            return list(map(self._convert, cells))
        except ValueError:
            return [self._convert(TRUTH_VALUES.get(cell.strip().lower(), cell)) for cell in cells]

    def is_number(self, cell: str) -> bool:
        try:
            self._converted([cell])
        except ValueError:
            return False
        return True

    def _problem(self, cell: str, column: int) -> str:
        header = self._table.header
        place = f"column {column + 1}" + (f" ({header[column]!r})" if header and header[column] else "")
        if not cell:
            return f"{place} is empty. Fill it in, write NaN, or pick other columns with --columns."
        if HAS_THOUSANDS.fullmatch(cell):
            return f"{cell!r} in {place} is not a plain number. Save the file without thousands separators."
        kind = INTEGER_NAMES.get(self._dtype.name, "a number")
        return f"{reprlib.repr(cell)} in {place} is not {kind}. Correct it, or pick other columns with --columns."

    def _check_marks(self, line: int, cells: list[str]) -> None:
        text = "".join(cells)
        for mark in ".,":
            if mark not in text or (mark == self._mark and not self._doubtful_cell):
                continue
            marked = [cell for cell in cells if mark in cell]
            if not self._mark:
                self._mark = mark
                self._mark_line = line
                self._doubtful_cell = marked[0] if mark == self._suspect_mark else ""
            elif mark != self._mark:
                raise self._table.error(
                    line,
                    f"{marked[0]!r} has a {mark!r}, but a number on line {self._mark_line} has a {self._mark!r}. "
                    "Use one decimal mark, and no thousands separators.",
                )
            if not all(map(MAY_BE_THOUSANDS.fullmatch, marked)):
                self._doubtful_cell = ""


def _integer(low: int, high: int, cell: str) -> int:
    """Also takes 3.0 and 3e2, as np.savetxt and pandas write integers."""
    try:
        value = int(cell)
    except ValueError:
        real = float(cell)
        if not real.is_integer() or abs(real) > LARGEST_EXACT_INTEGER:
            raise
        value = int(real)
    if not low <= value <= high:
        raise ValueError(cell)
    return value
