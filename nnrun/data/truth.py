"""Reads a file of right answers: one for each sample in order, or one beside each file's name."""

import collections
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnrun.data import reading
from nnrun.data.file_names import FileNames
from nnrun.data.formats.delimited import layout
from nnrun.data.formats.delimited.layout import Row
from nnrun.data.source import Cells, ReadOptions, Source
from nnrun.data.table import REMARKS_NAME, pick_columns
from nnrun.errors import InputError
from nnrun.graph import ABSENT, Array
from nnrun.records import frozen

_USUAL_NAME = re.compile(r"(label|truth|target)s?|class(es)?|category", re.IGNORECASE)  # Of a column of answers.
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


def read_truth(path: str, options: TruthOptions) -> Truth:
    with reading.opened(path, usual="delimited") as (source, file_format):
        if file_format == "delimited":
            return _of_text(source, options)
        if file_format in ("json_files", "json_lines"):
            from nnrun.data.formats import json_files

            return truth_of(source.name, json_files.values(source), options)
        if file_format != "numpy_files":
            raise InputError(f"{source.name} is not a file of answers. Give a .txt, .csv, .json or .npy file.")
        from nnrun.data.formats import numpy_files

        return truth_of(source.name, numpy_files.read(source, ABSENT, ReadOptions(keeps_text=True)), options)


def truth_of(name: str, value: Any, options: TruthOptions) -> Truth:
    """From an array or a list; from records; or from a dict, which has columns or else a value for each file."""
    if isinstance(value, dict):
        if options.files and any(options.files.has(str(key)) for key in value):
            value = [{"file": key, **_as_record(x)} for key, x in value.items()]
        else:
            return _of_columns(name, {str(key): x for key, x in value.items()}, options)
    if isinstance(value, list | tuple) and value and all(isinstance(x, dict) for x in value):
        header = list(dict.fromkeys(key for record in value for key in record))
        rows = [Row(n, [_text(record.get(key)) for key in header]) for n, record in enumerate(value, 1)]
        return _of_rows(name, list(map(str, header)), rows, options, "record")
    array = value if isinstance(value, np.ndarray) else np.array(value, object)
    if not array.ndim or not array.size:
        raise InputError(f"{name} holds no list of answers.")
    is_one_row = len(array) == 1 and array.size != options.width
    return _of_array(name, array.reshape(array.size if is_one_row else len(array), -1), options)


def _of_columns(name: str, members: Mapping[str, Any], options: TruthOptions) -> Truth:
    """pandas writes a column as a dict, by the number of the row."""
    if members and all(map(str.isdecimal, members)) and not options.files:
        return truth_of(name, list(members.values()), options)
    columns = {key: x for key, x in members.items() if isinstance(x, list | dict | np.ndarray) and len(x)}
    chosen = [list(columns)[position] for position in _by_name(list(columns), options.columns, name)]
    if not chosen and any(
        key.lower() == "x" and getattr(x, "ndim", 0) > 1 for key, x in columns.items()
    ):  # The samples, as Keras's files have them.
        chosen = [key for key in columns if key.lower() == "y"]
    lists = {key: list(x.values()) if isinstance(x, dict) else x for key, x in columns.items()}
    may_have_names = options.files and any(isinstance(lists[key][0], str | int) for key in lists.keys() - chosen)
    if len(columns) == 1 or (len(chosen) == 1 and not may_have_names):
        return truth_of(name, columns[(chosen or list(columns))[0]], replace(options, columns=()))
    if len(set(map(len, lists.values()))) != 1:
        raise InputError(f"{name} has neither the names of the input files nor one list of answers.")
    return truth_of(name, [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)], options)


def _as_record(answer: Any) -> dict[str, Any]:
    if isinstance(answer, list | tuple | np.ndarray):
        return {f"value {position}": x for position, x in enumerate(answer)}
    return answer if isinstance(answer, dict) else {"label": answer}


def _text(value: Any) -> str:
    return "" if value is None else value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _of_array(name: str, table: Array, options: TruthOptions) -> Truth:
    if table.dtype.kind in "fiub" and not options.columns:
        return _in_order(Cells(name, table.T.tolist(), range(1, len(table) + 1), "entry"), options)
    rows = [Row(n, list(map(_text, row))) for n, row in enumerate(table.tolist(), 1)]
    return _of_rows(name, [], rows, options, "entry")


