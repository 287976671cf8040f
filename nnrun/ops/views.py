"""Operators that only rearrange their input. Each is written once, in the terms of `arranging`."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nnrun.graph import (
    Array,
    Axes,
    Node,
    Operand,
    ParallelAxis,
    Refusal,
    Shape,
    ShapeEntry,
    format_shape,
    integers_operand,
    require,
)
from nnrun.graph.symbols import alike, is_symbolic
from nnrun.graph.types import INDEX, INTEGER, MOVABLE
from nnrun.ops.arranging import Arranger, ArrayArranger, Index, LabelArranger, Labelled, X, along
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import axis_of, broadcasts_to, checked_shape, integer, integers, require_type
from nnrun.records import frozen


class Rearrange(TensorOperator):
    elements = MOVABLE

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        """The outputs, by indexing and transposing `x`, `xp.reshape` and `xp.broadcast_to`."""
        raise NotImplementedError

    def check(self, node: Node) -> None:
        super().check(node)
        for name, operand in zip(self.input_names.split()[1:], node.inputs[1:], strict=True):
            require_type(operand, INDEX, name.rstrip("?"))

    def shapes(self, node: Node) -> Sequence[Shape]:
        try:
            return [part.shape for part in self._labelled(node)]
        except IndexError as error:
            raise Refusal(f"it does not fit its input {format_shape(node.inputs[0].shape)}: {error}") from None

    def _labelled(self, node: Node) -> Sequence[Labelled]:
        x = node.inputs[0]
        return self.arrange(node, Labelled(x.shape, range(x.rank)), LabelArranger())

    def axes(self, node: Node) -> Axes:
        x = node.inputs[0]
        parts = self._labelled(node)
        kept = [axis for axis in range(x.rank) if all(axis in part.labels for part in parts)]
        return Axes([ParallelAxis({0: axis}, tuple(part.labels.index(axis) for part in parts)) for axis in kept])

    def evaluate(self, node: Node) -> Sequence[Array]:
        return self.arrange(node, node.inputs[0].value, ArrayArranger())


class Reshape(Rearrange):
    input_names = "input shape"
    keeps_order = True

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        shape = integers(node.inputs[1])
        if any(extent < -1 for extent in shape):
            raise Refusal(f"its new shape {format_shape(shape)} has a negative size")
        if shape.count(-1) > 1:
            raise Refusal(f"its new shape {format_shape(shape)} leaves more than one size open")
        if 0 in shape and -1 in shape:  # As in LiteRT, the axes that are not empty decide.
            shape[shape.index(-1)] = math.prod(filter(None, x.shape)) // -math.prod(filter(None, shape))
        known = math.prod(extent for extent in shape if extent != -1)
        size = math.prod(x.shape)
        fills = size % known == 0 if -1 in shape else size == known
        if not fills:
            raise Refusal(f"the elements of {format_shape(x.shape)} do not fill the new shape {format_shape(shape)}")
        return [xp.reshape(x, [size // known if extent == -1 else extent for extent in shape])]


class Transpose(Rearrange):
    input_names = "input permutation"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        order = integers(node.inputs[1])
        if sorted(axis + x.ndim * (axis < 0) for axis in order) != list(range(x.ndim)):
            raise Refusal(f"its permutation {format_shape(order)} does not name each of {x.ndim} axes once")
        return [x.transpose(order)]


class Reverse(Rearrange):
    input_names = "input axes"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        axes = {axis_of(axis, x.ndim) for axis in integers(node.inputs[1])}
        return [x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim))]]


@frozen()
class StridedSlice(Rearrange):
    """Python's own indexing. Bit i of a mask changes the meaning of the i-th begin and end."""

    open_begin: int = 0
    open_end: int = 0
    shrink: int = 0
    new_axis: int = 0
    ellipsis: int = 0
    end_is_length: bool = False

    input_names = "input begin end strides"

    def behind_whole_axis(self) -> "StridedSlice":
        """For a begin, end and strides that have one more entry in front."""
        masks = self.open_begin, self.open_end, self.shrink, self.new_axis, self.ellipsis
        begin, end, shrink, new_axis, ellipsis = (mask << 1 for mask in masks)
        return StridedSlice(begin | 1, end | 1, shrink, new_axis, ellipsis, self.end_is_length)

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        begins, ends, strides = map(integers, node.inputs[1:])
        require(len(begins) == len(ends) == len(strides), "its begin, end and strides differ in length")
        index: list[Index] = []
        for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
            bit = 1 << position
            if self.ellipsis & bit:
                index.append(...)
            elif self.new_axis & bit:
                index.append(None)
            elif self.shrink & bit:
                index.append(0 if self.open_begin & bit else begin)
            else:
                require(stride, "one of its strides is 0")
                index.append(
                    slice(None if self.open_begin & bit else begin, None if self.open_end & bit else end, stride)
                )
        return [x[tuple(_lengths_as_ends(index, x.shape) if self.end_is_length else index)]]


