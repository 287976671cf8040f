"""The document's structure: operands, operations, and which operands are inputs and outputs."""

import graphlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun import limits
from nnrun.errors import ModelError
from nnrun.formats.nnapi.operators import translate
from nnrun.graph import (
    ABSENT,
    Array,
    DType,
    Format,
    Graph,
    Layer,
    Network,
    Operand,
    Quantization,
    Refusal,
    Shape,
    Tensor,
    format_shape,
)
from nnrun.graph.network import Content
from nnrun.ops.quantization import checked_quantization

VERSION = 1
TYPES = {
    "FLOAT32": "float32",
    "FLOAT16": "float16",
    "INT32": "int32",
    "UINT32": "uint32",
    "BOOL": "bool",
    "TENSOR_FLOAT32": "float32",
    "TENSOR_FLOAT16": "float16",
    "TENSOR_INT32": "int32",
    "TENSOR_BOOL8": "bool",
    "TENSOR_QUANT8_ASYMM": "uint8",
    "TENSOR_QUANT8_ASYMM_SIGNED": "int8",
    "TENSOR_QUANT8_SYMM": "int8",
    "TENSOR_QUANT8_SYMM_PER_CHANNEL": "int8",
    "TENSOR_QUANT16_SYMM": "int16",
    "TENSOR_QUANT16_ASYMM": "uint16",
}
LIFETIMES = ("input", "output", "temporary", "constant", "no_value")


def _invalid(what: str) -> ModelError:
    return ModelError(f"is not a valid NNAPI model: {what}")


def _field(owner: Any, key: str, kind: Any, where: str, default: Any = None) -> Any:
    value = owner.get(key, default) if isinstance(owner, dict) else None
    if not isinstance(value, kind):
        raise _invalid(f"{where} has no usable {key!r}")
    return value


def _numbers(owner: Any, key: str, where: str, limit: int, default: Any = None) -> list[int]:
    numbers: list[int] = _field(owner, key, list, where, default)
    if not all(type(number) is int and 0 <= number < limit for number in numbers):
        raise _invalid(f"the {key} of {where} are not all whole numbers from 0 to {limit - 1}")
    return numbers


def read_document(document: Any, content: Content) -> Network:
    if _field(document, "version", int, "it", VERSION) != VERSION:
        raise ModelError(f"is an NNAPI model file of version {document['version']}; upgrade nnrun to read it")
    operands = [_operand(number, entry) for number, entry in enumerate(_field(document, "operands", list, "it"))]

    def listed(owner: Any, key: str, where: str) -> tuple[Operand, ...]:
        return tuple(operands[number] for number in _numbers(owner, key, where, len(operands)))

    layers = [
        Layer(
            0,
            index,
            _field(entry, "type", str, where),
            1,
            listed(entry, "inputs", where),
            listed(entry, "outputs", where),
        )
        for index, entry in enumerate(_field(document, "operations", list, "it"))
        for where in [f"operation {index}"]
    ]
    inputs = listed(document, "inputs", "it")
    outputs = listed(document, "outputs", "it")
    operations = tuple(node for layer in _in_running_order(layers, inputs, outputs) for node in translate(layer))
    return Network(Format.NNAPI, content, (Graph(inputs, outputs, operations),), (tuple(operands),), tuple(layers))


def _in_running_order(layers: Sequence[Layer], inputs: Sequence[Operand], outputs: Sequence[Operand]) -> list[Layer]:
    """NNAPI takes operations in any order."""
    written = [*inputs, *(operand for layer in layers for operand in layer.outputs)]
    if len(set(written)) < len(written) or any(operand.data is not None for operand in written):
        raise _invalid("an operand has two sources among the inputs, the constants and the operations")
    known = set(written)
    for operand in (*outputs, *(operand for layer in layers for operand in layer.inputs)):
        if operand not in known and (operand.data is None or operand in outputs):
            raise _invalid(f"nothing gives a value to {operand.name or 'an omitted output'}")
    makers = {operand: layer for layer in layers for operand in layer.outputs}
    try:
        return list(
            graphlib.TopologicalSorter(
                {layer: [makers[x] for x in layer.inputs if x in makers] for layer in layers}
            ).static_order()
        )
    except graphlib.CycleError:
        raise _invalid("its operations depend on one another in a circle") from None


def _operand(number: int, entry: Any) -> Operand:
    name = f"operand_{number}"
    kind = _field(entry, "type", str, name)
    lifetime = _field(entry, "lifetime", str, name, "temporary")
    if kind not in TYPES or lifetime not in LIFETIMES:
        raise _invalid(f"{name} has the unknown type or lifetime {lifetime if kind in TYPES else kind!r}")
    dtype = np.dtype(TYPES[kind])
    dimensions = tuple(_numbers(entry, "dimensions", name, 2**31, []))
    if lifetime == "no_value" or (lifetime == "constant" and entry.get("value") == []):
        return ABSENT
    if dimensions and not kind.startswith("TENSOR"):
        raise _invalid(f"{name} is a scalar with dimensions")
    shape = tuple(extent or 1 for extent in dimensions)  # A dimension of 0 is open.
    if excess := limits.excess(shape):
        raise ModelError(f"is too large: {name} {excess}")
    data = _value(_field(entry, "value", list, name), dtype, dimensions, name) if lifetime == "constant" else None
    open_axes = tuple(axis for axis, extent in enumerate(dimensions) if not extent)
    try:
        return Operand(Tensor(dtype, shape, _quantization(entry, name, kind, dtype, shape), open_axes), data, name)
    except Refusal as problem:
        raise _invalid(f"{name} {problem}") from None


def _value(values: list[Any], dtype: DType, shape: Shape, name: str) -> Array:
    try:
        with np.errstate(all="ignore"):
            # Floats that JSON has no number for are strings, such as "-Infinity".
            exact = np.array([float(value) for value in values])
            converted = exact.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        raise _invalid(f"the value of {name} is not a flat list of numbers") from None
    if len(values) != math.prod(shape) or np.any(
        np.isinf(converted) != np.isinf(exact) if dtype.kind == "f" else converted != exact
    ):
        raise _invalid(f"the value of {name} is no {dtype}{format_shape(shape)}")
    return converted.reshape(shape)


def _quantization(entry: Any, name: str, kind: str, dtype: DType, shape: Shape) -> Quantization | None:
    per_channel = _field(entry, "channel_quant", dict, name) if kind.endswith("PER_CHANNEL") else None
    scales = (
        _field(per_channel, "scales", list, name) if per_channel else [_field(entry, "scale", int | float, name, 0)]
    )
    if not scales or not all(isinstance(scale, int | float) and 0 <= scale < 1e38 for scale in scales):
        raise Refusal("has a scale that is not a positive number")
    if dtype.kind not in "iu" or (scales == [0] and "QUANT" not in kind):
        return None
    if not all(rounded := np.array(scales, np.float32).tolist()):
        raise Refusal("is quantised, but has no scale")
    zero_points = (_field(entry, "zero_point", int, name, 0),) * len(scales)
    return checked_quantization(
        Quantization(tuple(rounded), zero_points, _field(per_channel or {}, "dim", int, name, 0)), dtype, shape
    )
