"""Tensors as lowering sees them: strided windows on buffers."""

import functools
import math
from collections.abc import Iterable, Sequence
from types import EllipsisType

import numpy as np
from numpy.typing import DTypeLike

from nnrun.graph import Array, DType, Shape, format_shape
from nnrun.graph.shape import position_on, sliced
from nnrun.graph.symbols import Sizes, alike, estimate, exact_quotient, is_symbolic
from nnrun.ops.arranging import Index
from nnrun.records import frozen
from nnrun.schedule.buffers import Buffer, Constant, Scratch

_BITS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def bits_type(dtype: DType) -> DType:
    """For moving elements without reading them, so that types of one size share a kernel."""
    return _BITS[dtype.itemsize]


@functools.lru_cache(1024)
def dense_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def reach(shape: Iterable[int], strides: Iterable[int]) -> tuple[int, int]:
    """The lowest and the highest position of any element, counted from the first element."""
    distances = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(distance, 0) for distance in distances), sum(max(distance, 0) for distance in distances)


@frozen(slots=True)
class Span:
    """As a slice, for one that is known to lie on its axis."""

    start: int
    length: int


@frozen(slots=True)
class LoopIndex:
    """An index that starts at `start` and grows by `step` in each iteration of a counted loop."""

    loop: int
    start: int | Span
    step: int


Position = int | slice | Span | LoopIndex  # On one axis.