def slicing(*index: int | slice) -> tuple[StridedSlice, list[Operand]]:
    """The operator that gives `x[index]`, and its inputs after `x`."""
    parts = [part if isinstance(part, slice) else slice(part, 0) for part in index]
    operator = StridedSlice(
        open_begin=_mask(part.start is None for part in parts),
        open_end=_mask(part.stop is None for part in parts),
        shrink=_mask(not isinstance(part, slice) for part in index),
    )
    begins = [0 if part.start is None else part.start for part in parts]
    ends = [0 if part.stop is None else part.stop for part in parts]
    strides = [1 if part.step is None else part.step for part in parts]
    is_wide = any(is_symbolic(bound) or abs(bound) >= 2**31 for bound in (*begins, *ends, *strides))
    dtype = np.int64 if is_wide else np.int32  # A converted file needs int32.
    return operator, [integers_operand(bounds, dtype) for bounds in (begins, ends, strides)]


def _mask(flags: Iterable[bool]) -> int:
    return sum(flag << position for position, flag in enumerate(flags))


def _lengths_as_ends(index: Sequence[Index], shape: Shape) -> Iterator[Index]:
    """Each slice's length counts from where it really starts."""
    axis = 0
    for position, part in enumerate(index):
        if part is ...:
            axis = len(shape) - sum(later is not None for later in index[position + 1 :])
        elif part is not None:
            # An index too many is left for the indexing to refuse.
            if isinstance(part, slice) and part.stop is not None and 0 <= axis < len(shape):
                end = part.indices(shape[axis])[0] + part.stop
                part = slice(part.start, end if end >= 0 else -shape[axis] - 1, part.step)
            axis += 1
        yield part


class Split(Rearrange):
    input_names = "input axis"
    output_count = None

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        axis = axis_of(integer(node.inputs[1], "axis"), x.ndim)
        parts = len(node.outputs)
        if not parts or x.shape[axis] % parts:
            raise Refusal(f"axis {axis} of {format_shape(x.shape)} does not split into {parts} equal parts")
        size = x.shape[axis] // parts
        return [x[along(axis, slice(part * size, (part + 1) * size))] for part in range(parts)]


@frozen()
class Unpack(Rearrange):
    axis: int

    output_count = None

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        axis = axis_of(self.axis, x.ndim)
        if x.shape[axis] != len(node.outputs):
            raise Refusal(f"axis {axis} of {format_shape(x.shape)} does not unpack into {len(node.outputs)} outputs")
        return [x[along(axis, index)] for index in range(len(node.outputs))]


class SplitSizes(Rearrange):
    input_names = "input sizes axis"
    output_count = None

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        axis = axis_of(integer(node.inputs[2], "axis"), x.ndim)
        given = integers(node.inputs[1])
        sizes = [x.shape[axis] - sum(given) - 1 if size == -1 else size for size in given]
        if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0 or given.count(-1) > 1:
            raise Refusal(f"axis {axis} of {format_shape(x.shape)} does not split into {format_shape(given)}")
        return [x[along(axis, slice(*bounds))] for bounds in itertools.pairwise(itertools.accumulate([0, *sizes]))]


