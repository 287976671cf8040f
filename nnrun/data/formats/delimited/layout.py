"""Splits text into rows, and tells a table's title and header from its data."""

import csv
import itertools
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nnrun.data.arriving import Lines
from nnrun.data.source import Source
from nnrun.errors import InputError
from nnrun.records import frozen

ROWS_EXAMINED = 64
# A comma comes late because it may be a decimal mark, and a space last because it may be padding.
DELIMITERS = "\t;|, "
# Spreadsheets take a cell that starts with this as text, never as a formula or a number.
TEXT_MARK = "'"
LETTER = re.compile(r"[^\W\d_]")
STARTS_LIKE_A_NUMBER = re.compile(r"[^\w']*\d")
DAMAGED_NUMBER = re.compile(
    r"^\W*\d[\d.,]* ?\D?\d*$|^\w?[.,]\d+$|^\S+ [-+]?\d+[.,]\d+$|^\W*\d+[.,]\d+ ?\S*$"
)  # 5x, O.5, about 0.5
TRUTH_VALUES = {"false": "0", "true": "1"}
NON_FINITE_OR_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/a|null|none|#n/a|#[\w/]+[!?]|[-?]+|(?-i:NA)", re.I)
FILLED_LINE = re.compile(r"^(?!# |#$).*?\S", re.MULTILINE)
FRACTION = re.compile(r"[.,]\d")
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


@frozen()
class Table:
    name: str
    delimiter: str
    header: list[str]  # Empty if there is none.
    width: int
    first_rows: list[Row]
    rows: Iterator[Row]  # All the data, first_rows included.
    lines: TableLines | None = None  # What `rows` has yet to read.
    is_plain: bool = True  # Whether lines of plain numbers may bypass `rows`.

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")


def open_table(source: Source, has_header: bool | None = None) -> Table:
    lines = TableLines(source)
    top = first_lines(lines, source.is_live, has_header)
    delimiter = delimiter_of(top)
    rows = split_rows(source.name, top, lines, delimiter)
    at_hand = sum(bool(_without_comment(line).strip()) for line in top)
    first_rows = list(itertools.islice(rows, at_hand if source.is_live else ROWS_EXAMINED))
    header, width, data = _split_header(
        source.name, first_rows, has_header, _commented_names(top, first_rows, delimiter)
    )
    rows = itertools.chain(data, rows)
    if width == 1:
        rows = _without_gaps(source.name, [row for row in (header, *data) if row and row in first_rows], rows, lines)
    names = [cell.strip() for cell in header.cells[:width]] if header else []
    return Table(source.name, delimiter, names, width, data, rows, lines)


def first_lines(lines: TableLines, is_live: bool = False, has_header: bool | None = None) -> list[str]:
    """Those from which the layout is told. A live table is waited for only until it shows a row of numbers."""
    top: list[str] = []
    examined = 0
    may_wait = True
    above: list[str] = []
    while examined < ROWS_EXAMINED and (may_wait or lines.has_row) and (line := next(lines, None)) is not None:
        top.append(line)
        examined += bool(_without_comment(line).strip())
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
    """A first line that declares it, as Excel's does, is made blank."""
    if top and (declared := re.fullmatch(r'"?sep=([\t;|, ])"?\W*', top[0])):
        top[0] = "\n"
        return declared[1]
    return _delimiter(list(map(_without_comment, top)))


def _without_comment(line: str) -> str:
    """A space must follow the #, or a spreadsheet's #N/A would hide its row."""
    return "\n" if line.startswith(("# ", "#\n")) else line


def _commented_names(lines: Sequence[str], rows: Sequence[Row], delimiter: str) -> Row | None:
    """The comment just above the first row, which is where np.savetxt and gnuplot put the header."""
    number = rows[0].line - 1 if rows else 0
    if not number or not lines[number - 1].startswith("# "):
        return None
    return Row(number, [cell.strip('"') for cell in lines[number - 1][2:].strip().split(delimiter.strip() or None)])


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


def _without_gaps(name: str, top: Sequence[Row], rows: Iterable[Row], lines: TableLines) -> Iterator[Row]:
    """In a single column, an empty cell is saved as a blank line. Only double spacing throughout is harmless."""
    is_double_spaced = len(top) > 2 and all(b.line - a.line == 2 for a, b in itertools.pairwise(top))
    spacing = 2 if is_double_spaced else 1
    previous = top[0].line
    for row in rows:
        previous = max(previous, lines.last_bypassed)
        if row.line > previous + spacing:
            raise InputError(
                f"{name}, line {previous + spacing}: a gap in a single column may be a missing value. "
                "Write NaN there, or delete the line."
            )
        previous = row.line
        yield row


