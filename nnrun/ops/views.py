"""Operators that only rearrange their input.

Each is written once, in NumPy's terms. On arrays that is the reference; on an array without
storage it derives the shapes; and on the native backend's views it costs no instruction.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import (
    ANY_TYPE,
    INDEX,
    INTEGER,
    Operator,
    Refusal,
    axis_of,
    integer,
    integers,
    require,
    require_type,
)

_ONE_BYTE = bytes(1)


def along(axis: int, index: int | slice | None) -> tuple[int | slice | None, ...]:
    return (*[slice(None)] * axis, index)


class Rearrange(Operator):
    types = ANY_TYPE

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        """The outputs, by indexing and transposing `x`, `xp.reshape` and `xp.broadcast_to`."""
        raise NotImplementedError

    def check(self, node: Operation) -> None:
        super().check(node)
        for slot, operand in zip(self.slots.split()[1:], node.inputs[1:], strict=True):
            require_type(operand, INDEX, slot.rstrip("?"))

    def shapes(self, node: Operation) -> Sequence[Shape]:
        shape = node.inputs[0].shape
        try:
            hollow: Array = np.ndarray(shape, bool, _ONE_BYTE, 0, (0,) * len(shape))
            return [part.shape for part in self.arrange(node, hollow, np)]
        except (ValueError, IndexError) as error:
            raise Refusal(f"it does not fit its input {format_shape(shape)}: {error}") from None

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return self.arrange(node, node.inputs[0].value, np)


class Reshape(Rearrange):
    slots = "input shape"
    keeps_order = True

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        shape = integers(node.inputs[1])
        if min(shape, default=0) < -1:
            raise Refusal(f"its new shape {format_shape(shape)} has a negative size")
        if 0 in shape and -1 in shape:  # As in LiteRT, the axes that are not empty decide.
            shape[shape.index(-1)] = math.prod(filter(None, x.shape)) // -math.prod(filter(None, shape))
        return [xp.reshape(x, shape)]


class Transpose(Rearrange):
    slots = "input permutation"

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        return [x.transpose(integers(node.inputs[1]))]


class Reverse(Rearrange):
    slots = "input axes"

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        axes = {axis_of(axis, x.ndim) for axis in integers(node.inputs[1])}
        return [x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim))]]


class StridedSlice(Rearrange):
    """Python's own indexing. Bit i of a mask changes the meaning of the i-th begin and end."""

    slots = "input begin end strides"

    def __init__(
        self,
        *,
        open_begin: int = 0,
        open_end: int = 0,
        shrink: int = 0,
        new_axis: int = 0,
        ellipsis: int = 0,
        end_is_length: bool = False,
    ) -> None:
        self.open_begin, self.open_end, self.shrink = open_begin, open_end, shrink
        self.new_axis, self.ellipsis, self.end_is_length = new_axis, ellipsis, end_is_length

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        begins, ends, strides = map(integers, node.inputs[1:])
        require(len(begins) == len(ends) == len(strides), "its begin, end and strides differ in length")
        index: list[Any] = []
        for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
            bit = 1 << position
            if self.ellipsis & bit:
                index.append(...)
            elif self.new_axis & bit:
                index.append(None)
            elif self.shrink & bit:
                index.append(0 if self.open_begin & bit else begin)
            else:
                index.append(
                    slice(None if self.open_begin & bit else begin, None if self.open_end & bit else end, stride)
                )
        return [x[tuple(_lengths_as_ends(index, x.shape) if self.end_is_length else index)]]


def _lengths_as_ends(index: Sequence[Any], shape: Shape) -> Iterator[Any]:
    """Each slice's length counts from where it really starts."""
    axis = 0
    for position, part in enumerate(index):
        if part is ...:
            axis = len(shape) - sum(later is not None for later in index[position + 1 :])
        elif part is not None:
            if isinstance(part, slice) and part.stop is not None:
                end = part.indices(shape[axis])[0] + part.stop
                part = slice(part.start, end if end >= 0 else -shape[axis] - 1, part.step)
            axis += 1
        yield part


