"""Reads the attributes of a TensorFlow NodeDef, which is a protocol buffer."""

import io
import struct
from collections.abc import Iterator
from typing import Any

# Field numbers in NodeDef, in an entry of its attribute map, and in AttrValue and its list.
_NODE_ATTRIBUTE = 5
_ENTRY_KEY = 1
_ENTRY_VALUE = 2
_LIST, _BYTES, _INTEGER, _REAL, _FLAG, _TYPE, _SHAPE = range(1, 8)
_SHAPE_AXIS = 2
_AXIS_SIZE = 1
# Wire types.
_VARINT = 0
_EIGHT_BYTES = 1
_DELIMITED = 2
_FOUR_BYTES = 5


def attributes(node: bytes) -> dict[str, Any]:
    entries = [dict(_fields(value)) for number, value in _fields(node) if number == _NODE_ATTRIBUTE]
    return {entry[_ENTRY_KEY].decode(): _attribute(entry.get(_ENTRY_VALUE, b"")) for entry in entries}


def _attribute(message: bytes) -> Any:
    """A type is its number. None for a kind that no operator here has."""
    for number, value in _fields(message):
        if number == _LIST:
            return [item for field in _fields(value) for item in _decoded(*field)]
        return next(_decoded(number, value), None)
    return None


def _decoded(number: int, value: Any) -> Iterator[Any]:
    """Numbers in a list may be packed into one field."""
    if number == _BYTES:
        yield bytes(memoryview(value))
    elif number == _REAL:
        yield from (real for (real,) in struct.iter_unpack("<f", value))
    elif number == _SHAPE:
        yield [_signed(dict(_fields(x)).get(_AXIS_SIZE, 0)) for field, x in _fields(value) if field == _SHAPE_AXIS]
    elif number in (_INTEGER, _FLAG, _TYPE) and isinstance(value, int):
        yield _signed(value)
    elif number in (_INTEGER, _FLAG, _TYPE):
        stream = io.BytesIO(value)
        while stream.tell() < len(value):
            yield _signed(_varint(stream))


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """The number and the value of each field: an integer, or bytes."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        if wire_type == _VARINT:
            yield number, _varint(stream)
        else:
            length = _varint(stream) if wire_type == _DELIMITED else {_EIGHT_BYTES: 8, _FOUR_BYTES: 4}[wire_type]
            yield number, stream.read(length)
