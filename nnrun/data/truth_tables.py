"""Which columns of a table of right answers have the answers, and which the names of files."""

import itertools
import re
from collections.abc import Callable, Sequence

from nnrun.data.file_names import FileNames
from nnrun.data.formats.delimited.cells import is_value
from nnrun.data.formats.delimited.rows import Row
from nnrun.data.source import Cells
from nnrun.data.table import NAMES_SHOWN, REMARKS_NAME, pick_columns
from nnrun.errors import InputError
from nnrun.records import frozen

USUAL_NAME = re.compile(r"(label|truth|target)s?|class(es)?|category", re.IGNORECASE)  # Of a column of answers.
_INDEX_NAME = re.compile(r"|unnamed: 0|id|index", re.IGNORECASE)


@frozen()
class Truth:
    cells: Cells
    is_by_file: bool = False  # Whether it has a row for each of the data set's files, in their order.
    passed_over: str = ""  # The first line that was taken for a title or a header, if the rows go by position.


@frozen()
class TruthOptions:
    is_answer: Callable[[str], bool]  # Whether a cell could be one.
    width: int  # Of the model's output.
    files: FileNames | None = None
    columns: tuple[str, ...] = ()  # That have the answers, if the user has said.
    remark: Callable[[str], object] = str


def of_rows(
    name: str, header: Sequence[str], rows: Sequence[Row], options: TruthOptions, unit: str, delimiter: str = ","
) -> Truth:
    columns = [list(map(str.strip, x)) for x in itertools.zip_longest(*(row.cells for row in rows), fillvalue="")]
    names = [*header[: len(columns)], *[""] * (len(columns) - len(header))] if header else []
    named = by_name(names, options.columns, name, len(columns))
    if not named and options.width == 1 and [title.lower() for title in names] == ["x", "y"]:
        named = [1]
    for position, title in enumerate(names):
        if position not in named and REMARKS_NAME.fullmatch(title):
            columns[position] = [""] * len(rows)
    table = Cells(name, columns, [row.line for row in rows], unit, delimiter, names)
    key = _key_column(table, named, options)
    return _by_position(table, named, options) if key is None else _by_file(table, key, named, options)


def _by_file(table: Cells, key: int, named: Sequence[int], options: TruthOptions) -> Truth:
    """The column `key` has the files' names."""
    assert options.files
    file_names = table.columns[key]
    rows = options.files.rows_in(file_names, table.place, table.source, options.remark)
    if unused := len(table.numbers) - len(set(rows)):
        options.remark(f"{unused:,} rows of {table.source} name no input file, and are not used.")
    used = table.with_rows(rows)
    kept = named or _answer_columns(used, key, options)
    for first, second in options.files.repeats(file_names):
        if any(table.columns[x][first] != table.columns[x][second] for x in kept):
            raise InputError(f"{table.place(second)}: {file_names[first]} has another answer above.")
    return Truth(used.with_columns(kept), is_by_file=True)


def _by_position(table: Cells, named: Sequence[int], options: TruthOptions) -> Truth:
    name = table.source
    kept = named or _answer_columns(table, None, options)
    for position in _filled(table):
        column = table.columns[position]
        if position in kept or _counts(column):
            continue
        if options.files:
            raise InputError(f"No column of {name} has the names of the input files. One starts with {column[0]!r}.")
        if table.names and _INDEX_NAME.fullmatch(table.names[position]):
            options.remark(f"The answers in {name} are taken in the order of their lines, whatever their numbers say.")
    return in_order(table.with_columns(kept), options)


def _filled(table: Cells) -> list[int]:
    return [position for position, column in enumerate(table.columns) if any(column)]


def _counts(column: Sequence[str]) -> bool:
    """Whether it numbers the rows, from 0 or from 1."""
    return len(column) > 2 and any(column == list(map(str, range(n, n + len(column)))) for n in (0, 1))


def in_order(cells: Cells, options: TruthOptions) -> Truth:
    if options.files:
        options.files.require_one_order(cells.source)
    return Truth(cells, is_by_file=options.files is not None and len(cells.numbers) == len(options.files))


def by_name(header: Sequence[str], wanted: Sequence[str], source: str, width: int | None = None) -> list[int]:
    """The columns that the user picks, or else the only one that has a usual name."""
    if wanted:
        return pick_columns(source, wanted, header, len(header) if width is None else width)
    usual = [position for position, name in enumerate(header) if USUAL_NAME.fullmatch(name)]
    if not usual and "x" not in map(str.lower, header):  # Beside an x, it may be a coordinate.
        usual = [position for position, name in enumerate(header) if name.lower() == "y"]
    return usual if len(usual) == 1 else []


def _key_column(table: Cells, named: Sequence[int], options: TruthOptions) -> int | None:
    """The one that names the most files; of equals, the first. A number is a name only if none is repeated."""
    files = options.files
    if not files:
        return None

    def merit(position: int) -> tuple[int, bool]:
        found = list(filter(files.has, table.columns[position]))
        is_numeric = all(map(str.isdecimal, found))
        return (0 if is_numeric and len(set(found)) < len(found) else len(set(found))), not is_numeric

    filled = _filled(table)
    if len(filled) == 1:
        first_cell = table.columns[filled[0]][0]
        if is_value(first_cell) or options.is_answer(first_cell):  # Files may be named after their classes.
            return None
    best = max((position for position in filled if position not in named), key=merit, default=None)
    return best if best is not None and merit(best)[0] else None


def _is_index(title: str | None, column: Sequence[str], is_alone: bool) -> bool:
    """A lone column that counts may be one sample of each class, unless its name says otherwise."""
    counts = _counts(column)
    is_named_so = title is not None and bool(_INDEX_NAME.fullmatch(title))
    return (counts and is_named_so and bool(title)) if is_alone else (counts or is_named_so)


def _answer_columns(table: Cells, key: int | None, options: TruthOptions) -> list[int]:
    header = table.names
    columns = table.columns
    left = [position for position in _filled(table) if position != key]
    if left and _is_index(header[left[0]] if header else None, columns[left[0]], is_alone=len(left) == 1):
        del left[0]
    if len(left) == 1 or (len(left) == options.width and all(is_value(columns[x][0]) for x in left)):
        return left
    fitting = [x for x in left if not is_value(columns[x][0]) and all(map(options.is_answer, set(columns[x])))]
    if len(fitting) == 1:
        return fitting
    if not left:
        raise InputError(f"{table.source} has no answers.")
    choices = ", ".join(repr(header[x]) if header and header[x] else str(x + 1) for x in left[:NAMES_SHOWN])
    raise InputError(f"Which column of {table.source} has the answers? Pick from {choices}, with --truth-column.")
