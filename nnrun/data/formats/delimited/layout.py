"""Splits text into rows, and tells a table's title and header from its data."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnrun.data.source import Source, as_text
from nnrun.errors import InputError

ROWS_EXAMINED = 64
# A comma comes late because it may be a decimal mark, and a space last because it may be padding.
DELIMITERS = "\t;|, "
# Spreadsheets take a cell that starts with this as text, never as a formula or a number.
TEXT_MARK = "'"
LETTER = re.compile(r"[^\W\d_]")
STARTS_LIKE_A_NUMBER = re.compile(r"[^\w']*\d")
DAMAGED_NUMBER = re.compile(r"^\W*\d|^\w[.,]\d+$|(?<!\w)\d+[.,]\d")  # As 5x, O.5 and "about 0.5" are.
NON_FINITE_OR_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/a|null|none|#n/a|#[\w/]+[!?]|[-?]+|(?-i:NA)", re.I)
SCIENTIFIC = re.compile(r"[-+\u2212]?[\d.,]+e[-+]?\d+", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def width(self) -> int:
        """Without the empty cells that spreadsheets leave at the end."""
        return max((position for position, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


@dataclass(frozen=True)
class Table:
    name: str
    delimiter: str
    header: list[str]  # Empty if there is none.
    width: int
    first_rows: list[Row]
    rows: Iterator[Row]  # All the data, first_rows included.

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")


def open_table(source: Source) -> Table:
    # Numbers are ASCII, so an undecodable byte either is in a name or makes its cell fail as a number.
    lines = map(_without_comment, as_text(source.file, errors="replace"))
    first_lines: list[str] = []
    examined = 0
    while examined < ROWS_EXAMINED and (line := next(lines, None)) is not None:
        first_lines.append(line)
        examined += bool(line.strip())
    if first_lines and (declared := re.fullmatch(r'"?sep=([\t;|, ])"?\W*', first_lines[0])):  # Excel's convention.
        delimiter, first_lines[0] = declared[1], "\n"
    else:
        delimiter = _delimiter(first_lines)
    rows = _rows(source.name, itertools.chain(first_lines, lines), delimiter)
    first_rows = list(itertools.islice(rows, ROWS_EXAMINED))
    header, width, data = _split_header(source.name, first_rows)
    rows = itertools.chain(data, rows)
    if width == 1:
        rows = _without_gaps(source.name, first_rows[-len(data) - bool(header) :], rows)
    return Table(source.name, delimiter, header, width, data, rows)


def _without_comment(line: str) -> str:
    """A space must follow the #, or a spreadsheet's #N/A would hide its row."""
    return "\n" if line.startswith(("# ", "#\n")) else line


def _delimiter(lines: Sequence[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "0", line).strip() for line in lines]
    with_numbers = [line for line in unquoted if re.search(r"(?<!\w)\d", line)] or list(filter(None, unquoted))
    data = with_numbers[len(with_numbers) // 2 :]  # Titles come first.
    for delimiter in DELIMITERS:
        if 2 * sum(delimiter in line for line in data) > len(data):
            return delimiter
    return ","


def _rows(name: str, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (f"{line.strip()}\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: not a row of a table ({error}). Check its quotes.") from None


def _without_gaps(name: str, top: Sequence[Row], rows: Iterable[Row]) -> Iterator[Row]:
    """In a single column, an empty cell is saved as a blank line. Only double spacing throughout is harmless."""
    is_double_spaced = len(top) > 2 and all(b.line - a.line == 2 for a, b in itertools.pairwise(top))
    spacing = 2 if is_double_spaced else 1
    previous = top[0].line
    for row in rows:
        if row.line > previous + spacing:
            raise InputError(
                f"{name}, line {previous + spacing}: a gap in a single column may be a missing value. "
                "Write NaN there, or delete the line."
            )
        previous = row.line
        yield row


def _split_header(name: str, rows: list[Row]) -> tuple[list[str], int, list[Row]]:
    """The header, the number of columns and the data. Whatever may be damaged data counts as data, and fails there."""
    widths = Counter(row.width for row in reversed(rows) if any(map(_is_value, row.filled)))
    if not widths:
        raise InputError(f"{name} has no rows of numbers. Check that it is a CSV or TSV file.")
    ((width, _),) = widths.most_common(1)
    for position, row in enumerate(rows):
        below = rows[position + 1 :]
        if row.width >= width and _is_header(row, below):
            return [cell.strip() for cell in row.cells[: row.width]], row.width, below
        if row.width >= width or not _is_words(row.filled[0]):
            break
    # Above a header, any short row of words was a title. With no header, only a single cell is safe to skip.
    return [], width, list(itertools.dropwhile(lambda row: _is_title(row, width), rows))


def _is_title(row: Row, table_width: int) -> bool:
    return len(row.filled) == 1 and row.width < table_width and _is_words(row.filled[0])


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    if any(map(_is_value, row.filled)) or not any(map(_is_name, row.filled)) or not below:
        return False
    # A word that recurs in its column, such as a class's name, is data. A whole header that recurs fails later.
    return not any(
        cell.strip() and cell == other
        for later in below
        if later.cells != row.cells
        for cell, other in zip(row.cells, later.cells, strict=False)
    )


def _is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or the mark of a missing value."""
    if NON_FINITE_OR_MISSING.fullmatch(cell) or SCIENTIFIC.fullmatch(cell):
        return True
    return bool(STARTS_LIKE_A_NUMBER.match(cell)) and not LETTER.search(cell)


def _is_name(cell: str) -> bool:
    return cell.startswith(TEXT_MARK) or (bool(LETTER.search(cell)) and not DAMAGED_NUMBER.search(cell))


def is_plain_name(text: str) -> bool:
    """Whether both a spreadsheet and this module take it for a name without the text mark."""
    return bool(re.match(r"[^\W\d]", text)) and _is_name(text) and not _is_value(text)


def _is_words(cell: str) -> bool:
    return not _is_value(cell) and (_is_name(cell) or bool(re.search(r"[^\W\d_]{3}", cell)))