def _of_text(source: Source, options: TruthOptions) -> Truth:
    lines = layout.TableLines(source)
    top = layout.first_lines(lines)
    whole = [line.strip().strip('"') for line in top if line.strip()]
    delimiter = layout.delimiter_of(top)
    # A label may have commas and spaces of its own.
    is_list = 2 * sum(options.is_answer(x) and not layout.is_value(x) for x in whole) > len(whole)
    rows = list(layout.split_rows(source.name, top, lines, "\x1f" if is_list else delimiter))
    if delimiter == " " and options.files and not is_list:
        rows = [_file_and_label(row, options.files) for row in rows]
    if not rows:
        raise InputError(f"{source.name} holds no answers.")
    ((width, _),) = collections.Counter(row.width for row in reversed(rows)).most_common(1)

    if len(rows) == 1 and 1 < width != options.width and all(map(options.is_answer, rows[0].filled)):
        return _of_rows(source.name, [], [Row(rows[0].line, [x]) for x in rows[0].filled], options, "line", delimiter)
    titles = _titles(source.name, rows, width, options)
    header = next((row.cells for row in reversed(titles) if row.width >= width), [])
    if delimiter == "," and (width, options.width) == (2, 1) and not (header or options.files or options.columns):
        _refuse_decimal_commas(source.name, rows[len(titles) :])
    found = _of_rows(source.name, [cell.strip() for cell in header], rows[len(titles) :], options, "line", delimiter)
    doubtful = titles[-1].filled[0] if titles and width == 1 else ""
    return replace(found, passed_over="" if _USUAL_NAME.fullmatch(doubtful) else doubtful)


def _titles(name: str, rows: Sequence[Row], width: int, options: TruthOptions) -> list[Row]:
    """The rows above the answers, of which the last may be a header."""
    titles: list[Row] = []
    for row, following in zip(
        rows[: layout.ROWS_EXAMINED], [*rows[1 : layout.ROWS_EXAMINED + 1], rows[-1]], strict=False
    ):
        is_from_pandas = not row.cells[0] and following.cells[0].isdecimal() and all(map(str.isdecimal, row.filled))
        is_full = row.width >= width or (width > 1 and any(title.width >= width for title in titles))
        has_answer = any(map(layout.is_value, row.filled)) or sum(map(options.is_answer, row.filled)) == 1
        has_file = options.files and any(map(options.files.has, row.filled))
        if (has_file or (is_full and has_answer)) and not (is_from_pandas and not titles):
            return titles
        titles.append(row)
    if len(rows) == 1:
        raise InputError(f"{name} has no answers: its only line is {', '.join(rows[0].filled)!r}.")
    return titles[:1]  # Nothing fits, and the first row will show why.


def _refuse_decimal_commas(name: str, rows: Sequence[Row]) -> None:
    if all(re.fullmatch(r"[-+]?\d+(,\d+)?", ",".join(row.filled)) for row in rows):
        row = next(row for row in rows if row.width == 2)
        raise InputError(
            f"{name}, line {row.line}: {','.join(row.filled)!r} may be two numbers, or one with a decimal comma. "
            "Pick with --truth-column if it is two; otherwise put the line sep=; at the top."
        )


def _file_and_label(row: Row, files: FileNames) -> Row:
    """Between spaces, where either may have spaces of its own."""
    for cut in range(1, len(row.cells)):
        parts = [" ".join(row.cells[:cut]), " ".join(row.cells[cut:])]
        if any(map(files.has, parts)) and not all(map(layout.is_value, row.cells[1:])):
            return Row(row.line, parts)
    return row


def _of_rows(
    name: str, header: Sequence[str], rows: Sequence[Row], options: TruthOptions, unit: str, delimiter: str = ","
) -> Truth:
    columns = [list(map(str.strip, x)) for x in itertools.zip_longest(*(row.cells for row in rows), fillvalue="")]
    numbers = [row.line for row in rows]
    names = [*header[: len(columns)], *[""] * (len(columns) - len(header))] if header else []
    named = _by_name(names, options.columns, name, len(columns))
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
    return _in_order(Cells(name, [columns[x] for x in kept], numbers, unit, delimiter, titles), options)


def _counts(column: Sequence[str]) -> bool:
    return len(column) > 2 and any(column == list(map(str, range(n, n + len(column)))) for n in (0, 1))


def _in_order(cells: Cells, options: TruthOptions) -> Truth:
    if options.files:
        options.files.require_one_order(cells.source)
    return Truth(cells, is_by_file=bool(options.files) and len(cells.numbers) == len(options.files or ()))


def _by_name(header: Sequence[str], wanted: Sequence[str], source: str, width: int | None = None) -> list[int]:
    """The columns that the user picks, or else the only one that has a usual name."""
    if wanted:
        return pick_columns(source, wanted, header, len(header) if width is None else width)
    usual = [position for position, name in enumerate(header) if _USUAL_NAME.fullmatch(name)]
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
