"""Tables as dicts, read and written by the schema. A field that is absent or has its default is left out."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from flatbuffers import number_types

from nnrun.errors import ModelError, UnsupportedError
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.document.schema import Field, Link, Scalar, Text, Union, Vector, fields_of
from nnrun.graph import DType
from nnrun.graph.types import integer_range

Record = dict[str, Any]
ALIGNMENT = 16  # Of vectors of bytes, which hold the constants.


class Member(NamedTuple):
    """The value of a union."""

    table: str
    fields: Record


def too_new(what: str) -> ModelError:
    return ModelError(f"The model has a newer kind of {what} than nnrun can write; upgrade nnrun.")


def _flags(dtype: DType) -> Any:
    return getattr(number_types, f"{dtype.name.title()}Flags")


def read_table(table: bindings.Table, name: str, skipped: Collection[str] = ()) -> Record:
    """Vectors are views of the file."""
    fields = fields_of(name)
    known = max((field.slot for field in fields.values()), default=-1) + 1
    if any(table.offset(slot) for slot in range(known, table.slots)):
        raise too_new(name)
    present = {key: field for key, field in fields.items() if key not in skipped and table.offset(field.slot)}
    values = {key: _read_field(table, field) for key, field in present.items()}
    return {key: value for key, value in values.items() if value is not None}


def _read_field(table: bindings.Table, field: Field) -> Any:
    offset = table.offset(field.slot)
    kind = field.kind
    if isinstance(kind, Scalar):
        number = table.number(field.slot, _flags(kind.dtype))
        return None if number == kind.default else number
    if isinstance(kind, Vector):
        return table.GetVectorAsNumpy(_flags(kind.dtype), offset)
    if isinstance(kind, Text):
        return table.String(table.Pos + offset).decode(errors="surrogateescape")
    if isinstance(kind, Link) and kind.is_list:
        return [read_table(inner, kind.table) for inner in table.tables(field.slot)]
    inner = table.table(field.slot)
    if isinstance(kind, Link):
        return read_table(inner, kind.table)
    number = table.number(field.slot - 1)
    if number and number not in kind.members:
        raise too_new("options or scales")
    return Member(kind.members[number], read_table(inner, kind.members[number])) if number else None


def write_table(builder: flatbuffers.Builder, name: str, record: Mapping[str, Any]) -> int:
    """None stands for an absent field."""
    fields = fields_of(name)
    if unknown := record.keys() - fields.keys():
        raise TypeError(f"{name} has no field {min(unknown)}.")
    for key, value in record.items():
        if not _fits(fields[key].kind, value):
            raise UnsupportedError(f"A TFLite file cannot hold {value} as the {key} of its {name}.")
    given = [(fields[key], value) for key, value in record.items() if value is not None]
    offsets = {slot: _write_apart(builder, kind, x) for (slot, kind), x in given if not isinstance(kind, Scalar)}
    builder.StartObject(max((field.slot for field, _ in given), default=-1) + 1)
    for (slot, kind), value in given:
        if isinstance(kind, Scalar):
            builder.PrependSlot(_flags(kind.dtype), slot, value, kind.default)
            continue
        builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        if isinstance(kind, Union):
            builder.PrependUint8Slot(slot - 1, next(n for n, x in kind.members.items() if x == value.table), 0)
    return builder.EndObject()


def _fits(kind: object, value: Any) -> bool:
    """A Flex operator's attributes have 64 bits, and the options that they become have 32."""
    if not isinstance(kind, Scalar | Vector) or kind.dtype.kind not in "iu":
        return True
    low, high = integer_range(kind.dtype)
    numbers = value if isinstance(value, list | tuple) else [value]
    return all(low <= number <= high for number in numbers if isinstance(number, int))


def _write_apart(builder: flatbuffers.Builder, kind: Vector | Text | Link | Union, value: Any) -> int:
    if isinstance(kind, Vector):
        is_bytes = isinstance(value, bytes | memoryview)
        numbers = np.frombuffer(value, kind.dtype) if is_bytes else np.asarray(value, kind.dtype)
        if kind.dtype == np.uint8:
            builder.Prep(ALIGNMENT, len(numbers))
        return builder.CreateNumpyVector(numbers)
    if isinstance(kind, Text):
        return builder.CreateString(value, errors="surrogateescape")
    if isinstance(kind, Union):
        return write_table(builder, *value)
    if not kind.is_list:
        return write_table(builder, kind.table, value)
    return write_list(builder, [write_table(builder, kind.table, record) for record in value])


def write_list(builder: flatbuffers.Builder, tables: Sequence[int]) -> int:
    """Of tables that have been written."""
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return builder.EndVector()
