"""TFLite tensors as operands."""

import itertools
import math
from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags

from nnrun import limits
from nnrun.errors import ModelError
from nnrun.formats.tflite import bindings, newer
from nnrun.formats.tflite.encodings import HELD_AS, Encoded, Widener, element_of, in_blocks
from nnrun.formats.tflite.external import ExternalBuffers, external_number
from nnrun.formats.tflite.fields import damaged, listed, text
from nnrun.formats.tflite.sparsity import stored_positions
from nnrun.graph import (
    Array,
    DType,
    Operand,
    Quantization,
    Refusal,
    Resource,
    Shape,
    Tensor,
    TensorList,
    Text,
    Type,
    Unsupported,
    constant,
    format_shape,
    require,
)
from nnrun.graph.types import ANY_ELEMENT
from nnrun.ops.quantization import checked_quantization

TYPE_NAMES = {code: name.lower() for name, code in vars(bindings.TensorType).items() if name.isupper()} | newer.TYPES
_QUANTIZATION_KINDS = {1: "custom", 3: "multi-axis"}
_DTYPES = {name: np.dtype(name) for name in ANY_ELEMENT} | {name: np.dtype(held) for name, held in HELD_AS.items()}
_HANDLES: dict[str, Type] = {"resource": Resource(), "variant": TensorList()}


def read_tensors(tensors: list[Any], buffers: list[Array], external: ExternalBuffers, widen: Widener) -> list[Operand]:
    """Those of one subgraph. Blockwise scales are tensors too, so they are attached once all are read."""
    plain = [_read_tensor(tensor, buffers, external, widen) for tensor in tensors]
    return [_with_blocks(x, tensor.Quantization(), plain) for x, tensor in zip(plain, tensors, strict=True)]


def _with_blocks(x: Operand, table: Any, tensors: list[Operand]) -> Operand:
    if not (x.is_tensor and table and table.DetailsType() == newer.BLOCKWISE):
        return x

    def numbered(number: int) -> Operand:
        require(0 <= number < len(tensors), f"has blockwise scales in tensor {number}, which does not exist")
        return tensors[number]

    try:
        stored = table.Details()
        require(stored, "lacks its blockwise scales")
        details = bindings.Table(stored.Bytes, stored.Pos)
        scales, zero_points, size = (details.number(slot, Int32Flags) for slot in range(3))
        block = details.numbers(3, Int32Flags) or [*[1] * (x.rank - 1), size]
        zeros = constant(np.zeros([1] * x.rank)) if zero_points < 0 else numbered(zero_points)
        return in_blocks(x, tuple(block), numbered(scales), zeros)
    except Refusal as problem:
        return Operand(Unsupported(element_of(x), str(problem), x.shape, x.open_axes), name=x.name)


def _read_tensor(tensor: Any, buffers: list[Array], external: ExternalBuffers, widen: Widener) -> Operand:
    name = text(tensor.Name())
    shape = tuple(listed(tensor.ShapeAsNumpy()))
    if min(shape, default=0) < 0:
        raise damaged(f"tensor {name!r} has the shape {format_shape(shape)}")
    if excess := limits.excess(shape):
        raise ModelError(f"is too large: its tensor {name!r} {excess}")
    if tensor.Buffer() >= len(buffers):
        raise damaged(f"tensor {name!r} refers to a buffer that does not exist")
    signature = listed(tensor.ShapeSignatureAsNumpy())
    open_axes = tuple(axis for axis, n in enumerate(signature) if n < 0 and len(signature) == len(shape))
    type_name = TYPE_NAMES.get(tensor.Type(), f"number {tensor.Type()}")
    if type_name in _HANDLES:
        if len(buffers[tensor.Buffer()]) or external_number(tensor):
            raise damaged(f"tensor {name!r} is a {type_name}, yet has a value")
        return Operand(_HANDLES[type_name], name=name)
    try:
        stored = external.bytes_of(number) if (number := external_number(tensor)) else buffers[tensor.Buffer()]
        if type_name == "string":
            return Operand(Text(shape, open_axes), _strings(stored, shape, name) if len(stored) else None, name)
        require(type_name in _DTYPES, f"has the type {type_name}, which nnrun does not support")
        dtype = _DTYPES[type_name]
        stored = widen(stored, type_name, math.prod(shape))
        if sparsity := tensor.Sparsity():
            data: Array | None = _expand(stored, dtype, shape, name, stored_positions(sparsity, shape))
        else:
            data = _decode(stored, dtype, shape, name) if len(stored) else None
        quantization = _quantization(tensor.Quantization(), dtype, shape)
    except Refusal as problem:
        return Operand(Unsupported(type_name, str(problem), shape, open_axes), name=name)
    held = Tensor(dtype, shape, quantization, open_axes)
    return Encoded(held, data, name, element=type_name) if type_name in HELD_AS else Operand(held, data, name)


def _strings(stored: Array, shape: Shape, name: str) -> Array:
    """Their number, where each begins and where the last ends, and then their bytes."""
    count = math.prod(shape)
    header = stored[: 4 * (count + 2)].view("<i4")
    offsets = header[1:].tolist()
    if len(offsets) != count + 1 or header[0] != count or offsets != sorted(offsets) or offsets[-1] > len(stored):
        raise damaged(f"tensor {name!r} does not hold {count} strings")
    content = stored.tobytes()
    return np.array([content[start:end] for start, end in itertools.pairwise(offsets)], object).reshape(shape)


def _decode(stored: Array, dtype: DType, shape: Shape, name: str) -> Array:
    needed = math.prod(shape) * dtype.itemsize
    if len(stored) < needed:
        raise damaged(f"tensor {name!r} has {len(stored)} bytes, which is no {dtype}{format_shape(shape)}")
    elements = stored[:needed] != 0 if dtype.kind == "b" else stored[:needed].view(dtype)
    return np.require(elements, requirements="A").reshape(shape)


def _expand(stored: Array, dtype: DType, shape: Shape, name: str, positions: Array) -> Array:
    elements = _decode(stored, dtype, positions.shape, name)
    dense = np.zeros(shape, dtype)
    dense.reshape(-1)[positions] = elements
    return dense


def _quantization(table: Any, dtype: DType, shape: Shape) -> Quantization | None:
    if not table or dtype.kind not in "iu" or table.DetailsType() == newer.BLOCKWISE:
        return None
    kind = _QUANTIZATION_KINDS.get(table.DetailsType(), "unknown")
    require(not table.DetailsType(), f"has {kind} scales, which nnrun does not support")
    scales = listed(table.ScaleAsNumpy())
    zero_points = listed(table.ZeroPointAsNumpy())
    if scales in ([], [0]):
        return None
    # Published models give biases the axis of their weights.
    axis = table.QuantizedDimension() if len(shape) > 1 and len(scales) > 1 else 0
    zero_points = zero_points if len(zero_points) > 1 else (zero_points or [0]) * len(scales)
    return checked_quantization(Quantization(tuple(scales), tuple(zero_points), axis), dtype, shape)
