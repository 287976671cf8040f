"""TFLite tensors as operands."""

import math
from typing import Any

import numpy as np
import tflite

from nnrun.errors import ModelError
from nnrun.graph import Array, Operand, Quantization, Shape, format_shape
from nnrun.ops.base import ANY_TYPE
from nnrun.ops.lists import LIST
from nnrun.ops.state import HANDLE

TYPE_NAMES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
DTYPES = {name: np.dtype(name) for name in ANY_TYPE} | {"resource": HANDLE, "variant": LIST}
UNREADABLE = np.dtype(object)


def damaged(what: str) -> ModelError:
    return ModelError(f"is damaged: {what}")


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def listed(vector: Any) -> list[Any]:
    """A vector of numbers. The bindings give 0 for one that is absent."""
    return [] if isinstance(vector, int) else vector.tolist()


def read_tensor(tensor: Any, buffers: list[Array]) -> tuple[Operand, str]:
    """The operand, and why nnrun cannot use it, if it cannot."""
    name, shape = text(tensor.Name()), tuple(listed(tensor.ShapeAsNumpy()))
    if min(shape, default=0) < 0:
        raise damaged(f"tensor {name!r} has the shape {format_shape(shape)}")
    if tensor.Buffer() >= max(len(buffers), 1):
        raise damaged(f"tensor {name!r} refers to a buffer that does not exist")
    type_name = TYPE_NAMES.get(tensor.Type(), f"number {tensor.Type()}")
    if type_name not in DTYPES:
        return Operand(UNREADABLE, shape, name=name), f"has the type {type_name}, which nnrun does not support"
    dtype = DTYPES[type_name]
    if tensor.Sparsity():
        return Operand(dtype, shape, name=name), "is sparse, which nnrun does not support"
    stored = buffers[tensor.Buffer()] if buffers else np.empty(0, np.uint8)
    data = _decode(stored, dtype, shape, name) if len(stored) else None
    signature = listed(tensor.ShapeSignatureAsNumpy())
    open_axes = tuple(axis for axis, n in enumerate(signature) if n < 0 and len(signature) == len(shape))
    return Operand(dtype, shape, _quantization(tensor.Quantization()), data, name, open_axes), ""


def _decode(stored: Array, dtype: np.dtype[Any], shape: Shape, name: str) -> Array:
    needed = math.prod(shape) * dtype.itemsize
    if len(stored) < needed or dtype.names:
        raise damaged(f"tensor {name!r} has {len(stored)} bytes, which is no {dtype}{format_shape(shape)}")
    elements = stored[:needed] != 0 if dtype.kind == "b" else stored[:needed].view(dtype)
    return np.require(elements, requirements="A").reshape(shape)


def _quantization(table: Any) -> Quantization | None:
    scales = listed(table.ScaleAsNumpy()) if table else []
    if not scales:
        return None
    return Quantization(tuple(scales), tuple(listed(table.ZeroPointAsNumpy()) or [0]), table.QuantizedDimension())
