"""Which columns of a table of right answers have the answers, and which the names of files."""

import itertools
import re
from collections.abc import Callable, Sequence

from nnrun.data.file_names import FileNames
from nnrun.data.formats.delimited import layout
from nnrun.data.formats.delimited.layout import Row
from nnrun.data.source import Cells
from nnrun.data.table import REMARKS_NAME, pick_columns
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
    numbers = [row.line for row in rows]
    names = [*header[: len(columns)], *[""] * (len(columns) - len(header))] if header else []
    named = by_name(names, options.columns, name, len(columns))
    if not named and options.width == 1 and [title.lower() for title in names] == ["x", "y"]:
        named = [1]
    for position, title in enumerate(names):
        if position not in named and REMARKS_NAME.fullmatch(title):
            columns[position] = [""] * len(rows)
    filled = [position for position, column in enumerate(columns) if any(column)]
    candidates = [x for x in filled if x not in named and (len(filled) > 1 or not layout.is_value(columns[x][0]))]
    key = _key_column(columns, candidates, options.files)
    if len(filled) == 1 and key is not None and options.is_answer(columns[key][0]):  # Files named after their classes.
        key = None
    if options.files and key is not None:
        chosen = options.files.rows_in(columns[key], lambda row: f"{name}, {unit} {numbers[row]}", name, options.remark)
        if unused := len(rows) - len(set(chosen)):
            options.remark(f"{unused:,} rows of {name} name no input file, and are not used.")
        twins = options.files.repeats(columns[key])
        kept = named or _answer_columns(name, names, [[x[n] for n in chosen] for x in columns], key, options)
        for first, second in twins:
            if any(columns[x][first] != columns[x][second] for x in kept):
                raise InputError(f"{name}, {unit} {numbers[second]}: {columns[key][first]} has another answer above.")
        titles = [names[x] for x in kept if names]
        picked = [[columns[x][n] for n in chosen] for x in kept]
        return Truth(Cells(name, picked, [numbers[n] for n in chosen], unit, delimiter, titles), is_by_file=True)
    kept = named or _answer_columns(name, names, columns, None, options)
    for other in (x for x in filled if x not in kept):
        if options.files and not _counts(columns[other]):
            raise InputError(
                f"No column of {name} has the names of the input files. One starts with {columns[other][0]!r}."
            )
        if names and _INDEX_NAME.fullmatch(names[other]) and not _counts(columns[other]):
            options.remark(f"The answers in {name} are taken in the order of their lines, whatever their numbers say.")
    titles = [names[x] for x in kept if names]
    return in_order(Cells(name, [columns[x] for x in kept], numbers, unit, delimiter, titles), options)


def _counts(column: Sequence[str]) -> bool:
    return len(column) > 2 and any(column == list(map(str, range(n, n + len(column)))) for n in (0, 1))


def in_order(cells: Cells, options: TruthOptions) -> Truth:
    if options.files:
        options.files.require_one_order(cells.source)
    return Truth(cells, is_by_file=bool(options.files) and len(cells.numbers) == len(options.files or ()))


def by_name(header: Sequence[str], wanted: Sequence[str], source: str, width: int | None = None) -> list[int]:
    """The columns that the user picks, or else the only one that has a usual name."""
    if wanted:
        return pick_columns(source, wanted, header, len(header) if width is None else width)
    usual = [position for position, name in enumerate(header) if USUAL_NAME.fullmatch(name)]
    if not usual and "x" not in map(str.lower, header):  # Beside an x, it may be a coordinate.
        usual = [position for position, name in enumerate(header) if name.lower() == "y"]
    return usual if len(usual) == 1 else []


def _key_column(columns: Sequence[Sequence[str]], candidates: Sequence[int], files: FileNames | None) -> int | None:
    """The one that names the most files; of equals, the first. A number is a name only if none is repeated."""
    if not files:
        return None

    def named(position: int) -> tuple[int, bool]:
        found = list(filter(files.has, columns[position]))
        is_numeric = all(map(str.isdecimal, found))
        return (0 if is_numeric and len(set(found)) < len(found) else len(set(found))), not is_numeric

    best = max(candidates, key=named, default=None)
    return best if best is not None and named(best)[0] else None


def _is_index(title: str | None, column: Sequence[str], is_alone: bool) -> bool:
    """A lone column that counts may be one sample of each class, unless its name says otherwise."""
    counts = _counts(column)
    is_named_so = title is not None and bool(_INDEX_NAME.fullmatch(title))
    return (counts and is_named_so and bool(title)) if is_alone else (counts or is_named_so)


def _answer_columns(
    name: str, header: Sequence[str], columns: Sequence[Sequence[str]], key: int | None, options: TruthOptions
) -> list[int]:
    left = [position for position, column in enumerate(columns) if any(column) and position != key]
    if left and _is_index(header[left[0]] if header else None, columns[left[0]], is_alone=len(left) == 1):
        del left[0]
    if len(left) == 1 or (len(left) == options.width and all(layout.is_value(columns[x][0]) for x in left)):
        return left
    fitting = [x for x in left if not layout.is_value(columns[x][0]) and all(map(options.is_answer, set(columns[x])))]
    if len(fitting) == 1:
        return fitting
    if not left:
        raise InputError(f"{name} has no answers.")
    choices = ", ".join(repr(header[x]) if header and header[x] else str(x + 1) for x in left[:12])
    raise InputError(f"Which column of {name} has the answers? Pick from {choices}, with --truth-column.")
