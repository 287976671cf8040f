"""Operands: the tensors that flow between operations."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nnrun.graph.shape import OpenShape, Shape, format_shape

Array = np.ndarray[Any, np.dtype[Any]]


class NotConstantError(Exception):
    """An operand's value was asked for, but exists only at run time."""


@dataclass(frozen=True, slots=True)
class Quantization:
    """real = scale * (stored - zero point), for the whole tensor or for each index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0
    packed_bits: int = 0  # For weights that the file stores in fewer bits than their type here.

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Operand:
    """A tensor, written once. Operands compare by identity."""

    dtype: np.dtype[Any]
    shape: Shape
    quantization: Quantization | None = None
    data: Array | None = None
    name: str = ""
    open_axes: tuple[int, ...] = ()  # Where `shape` holds only the file's placeholder.
    dynamic: bool = False  # The shape depends on data, so no plan can know it.

    def __bool__(self) -> bool:
        return self is not ABSENT

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.open_shape)}" if self else "-"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def open_shape(self) -> OpenShape:
        return tuple(None if axis in self.open_axes else n for axis, n in enumerate(self.shape))

    @property
    def value(self) -> Array:
        if self.data is None:
            raise NotConstantError
        return self.data

    @property
    def is_quantized(self) -> bool:
        """Whether it holds real numbers in 8 or 16 bits."""
        return self.quantization is not None and self.dtype.itemsize <= 2

    @property
    def scale(self) -> float:
        return self.quantization.scales[0] if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_points[0] if self.quantization else 0

    def with_shape(self, shape: Shape) -> "Operand":
        """A new run-time operand of this type."""
        return Operand(self.dtype, shape, self.quantization, None, self.name)

    def holding(self, value: Array) -> "Operand":
        """A new constant of this type."""
        return Operand(value.dtype, value.shape, self.quantization, value, self.name)


def constant(value: ArrayLike, dtype: DTypeLike = np.int32) -> Operand:
    data = np.asarray(value, dtype)
    return Operand(data.dtype, data.shape, data=data)


ABSENT = constant([], np.float32)  # Stands for an optional operand that is left out; the only false one.