class Split(Rearrange):
    slots = "input axis"
    output_count = None

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        axis, parts = axis_of(integer(node.inputs[1], "axis"), x.ndim), len(node.outputs)
        if not parts or x.shape[axis] % parts:
            raise Refusal(f"axis {axis} of {format_shape(x.shape)} does not split into {parts} equal parts")
        size = x.shape[axis] // parts
        return [x[along(axis, slice(part * size, (part + 1) * size))] for part in range(parts)]


class Unpack(Rearrange):
    output_count = None

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        axis = axis_of(self.axis, x.ndim)
        if x.shape[axis] != len(node.outputs):
            raise Refusal(f"axis {axis} of {format_shape(x.shape)} does not unpack into {len(node.outputs)} outputs")
        return [x[along(axis, index)] for index in range(len(node.outputs))]


class SplitSizes(Rearrange):
    slots = "input sizes axis"
    output_count = None

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        axis, given = axis_of(integer(node.inputs[2], "axis"), x.ndim), integers(node.inputs[1])
        sizes = [x.shape[axis] - sum(given) - 1 if size == -1 else size for size in given]
        if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0 or given.count(-1) > 1:
            raise Refusal(f"axis {axis} of {format_shape(x.shape)} does not split into {format_shape(given)}")
        return [x[along(axis, slice(*bounds))] for bounds in itertools.pairwise(itertools.accumulate([0, *sizes]))]


class Slice(Rearrange):
    slots = "input begin size"

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        begins, sizes = map(integers, node.inputs[1:])
        require(len(begins) == len(sizes) == x.ndim, "its begin and size do not have an entry for each axis")
        index = []
        for begin, size, extent in zip(begins, sizes, x.shape, strict=True):
            end = extent if size == -1 else begin + size
            if not 0 <= begin <= end <= extent:
                raise Refusal(f"its slice {begin}:{end} lies outside {format_shape(x.shape)}")
            index.append(slice(begin, end))
        return [x[tuple(index)]]


class ExpandDims(Rearrange):
    slots = "input axis"
    keeps_order = True

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        return [x[along(axis_of(integer(node.inputs[1], "axis"), x.ndim + 1), None)]]


class Squeeze(Rearrange):
    keeps_order = True

    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = axes

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        ones = {axis for axis, extent in enumerate(x.shape) if extent == 1}
        axes = {axis_of(axis, x.ndim) for axis in self.axes} or ones
        require(axes <= ones, f"it squeezes an axis of {format_shape(x.shape)} that is not 1")
        return [x[tuple(0 if axis in axes else slice(None) for axis in range(x.ndim))]]


class BroadcastTo(Rearrange):
    slots = "input shape"

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        return [xp.broadcast_to(x, tuple(integers(node.inputs[1])))]


class Tile(Rearrange):
    slots = "input multiples"

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        multiples = integers(node.inputs[1])
        require(len(multiples) == x.ndim, "it does not have a multiple for each axis")
        pairs = list(zip(multiples, x.shape, strict=True))
        repeated = xp.broadcast_to(x[(None, slice(None)) * x.ndim], tuple(itertools.chain(*pairs)))
        return [xp.reshape(repeated, [multiple * extent for multiple, extent in pairs])]


class AlignRows(Rearrange):
    """SELECT takes a vector of conditions as one for each row. This gives it the rank to broadcast so."""

    slots = "input like"
    keeps_order = True

    def check(self, node: Operation) -> None:
        pass  # The SELECT that follows checks both operands.

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        return [x[(..., *[None] * (node.inputs[1].rank - 1))] if x.ndim == 1 else x]


class Bitcast(Operator):
    """The same bytes as another type. A narrower type gains a last axis, and a wider one uses it up."""

    types = (*INTEGER, "float16", "float32", "float64")

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, self.types, "output")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        shape, old, new = node.inputs[0].shape, node.inputs[0].dtype.itemsize, node.output.dtype.itemsize
        if old >= new:
            return [shape if old == new else (*shape, old // new)]
        require(shape[-1:] == (new // old,), f"the last axis of {node.inputs[0]} is not one {node.output.dtype}")
        return [shape[:-1]]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [node.inputs[0].value.flatten().view(node.output.dtype).reshape(node.output.shape)]