def _split_header(
    name: str, rows: list[Row], has_header: bool | None, comment: Row | None
) -> tuple[Row | None, int, list[Row]]:
    """The header, the number of columns and the data. Whatever may be damaged data counts as data, and fails there."""
    widths = Counter(row.width for row in reversed(rows) if any(map(is_value, row.filled)))
    if not widths:
        raise InputError(f"{name} has no rows of numbers. Check that it is a CSV or TSV file.")
    ((width, _),) = widths.most_common(1)
    start = next(position for position in range(len(rows)) if not _is_title(rows[position : position + 2], width))
    first, *below = rows[start:]
    comment = comment if comment and comment.width == width else None
    seen = _first_row(first, below) if first.width >= width and below else "data"
    if has_header is None and seen not in ("header", "data"):
        raise InputError(
            f"{name}, line {first.line}: {reprlib.repr(', '.join(first.filled))} may be {seen}. "
            "Say which, with --header or --no-header."
        )
    if has_header is None or (comment and seen == "data"):  # Then the comment is the header.
        has_header = seen == "header"
    if has_header and not below:
        raise InputError(f"{name} has no rows below its header.")
    if has_header:
        return first, max(first.width, width), below
    # Above a header, any short row of words was a title. With no header, only a single cell is safe to skip.
    start = next((position for position, row in enumerate(rows[:start]) if len(row.filled) > 1), start)
    return comment, width, rows[start:]


def _is_title(rows: Sequence[Row], table_width: int) -> bool:
    """The first of these rows: words that are narrower than the table, or stand apart from the words below."""
    row = rows[0]
    following = rows[-1]
    stands_apart = following.line > row.line + 1 and not any(map(is_value, row.filled + following.filled))
    return row is not following and _is_name(row.filled[0]) and (row.width < table_width or stands_apart)


def _first_row(row: Row, below: Sequence[Row]) -> str:
    """Either "header" or "data", or the two things that the row may be."""
    others = [later.cells for later in below if later.cells != row.cells]
    columns = [
        (cell.strip(), [cells[position].strip() for cells in others if position < len(cells)])
        for position, cell in enumerate(row.cells)
        if cell.strip()
    ]
    values = [(cell, column) for cell, column in columns if is_value(cell)]
    words = [(cell, column) for cell, column in columns if not is_value(cell)]
    if any(cell in column for cell, column in words):  # Such as a class's name.
        return "data"
    if not values:
        return "header" if len(words) > 1 or _is_name(words[0][0]) else "a name or a damaged number"
    names_numbers = any(any(column) and all(map(is_value, filter(None, column))) for _, column in words)
    tops_fractions = all(any(FRACTION.search(later) for later in column) for _, column in values)
    numbers = [int(cell) for cell, _ in values if re.fullmatch(r"[0-9]{1,9}", cell)]
    if len(numbers) == len(values):
        counts = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
        is_unlike = names_numbers or (tops_fractions and len(numbers) > 1)
        if counts and is_unlike and any(not re.search(r"\d", word) for word, _ in words):
            return "header"
        is_from_pandas = (counts and not numbers[0]) or numbers[:3] == [0, 1, 2]  # For columns that have no name.
        if is_from_pandas or (is_unlike and numbers == sorted(set(numbers))):  # Also years, or wavelengths.
            return "column numbers or data"
    return "a header or damaged data" if names_numbers else "data"


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a truth value, a date or the mark of a missing value."""
    if NON_FINITE_OR_MISSING.fullmatch(cell) or SCIENTIFIC.fullmatch(cell) or cell.lower() in TRUTH_VALUES:
        return True
    return bool(STARTS_LIKE_A_NUMBER.match(cell)) and not LETTER.search(cell)


def _is_name(cell: str) -> bool:
    """Whether a cell is text even when it stands alone."""
    return cell.startswith(TEXT_MARK) or (
        bool(LETTER.search(cell)) and not is_value(cell) and not DAMAGED_NUMBER.search(cell)
    )


def is_plain_name(text: str) -> bool:
    """Whether both a spreadsheet and this module take it for a name without the text mark."""
    return bool(re.match(r"[^\W\d]", text)) and _is_name(text)
