"""JSON: nested lists, an object of named arrays, a list of records, or a document of nnrun's own outputs."""

import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from nnrun.data.source import Cells, ReadOptions, Source
from nnrun.data.storage import Spool
from nnrun.data.table import as_samples, features_and_truth
from nnrun.data.tensors import json_values
from nnrun.errors import InputError
from nnrun.graph import Array, Operand, format_shape
from nnrun.graph.types import type_name
from nnrun.runtime.binding import is_text, unrounded

TENSOR_KEYS = {"dtype", "shape", "values"}
LONG_INTEGER = re.compile(r"-?[0-9]{16,20}")  # Exports quote these, so that no reader rounds them.


def read(source: Source, like: Operand, options: ReadOptions) -> Array | dict[str, Array]:
    return contents(source, parse(source), like, options)


def contents(source: Source, document: Any, like: Operand, options: ReadOptions) -> Array | dict[str, Array]:
    if document in ([], {}):
        raise InputError(f"{source.name} holds no values. Check the step that produced it.")
    if isinstance(document, list) and isinstance(document[0], dict):
        if _is_result(document[0]):
            raise InputError(f"{source.name} holds the results of several signatures. Make it with --signature.")
        return as_samples(_table(source.name, document, options), like, options)
    source.refuse_columns(options)
    if options.truth_columns:
        raise InputError(f"There is no file {options.truth_columns}, and {source.name} has no records.")
    if not isinstance(document, dict) or document.keys() == TENSOR_KEYS:
        return _array(source.name, document, like.is_text or options.may_be_text)
    named = document["outputs"] if _is_result(document) else document
    named = source.chosen(named, options, _is_text)
    return {name: _array(f"{source.name}, key {name!r}", x, name in options.text_names) for name, x in named.items()}


def values(source: Source) -> Any:
    """The document, or a list of those on its lines."""
    if not has_several(source):
        return parse(source)
    lines = enumerate(source.file, 1)
    return [parse(Source(source.name, io.BytesIO(line.rstrip())), n) for n, line in lines if line.strip()]


def is_whole_line(content: bytes) -> bool:
    """Whether the first line is a whole value."""
    try:
        json.loads(content.partition(b"\n")[0])
    except (ValueError, RecursionError):
        return False
    return True


def has_several(source: Source) -> bool:
    """Whether it is JSON lines."""
    first = source.file.readline()
    found = any(line.strip() for line in source.file) and is_whole_line(first)
    source.file.seek(0)
    return found


def parse(source: Source, first_line: int = 1) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{source.name} has the key {key!r} twice in one object. Remove one.")
        return members

    try:
        return json.load(source.file, object_pairs_hook=without_repeats)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source.name}, line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON ({error.msg}). "
            "It must be one value, with double quotes and without comments or trailing commas."
        ) from None
    except UnicodeError:
        raise InputError(f"{source.name} is not Unicode text. Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source.name} nests too deeply or has too long a number. Give it as .npy.") from None


def _is_result(document: dict[str, Any]) -> bool:
    return isinstance(document.get("outputs"), dict) and document["outputs"].keys() != TENSOR_KEYS


def _is_text(value: Any) -> bool:
    items = value if isinstance(value, list) and value else [value]
    return all(isinstance(x, str) and _number(x) is None for x in items)


def _table(name: str, records: list[Any], options: ReadOptions) -> Array:
    first = list(records[0])
    keys, truth = ([first[n] for n in picked] for picked in features_and_truth(name, options, first, len(first)))
    rows = []
    for number, record in enumerate(records, 1):
        where = f"{name}, record {number}"
        if not isinstance(record, dict):
            raise InputError(f"{where}: {_shown(record)} is not an object. Make every record one.")
        if odd := {*keys, *truth} - record.keys() if options.columns else record.keys() ^ first:
            raise InputError(
                f"{where}: only some records have the key {min(odd)!r}. Add it to all, or pick others with --columns."
            )
        row = [_number(record[key]) for key in keys]
        if None in row:
            key = keys[row.index(None)]
            raise InputError(
                f"{where}, key {key!r}: {_shown(record[key])} is not a number. "
                "Correct it, or pick other keys with --columns."
            )
        rows.append(row)
    if truth:
        columns = [[record[key] for record in records] for key in truth]
        options.notes.truth = Cells(name, columns, range(1, len(records) + 1), "record", names=truth)
    return _numbers(name, rows)


