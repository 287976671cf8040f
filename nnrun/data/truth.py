"""Reads a file of right answers: one for each sample in order, or one beside each file's name."""

import collections
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnrun.data import reading
from nnrun.data.file_names import FileNames
from nnrun.data.formats.delimited.cells import is_value
from nnrun.data.formats.delimited.rows import ROWS_EXAMINED, Row, TableLines, delimiter_of, first_lines, split_rows
from nnrun.data.source import Cells, ReadOptions, Source
from nnrun.data.truth_tables import USUAL_NAME, Truth, TruthOptions, by_name, in_order, of_rows
from nnrun.errors import InputError
from nnrun.graph import ABSENT, Array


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
        return of_rows(name, list(map(str, header)), rows, options, "record")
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
    chosen = [list(columns)[position] for position in by_name(list(columns), options.columns, name)]
    has_samples = any(key.lower() == "x" and getattr(x, "ndim", 0) > 1 for key, x in columns.items())
    if not chosen and has_samples:  # As Keras's files do.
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
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def _of_array(name: str, table: Array, options: TruthOptions) -> Truth:
    if table.dtype.kind in "fiub" and not options.columns:
        return in_order(Cells(name, table.T.tolist(), range(1, len(table) + 1), "entry"), options)
    rows = [Row(n, list(map(_text, row))) for n, row in enumerate(table.tolist(), 1)]
    return of_rows(name, [], rows, options, "entry")


def _of_text(source: Source, options: TruthOptions) -> Truth:
    lines = TableLines(source)
    top = first_lines(lines)
    whole = [line.strip().strip('"') for line in top if line.strip()]
    delimiter = delimiter_of(top)
    # A label may have commas and spaces of its own.
    is_list = 2 * sum(options.is_answer(x) and not is_value(x) for x in whole) > len(whole)
    rows = list(split_rows(source.name, top, lines, "\x1f" if is_list else delimiter))
    if delimiter == " " and options.files and not is_list:
        rows = [_file_and_label(row, options.files) for row in rows]
    if not rows:
        raise InputError(f"{source.name} holds no answers.")
    ((width, _),) = collections.Counter(row.width for row in reversed(rows)).most_common(1)

    if len(rows) == 1 and 1 < width != options.width and all(map(options.is_answer, rows[0].filled)):
        return of_rows(source.name, [], [Row(rows[0].line, [x]) for x in rows[0].filled], options, "line", delimiter)
    titles = _titles(source.name, rows, width, options)
    header = next((row.cells for row in reversed(titles) if row.width >= width), [])
    if delimiter == "," and (width, options.width) == (2, 1) and not (header or options.files or options.columns):
        _refuse_decimal_commas(source.name, rows[len(titles) :])
    found = of_rows(source.name, [cell.strip() for cell in header], rows[len(titles) :], options, "line", delimiter)
    doubtful = titles[-1].filled[0] if titles and width == 1 else ""
    return replace(found, passed_over="" if USUAL_NAME.fullmatch(doubtful) else doubtful)


def _titles(name: str, rows: Sequence[Row], width: int, options: TruthOptions) -> list[Row]:
    """The rows above the answers, of which the last may be a header."""
    titles: list[Row] = []
    for position, row in enumerate(rows[:ROWS_EXAMINED]):
        following = rows[min(position + 1, len(rows) - 1)]
        is_from_pandas = not row.cells[0] and following.cells[0].isdecimal() and all(map(str.isdecimal, row.filled))
        is_full = row.width >= width or (width > 1 and any(title.width >= width for title in titles))
        has_answer = any(map(is_value, row.filled)) or sum(map(options.is_answer, row.filled)) == 1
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
        if any(map(files.has, parts)) and not all(map(is_value, row.cells[1:])):
            return Row(row.line, parts)
    return row
