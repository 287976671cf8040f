"""The Flex operators that nnrun has. Each carries a TensorFlow NodeDef, a protocol buffer, in its options."""

import io
from collections.abc import Iterator
from typing import Any

from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.formats.tflite.tensors import listed
from nnrun.graph import Refusal
from nnrun.ops import lists

# Field numbers in NodeDef, in an entry of its attribute map, and in AttrValue.
_NODE_ATTRIBUTE = 5
_ENTRY_KEY = 1
_ENTRY_VALUE = 2
_VALUE_BOOL = 5
_VARINT, _DELIMITED = 0, 2  # Wire types.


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
        if wire_type not in (_VARINT, _DELIMITED):
            raise ValueError("unexpected wire type")
        value = _varint(stream)
        yield number, stream.read(value) if wire_type == _DELIMITED else value


def _flag(source: TfliteEmitter, name: bytes) -> bool:
    """A boolean attribute, which is false where it is left out."""
    from flatbuffers import flexbuffers  # Most models need none.

    options = bytes(listed(source.table.CustomOptionsAsNumpy()))
    try:
        node = flexbuffers.GetRoot(options).AsVector[1].AsStringBytes if options else b""
        entries = [dict(_fields(value)) for number, value in _fields(node) if number == _NODE_ATTRIBUTE]
        attributes = {entry[_ENTRY_KEY]: entry[_ENTRY_VALUE] for entry in entries}
        return bool(dict(_fields(attributes.get(name, b""))).get(_VALUE_BOOL))
    except (LookupError, OverflowError, TypeError, ValueError):
        raise Refusal("its TensorFlow attributes are damaged") from None


def _set_item(source: TfliteEmitter) -> None:
    items, index, item = source.inputs(3)
    if _flag(source, b"resize_if_index_out_of_bounds"):
        items = source.derive(lists.Grow(), items, index)
    source.emit(lists.SetItem(), [items, index, item])


FLEX_OPERATORS: dict[str, Translation] = {
    "FlexTensorListFromTensor": lists.FromTensor(),
    "FlexTensorListGetItem": lists.GetItem(),
    "FlexTensorListLength": lists.Length(),
    "FlexTensorListReserve": lists.Reserve(),
    "FlexTensorListSetItem": _set_item,
    "FlexTensorListStack": lists.Stack(),
}
