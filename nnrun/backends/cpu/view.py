"""Tensors as lowering sees them: strided windows on buffers that have no address yet."""

import functools
import math
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array, Shape

ALIGNMENT = 64
BITS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}  # For moving elements without reading them.


def aligned_zeros(shape: Shape, dtype: Any) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


@functools.lru_cache(1024)
def dense_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


class Buffer:
    """A constant, a variable, or else a part of the arena from program position `first` to `last`."""

    __slots__ = ("constant", "first", "last", "size", "variable")

    def __init__(
        self, size: int = 0, first: int = 0, constant: Array | None = None, variable: str | None = None
    ) -> None:
        self.size, self.first, self.last = size, first, first
        self.constant, self.variable = constant, variable


class Moving(NamedTuple):
    """An index that starts at `start` and grows by `step` on each trip of a counted loop."""

    loop: Any
    start: int | slice
    step: int


class View:
    """Indexes and transposes as a NumPy array does. Strides and offset count elements."""

    __slots__ = ("buffer", "dtype", "moves", "offset", "shape", "strides")

    def __init__(
        self,
        buffer: Buffer,
        dtype: np.dtype[Any],
        shape: Shape,
        strides: Shape,
        offset: int = 0,
        moves: tuple[tuple[Any, int], ...] = (),
    ) -> None:
        self.buffer, self.dtype, self.shape, self.strides = buffer, dtype, shape, strides
        self.offset = offset
        self.moves = moves  # For each loop that moves the view, how far it does on each trip.

    @classmethod
    def of(cls, array: Array) -> "View":
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return cls(Buffer(constant=array), array.dtype, array.shape, strides)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def is_constant(self) -> bool:
        return self.buffer.constant is not None and not any(distance for _, distance in self.moves)

    @property
    def array(self) -> Array:
        """The elements of a constant."""
        assert self.buffer.constant is not None
        return self.at(self.buffer.constant.ctypes.data + self.offset * self.itemsize, self.buffer.constant)

    def at(self, address: int, owner: object = None) -> Array:
        """The view as an array, given its first element's address. The array keeps `owner` alive."""
        strides = tuple(stride * self.itemsize for stride in self.strides)
        interface = {"data": (address, False), "shape": self.shape, "strides": strides, "typestr": self.dtype.str}
        return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=owner))

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.buffer, self.dtype, self.offset, self.shape, self.strides, self.moves

    def __len__(self) -> int:
        return self.shape[0]

    def restrided(self, shape: Iterable[int], strides: Iterable[int]) -> "View":
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset, self.moves)

    def as_type(self, dtype: Any) -> "View":
        """The same bits as another type of the same size."""
        return View(self.buffer, np.dtype(dtype), self.shape, self.strides, self.offset, self.moves)

    def as_bits(self) -> "View":
        return self.as_type(BITS[self.dtype.itemsize])

    def transpose(self, axes: Sequence[int]) -> "View":
        return self.restrided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def __getitem__(self, index: Any) -> "View":
        entries = index if type(index) is tuple else (index,)
        shape: list[int] = []
        strides: list[int] = []
        offset, moves, axis = self.offset, self.moves, 0
        for entry in entries:
            if entry is None:
                shape.append(1)
                strides.append(0)
            elif entry is ...:
                end = axis + self.ndim - sum(other is not None and other is not ... for other in entries)
                shape += self.shape[axis:end]
                strides += self.strides[axis:end]
                axis = end
            else:
                extent, stride = self.shape[axis], self.strides[axis]
                axis += 1
                if type(entry) is Moving:
                    moves += ((entry.loop, entry.step * stride),)
                    entry = entry.start
                picked: Any = range(extent)[entry]
                if type(picked) is range:
                    shape.append(len(picked))
                    strides.append(stride * picked.step if len(picked) > 1 else stride)
                    picked = picked.start if picked else 0
                offset += picked * stride
        return View(
            self.buffer, self.dtype, (*shape, *self.shape[axis:]), (*strides, *self.strides[axis:]), offset, moves
        )

    def broadcast_to(self, shape: Sequence[int]) -> "View":
        if shape == self.shape:
            return self
        kept = [0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        return self.restrided(shape, [0] * (len(shape) - len(kept)) + kept)

    def reshaped(self, shape: Shape) -> "View | None":
        """The same elements in another shape, or None if that takes a copy."""
        if shape == self.shape:
            return self
        if self.is_dense or not self.size:
            return self.restrided(shape, dense_strides(shape))
        runs, (run_strides,) = coalesce(self.shape, [self.strides])
        strides: list[int] = []
        left = stride = 1
        for extent in reversed(shape):
            if left == 1 and extent > 1:
                left, stride = runs.pop(), run_strides.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return self.restrided(shape, reversed(strides))

    @property
    def is_dense(self) -> bool:
        if self.strides == dense_strides(self.shape):
            return True
        expected = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent != 1 and stride != expected:
                return False
            expected *= extent
        return True


def coalesce(shape: Shape, strides: Sequence[Shape]) -> tuple[list[int], list[list[int]]]:
    """Drop the axes of extent 1, and merge the neighbours that every one of `strides` walks as one."""
    extents: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        if extents and all(new[-1] == old[axis] * extent for new, old in zip(merged, strides, strict=True)):
            extent *= extents.pop()
            for new in merged:
                new.pop()
        extents.append(extent)
        for new, old in zip(merged, strides, strict=True):
            new.append(old[axis])
    return extents, merged