@frozen(slots=True)
class View:
    """Indexes and transposes as a NumPy array does. Strides and the offset count elements."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    loop_strides: tuple[tuple[int, int], ...] = ()  # For each loop that moves the view, how far in an iteration.

    def __str__(self) -> str:
        offset = "" if alike(self.offset, 0) else f"+{self.offset}"
        offset += "".join(f"+({stride})*i{loop}" for loop, stride in self.loop_strides)
        strides = "" if self.is_dense else f" by {format_shape(self.strides)}"
        return f"b{self.buffer.number}{offset} {self.dtype}{format_shape(self.shape)}{strides}"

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
        return isinstance(self.buffer, Constant) and not self.loop_strides and not self.is_symbolic

    @property
    def is_symbolic(self) -> bool:
        return is_symbolic(self.offset, *self.shape, *self.strides)

    def at(self, sizes: Sizes) -> "View":
        """With numbers for its symbols, and as it is in the first iteration of any loop."""
        return View(
            self.buffer, self.dtype, sizes.of_each(self.shape), sizes.of_each(self.strides), sizes.of(self.offset)
        )

    @property
    def array(self) -> Array:
        """The elements of a constant."""
        assert isinstance(self.buffer, Constant)
        return self.within(self.buffer.array)

    def within(self, memory: Array, start: int = 0) -> Array:
        """The view as an array, if its buffer lies in this memory from byte `start`."""
        start = start + self.offset * self.itemsize if self.size else 0
        return np.ndarray(self.shape, self.dtype, memory, start, [stride * self.itemsize for stride in self.strides])

    def restrided(self, shape: Iterable[int], strides: Iterable[int]) -> "View":
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset, self.loop_strides)

    def view(self, dtype: DTypeLike) -> "View":
        """The same bits as another type of the same size."""
        return View(self.buffer, np.dtype(dtype), self.shape, self.strides, self.offset, self.loop_strides)

    def as_bits(self) -> "View":
        return self.view(bits_type(self.dtype))

    def transpose(self, axes: Sequence[int], /) -> "View":
        return self.restrided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def swapaxes(self, first: int, second: int, /) -> "View":
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def __getitem__(self, index: Index | Position | tuple[Index | Position, ...], /) -> "View":
        entries = index if isinstance(index, tuple) else (index,)
        shape: list[int] = []
        strides: list[int] = []
        offset = self.offset
        loop_strides = self.loop_strides
        axis = 0
        for entry in entries:
            if entry is None:
                shape.append(1)
                strides.append(0)
                continue
            if isinstance(entry, EllipsisType):
                end = axis + self.ndim - sum(other is not None and other is not ... for other in entries)
                shape += self.shape[axis:end]
                strides += self.strides[axis:end]
                axis = end
                continue
            extent = self.shape[axis]
            stride = self.strides[axis]
            axis += 1
            if isinstance(entry, LoopIndex):
                if not alike(stride, 0):
                    loop_strides += ((entry.loop, entry.step * stride),)
                entry = entry.start
            if isinstance(entry, Span):
                start = entry.start
                shape.append(entry.length)
                strides.append(stride)
            elif isinstance(entry, slice):
                start, length, step = sliced(extent, entry)
                shape.append(length)
                strides.append(stride if alike(length, 1) else stride * step)
            else:
                start = position_on(extent, entry)
            offset += start * stride
        shape += self.shape[axis:]
        strides += self.strides[axis:]
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), offset, loop_strides)

    def broadcast_to(self, shape: Sequence[int]) -> "View":
        if alike(tuple(shape), self.shape):
            return self
        added = len(shape) - self.ndim
        axes = zip(self.shape, shape[added:], self.strides, strict=True)
        strides = [0 if alike(extent, 1) or extent != wanted else stride for extent, wanted, stride in axes]
        return self.restrided(shape, [0] * added + strides)

    def unrepeated(self) -> "View":
        """The opposite of broadcasting."""
        axes = zip(self.shape, self.strides, strict=True)
        return self.restrided([1 if alike(stride, 0) else extent for extent, stride in axes], self.strides)

    def reshaped(self, shape: Shape) -> "View | None":
        """The same elements in another shape, or None if that takes a copy."""
        if alike(shape, self.shape):
            return self
        if self.is_dense or alike(self.size, 0):
            return self.restrided(shape, dense_strides(shape))
        runs, (run_strides,) = coalesce(self.shape, [self.strides])
        strides: list[int] = []
        left = stride = 1
        for extent in reversed(shape):
            if runs and alike(left, 1) and not alike(extent, 1):
                left = runs.pop()
                stride = run_strides.pop()
            if (rest := exact_quotient(left, extent)) is None:
                return None
            strides.append(stride)
            left = rest
            stride *= extent
        return self.restrided(shape, reversed(strides)) if alike(left, 1) and not runs else None

    @property
    def fills_scratch(self) -> bool:
        """Whether it lies in a scratch buffer of its own size."""
        return isinstance(self.buffer, Scratch) and alike(self.size * self.itemsize, self.buffer.size)

    @property
    def is_dense(self) -> bool:
        dense = dense_strides(self.shape)
        if alike(self.strides, dense):
            return True
        axes = zip(self.shape, self.strides, dense, strict=True)
        return all(alike(extent, 1) or alike(stride, wanted) for extent, stride, wanted in axes)

    @property
    def memory_order(self) -> list[int]:
        """The axes, outermost first. One that has a single element, or repeats one, keeps its place."""
        order = list(range(self.ndim))
        moving = [axis for axis in order if not alike(self.shape[axis], 1) and not alike(self.strides[axis], 0)]
        by_stride = sorted(moving, key=lambda axis: -abs(estimate(self.strides[axis])))
        for place, axis in zip(moving, by_stride, strict=True):
            order[place] = axis
        return order

    @property
    def has_dense_rows(self) -> bool:
        return alike(self.shape[-1], 1) or alike(self.strides[-1], 1)


def constant_view(number: int, array: Array) -> View:
    """Its buffer is the memory that the array spans, so nothing is copied."""
    if array.flags.c_contiguous:
        return View(Constant(number, array), array.dtype, array.shape, dense_strides(array.shape))
    strides = tuple([stride // array.itemsize for stride in array.strides])
    lowest, highest = reach(array.shape, strides)
    ascending = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
    span = np.lib.stride_tricks.as_strided(ascending, (highest - lowest + 1,), (array.itemsize,), writeable=False)
    return View(Constant(number, span), array.dtype, array.shape, strides, -lowest)


def coalesce(shape: Shape, strides: Sequence[Shape]) -> tuple[list[int], list[list[int]]]:
    """Drop the axes of extent 1, and merge the neighbours that every one of `strides` walks as one."""
    extents: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, extent in enumerate(shape):
        if alike(extent, 1):
            continue
        if extents and all(alike(new[-1], old[axis] * extent) for new, old in zip(merged, strides, strict=True)):
            extent *= extents.pop()
            for new in merged:
                new.pop()
        extents.append(extent)
        for new, old in zip(merged, strides, strict=True):
            new.append(old[axis])
    return extents, merged
