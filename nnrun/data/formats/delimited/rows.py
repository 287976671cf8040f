"""Finds a table's delimiter, and splits its text into rows."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nnrun.data.arriving import Lines
from nnrun.data.formats.delimited.cells import is_value
from nnrun.data.source import Source
from nnrun.errors import InputError

ROWS_EXAMINED = 64
# A comma comes late because it may be a decimal mark, and a space last because it may be padding.
DELIMITERS = "\t;|, "
DECLARED_DELIMITER = re.compile(r'"?sep=([\t;|, ])"?\W*')  # Excel's first line.
FILLED_LINE = re.compile(r"^(?!# |#$).*?\S", re.MULTILINE)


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


class TableLines(Lines):
    """Some are read as rows, and others are taken as they are."""

    def __init__(self, source: Source) -> None:
        # Numbers are ASCII, so an undecodable byte either is in a name or makes its cell fail as a number.
        super().__init__(source, errors="replace")
        self.bypassed = 0
        self.last_bypassed = 0

    @property
    def has_row(self) -> bool:
        """Whether the next row can be read without waiting."""
        return self.has(FILLED_LINE)

    def bypass(self, count: int) -> range:
        """Pass over those at hand, which are that many. Returns their numbers."""
        first = self.count + 1
        self.skip(count)
        self.bypassed += count
        self.last_bypassed = self.count
        return range(first, self.count + 1)


def first_lines(lines: TableLines, is_live: bool = False, has_header: bool | None = None) -> list[str]:
    """Those from which the layout is told. A live table is waited for only until it shows a row of numbers."""
    top: list[str] = []
    examined = 0
    may_wait = True
    above: list[str] = []
    while examined < ROWS_EXAMINED and (may_wait or lines.has_row) and (line := next(lines, None)) is not None:
        top.append(line)
        examined += is_filled(line)
        if is_live and may_wait and (cells := re.findall(f'[^{DELIMITERS}"\n]+', _without_comment(line))):
            may_wait = not _is_surely_data(cells, above, has_header)
            above = cells
    return top


def _is_surely_data(cells: Sequence[str], above: Sequence[str], has_header: bool | None) -> bool:
    """Mostly numbers, or some below a row of the same width. A first row of 0,1,2 may be pandas's header."""
    values = sum(map(is_value, cells))
    if above:
        return 2 * values >= len(cells) or (values > 0 and len(cells) == len(above))
    may_be_header = list(cells) == list(map(str, range(len(cells)))) if has_header is None else has_header
    return 2 * values >= len(cells) and not may_be_header


def delimiter_of(top: list[str]) -> str:
    """A first line that declares it is made blank."""
    if top and (declared := DECLARED_DELIMITER.fullmatch(top[0])):
        top[0] = "\n"
        return declared[1]
    return _delimiter(list(map(_without_comment, top)))


def is_filled(line: str) -> bool:
    """Whether it is neither blank nor a comment."""
    return bool(_without_comment(line).strip())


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


def split_rows(name: str, top: Iterable[str], rest: TableLines, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = map(_without_comment, itertools.chain(top, rest))
    if delimiter == " ":
        lines = (f"{line.strip()}\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + rest.bypassed + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: not a row of a table ({error}). Check its quotes.") from None
