"""The tensors that no operator produces: inputs, variables and constants."""

from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401 (teaches NumPy the names of bfloat16 and the float8 types)
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tools.builder.graph import Quantization, Tensor

Operand: TypeAlias = Tensor | ArrayLike | None

_PACKED_BITS = {"int2": 2, "int4": 4, "uint4": 4}
_LITERAL_TYPES = {"f": "float32", "i": "int32"}


def placeholder(
    *shape: int | None, dtype: str = "float32", quantization: Quantization | None = None, name: str | None = None
) -> Tensor:
    """An input that is given at run time. None is an open axis."""
    return Tensor(shape, dtype, quantization, name)


def variable(
    *shape: int | None, dtype: str = "float32", quantization: Quantization | None = None, name: str | None = None
) -> Tensor:
    """State that an operator updates in place and that survives from call to call."""
    return Tensor(shape, dtype, quantization, name, is_variable=True)


def constant(
    values: ArrayLike, dtype: str | None = None, *, quantization: Quantization | None = None, name: str | None = None
) -> Tensor:
    """A tensor that stores `values`. Arrays keep their type; Python numbers become float32 or int32."""
    array = np.asarray(values)
    if dtype is None:
        dtype = "string" if array.dtype.kind in "SU" else array.dtype.name
        if not isinstance(values, np.ndarray | np.generic):
            dtype = _LITERAL_TYPES.get(array.dtype.kind, dtype)
    return Tensor(array.shape, dtype, quantization, name, data=_encode(array, dtype))


def as_tensor(operand: Operand) -> Tensor | None:
    return operand if operand is None or isinstance(operand, Tensor) else constant(operand)


def _encode(array: NDArray[Any], dtype: str) -> bytes:
    if dtype == "string":
        return _encode_strings([item.encode() if isinstance(item, str) else item for item in array.flat])
    if dtype in _PACKED_BITS:
        bits = np.unpackbits(array.astype(np.int8).view(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
        return np.packbits(bits[:, : _PACKED_BITS[dtype]], bitorder="little").tobytes()
    return array.astype(dtype).tobytes()


def _encode_strings(strings: list[bytes]) -> bytes:
    """The count, the offset of each string and of the end, then the text."""
    header_size = 4 * (len(strings) + 2)
    offsets = np.cumsum([header_size, *map(len, strings)])
    return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)
