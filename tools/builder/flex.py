"""Options of Flex operators: TensorFlow nodes that a TFLite file carries as custom operators."""

from flatbuffers import flexbuffers

_TENSORFLOW_TYPES = {"float32": 1, "float64": 2, "int32": 3, "int64": 9, "bool": 10, "variant": 21}

# Protocol buffer field numbers in NodeDef, in an entry of its attribute map, and in AttrValue.
_NODE_NAME = 1
_NODE_OP = 2
_NODE_ATTRIBUTE = 5
_ENTRY_KEY = 1
_ENTRY_VALUE = 2
_VALUE_INTEGER = 3
_VALUE_BOOL = 5
_VALUE_TYPE = 6


def flex_options(operator: str, /, **attributes: int | str) -> bytes:
    """The options for `custom_op("Flex" + operator, ...)`. An attribute is an integer, a bool or a type's name."""
    node = _field(_NODE_NAME, operator.encode()) + _field(_NODE_OP, operator.encode())
    for key, value in attributes.items():
        if isinstance(value, str):
            encoded = _field(_VALUE_TYPE, _TENSORFLOW_TYPES[value])
        else:
            encoded = _field(_VALUE_BOOL if isinstance(value, bool) else _VALUE_INTEGER, value)
        node += _field(_NODE_ATTRIBUTE, _field(_ENTRY_KEY, key.encode()) + _field(_ENTRY_VALUE, encoded))
    # The node is stored as a string but is not UTF-8, which is all that the Python encoder accepts.
    filler = "?" * len(node)
    return bytes(flexbuffers.Dumps([operator, filler])).replace(filler.encode(), node, 1)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