def _array(where: str, value: Any, may_be_text: bool) -> Array:
    if isinstance(value, dict) and value.keys() == TENSOR_KEYS:
        if value["dtype"] != "string":
            return _tensor(where, value)
        value = value["values"]
        may_be_text = True
    if may_be_text and is_text(cells := np.array(value, object)):
        return cells
    return _numbers(where, value)


def _tensor(where: str, tensor: dict[str, Any]) -> Array:
    """Keeps the type that the tensor declares, as a .npy file would."""
    values = _numbers(where, tensor["values"])
    try:
        dtype = np.dtype(str(tensor["dtype"]))
        shape = tuple(tensor["shape"])
        if dtype.kind in "fiub" and (values.shape == shape or values.ndim == 1 or not values.size):
            with np.errstate(all="ignore"):
                typed = values.astype(dtype)
            if np.array_equal(np.isinf(typed), np.isinf(values)) and (dtype.kind == "f" or (typed == values).all()):
                return typed.reshape(shape)
    except (SyntaxError, TypeError, ValueError):
        pass
    raise InputError(
        f"{where}: the values do not match the dtype {_shown(tensor['dtype'])} and the shape "
        f"{_shown(tensor['shape'])}. Correct those, or give the values alone."
    )


def _numbers(where: str, nested: Any) -> Array:
    """Nested lists as 64-bit integers if they hold only integers, and otherwise as float64."""
    cells = np.array(nested, dtype=object)
    if set(map(type, cells.reshape(-1))) == {float}:  # The usual case needs no look at each.
        return cells.astype(np.float64)
    numbers = [_number(cell) for cell in cells.reshape(-1)]
    if None in numbers:
        index = numbers.index(None)
        cell = cells.reshape(-1)[index]
        place = f"{where}, at {format_shape(map(int, np.unravel_index(index, cells.shape)))}" if cells.ndim else where
        if isinstance(cell, list):
            raise InputError(f"{place}: the lists here differ in length or depth. Make them all the same.")
        raise InputError(f"{place}: {_shown(cell)} is not a number. Give only numbers, or lists of them.")
    is_integral = bool(numbers) and all(isinstance(number, int) and number < 1 << 63 for number in numbers)
    return unrounded(numbers, np.array(numbers, np.int64 if is_integral else np.float64)).reshape(cells.shape)


def _number(value: Any) -> int | float | None:
    if isinstance(value, str) and LONG_INTEGER.fullmatch(value):
        value = int(value)
    if isinstance(value, int):
        return value if -(1 << 63) <= value < 1 << 64 else float(str(value))
    if isinstance(value, str):  # "NaN" and "Infinity", and the quoted numbers of many exports.
        try:
            return None if "_" in value else float(value)
        except ValueError:
            return None
    return value if isinstance(value, float) else None


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def write(file: IO[bytes], outputs: Mapping[str, Spool]) -> None:
    """Writes what `tensor_json` gives for each output, without holding all the values."""
    file.write(b'{"outputs": {')
    for position, (name, spool) in enumerate(outputs.items()):
        opening = f'{json.dumps(name)}: {{"dtype": "{type_name(spool.dtype)}", "shape": {list(spool.shape)}, "values": '
        file.write(f"{',' if position else ''}\n{opening}{'[' if spool.shape else ''}".encode())
        for index, piece in enumerate(spool.pieces()):
            rows = json.dumps(json_values(piece))[1:-1]
            file.write(f"{', ' if index else ''}{rows}".encode())
        file.write(b"]}" if spool.shape else b"}")
    file.write(b"\n}}\n")