class Slice(Rearrange):
    input_names = "input begin size"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        begins, sizes = map(integers, node.inputs[1:])
        require(len(begins) == len(sizes) == x.ndim, "its begin and size do not have an entry for each axis")
        index = []
        for begin, size, extent in zip(begins, sizes, x.shape, strict=True):
            end = extent if size == -1 else begin + size
            if not 0 <= begin <= end <= extent:
                raise Refusal(f"its slice {begin}:{end} lies outside {format_shape(x.shape)}")
            index.append(slice(begin, end))
        return [x[tuple(index)]]

    def axes(self, node: Node) -> Axes:
        x, _, size = node.inputs
        whole = [axis for axis in range(x.rank) if alike(x.shape[axis], node.output.shape[axis])]
        sizes = integers(size)
        return Axes(
            [ParallelAxis({0: axis}, (axis,), None if sizes[axis] == -1 else ShapeEntry(2, axis)) for axis in whole]
        )


class ExpandDims(Rearrange):
    input_names = "input axis"
    keeps_order = True

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        return [x[along(axis_of(integer(node.inputs[1], "axis"), x.ndim + 1), None)]]


@frozen()
class Squeeze(Rearrange):
    squeezed: tuple[int, ...]  # Empty for every axis of extent 1.

    keeps_order = True

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        axes = {axis_of(axis, x.ndim) for axis in self.squeezed}
        axes = axes or {axis for axis, extent in enumerate(x.shape) if extent == 1}
        require(
            all(x.shape[axis] == 1 for axis in axes), f"it squeezes an axis of {format_shape(x.shape)} that is not 1"
        )
        return [x[tuple(0 if axis in axes else slice(None) for axis in range(x.ndim))]]

    def axes(self, node: Node) -> Axes:
        """Without a list, an axis would go whenever its extent is 1."""
        return super().axes(node) if self.squeezed else Axes()


class BroadcastTo(Rearrange):
    input_names = "input shape"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        shape = checked_shape(integers(node.inputs[1]))
        if not broadcasts_to(x.shape, shape):
            raise Refusal(f"its input {format_shape(x.shape)} does not broadcast to {format_shape(shape)}")
        return [xp.broadcast_to(x, shape)]

    def axes(self, node: Node) -> Axes:
        added = node.output.rank - node.inputs[0].rank
        parallel = [
            ParallelAxis({0: axis - added} if axis >= added else {}, (axis,), sized_by=ShapeEntry(1, axis))
            for axis in range(node.output.rank)
        ]
        return Axes(parallel, broadcasts=True)


class Tile(Rearrange):
    input_names = "input multiples"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        multiples = integers(node.inputs[1])
        require(len(multiples) == x.ndim, "it does not have a multiple for each axis")
        require(min(multiples, default=0) >= 0, "one of its multiples is negative")
        pairs = list(zip(multiples, x.shape, strict=True))
        repeated = xp.broadcast_to(x[(None, slice(None)) * x.ndim], tuple(itertools.chain(*pairs)))
        return [xp.reshape(repeated, [multiple * extent for multiple, extent in pairs])]


class AlignRows(Rearrange):
    """SELECT takes a vector of conditions as one for each row. This gives it the rank to broadcast so."""

    input_names = "input like"
    keeps_order = True

    def check(self, node: Node) -> None:
        pass  # The SELECT that follows checks both operands.

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        return [x[(..., *[None] * (node.inputs[1].rank - 1))] if x.ndim == 1 else x]


class Bitcast(TensorOperator):
    """The same bytes as another type. A narrower type gains a last axis, and a wider one uses it up."""

    elements = (*INTEGER, "uint64", "float16", "float32", "float64", "complex64")

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.output, self.elements, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        shape = node.inputs[0].shape
        old = node.inputs[0].dtype.itemsize
        new = node.output.dtype.itemsize
        if old >= new:
            return [shape if old == new else (*shape, old // new)]
        require(shape[-1:] == (new // old,), f"the last axis of {node.inputs[0]} is not one {node.output.dtype}")
        return [shape[:-1]]

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [node.inputs[0].value.flatten().view(node.output.dtype).reshape(node.output.shape)]
