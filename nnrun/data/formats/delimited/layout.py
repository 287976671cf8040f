"""Tells a table's title and header from its data."""

import itertools
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nnrun.data.formats.delimited.cells import is_name, is_value
from nnrun.data.formats.delimited.rows import (
    ROWS_EXAMINED,
    Row,
    TableLines,
    delimiter_of,
    first_lines,
    is_filled,
    split_rows,
)
from nnrun.data.source import Source
from nnrun.errors import InputError
from nnrun.records import frozen

FRACTION = re.compile(r"[.,]\d")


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
    at_hand = sum(map(is_filled, top))
    first_rows = list(itertools.islice(rows, at_hand if source.is_live else ROWS_EXAMINED))
    comment = _commented_names(top, first_rows, delimiter)
    header, width, data = _split_header(source.name, first_rows, has_header, comment)
    rows = itertools.chain(data, rows)
    if width == 1:
        known = [row for row in (header, *data) if row and row in first_rows]
        rows = _without_gaps(source.name, known, rows, lines)
    names = [cell.strip() for cell in header.cells[:width]] if header else []
    return Table(source.name, delimiter, names, width, data, rows, lines)


def _commented_names(lines: Sequence[str], rows: Sequence[Row], delimiter: str) -> Row | None:
    """The comment just above the first row, which is where np.savetxt and gnuplot put the header."""
    number = rows[0].line - 1 if rows else 0
    if not number or not lines[number - 1].startswith("# "):
        return None
    return Row(number, [cell.strip('"') for cell in lines[number - 1][2:].strip().split(delimiter.strip() or None)])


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
    return row is not following and is_name(row.filled[0]) and (row.width < table_width or stands_apart)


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
        return "header" if len(words) > 1 or is_name(words[0][0]) else "a name or a damaged number"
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
