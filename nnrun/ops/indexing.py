"""Operators whose indices may come from data, and so are checked as they are used."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import (
    ANY_TYPE,
    BOOL,
    INDEX,
    NUMBER,
    SMALL_INTEGER,
    Operator,
    Refusal,
    axis_of,
    checked_shape,
    integer,
    require,
    require_same_type,
    require_shape,
    require_type,
    values,
)


def check_indices(indices: Array, extent: int) -> None:
    wrong = (indices < 0) | (indices >= extent)
    if wrong.any():
        position = np.argwhere(wrong)[0]
        where = f" at position {format_shape(position)}" if indices.size > 1 else ""
        valid = f"the valid range is 0 to {extent - 1}" if extent else "the axis is empty"
        raise Refusal(f"index {indices[tuple(position)]}{where} is out of range; {valid}")


def flat_offsets(indices: Array, extents: Shape) -> Array:
    """Reads the indices as positions on these axes, checks them, and numbers them as one axis."""
    columns = indices.reshape(-1, len(extents)).T
    offsets = np.zeros(columns.shape[1], np.int64)
    for column, extent in zip(columns, extents, strict=True):
        check_indices(column, extent)
        offsets = offsets * extent + column
    return offsets


class Gather(Operator):
    slots = "input indices"
    types = ANY_TYPE

    def __init__(self, axis: int = 0, batch_dims: int = 0) -> None:
        self.axis, self.batch_dims = axis, batch_dims

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], (*INDEX, "int16"), "indices")

    def axes(self, node: Operation) -> tuple[int, int]:
        """The number of leading axes that the input and the indices share, and the gathered axis."""
        x, indices = node.inputs
        shared = self.batch_dims + (indices.rank if self.batch_dims < 0 else 0)
        return shared, axis_of(self.axis, x.rank)

    def folded_shapes(self, node: Operation) -> tuple[Shape, Shape]:
        """The input as [batch, outer, gathered, inner], and the indices as [batch, count]."""
        x, indices = (operand.shape for operand in node.inputs)
        shared, axis = self.axes(node)
        batch = math.prod(x[:shared])
        return (batch, math.prod(x[shared:axis]), x[axis], math.prod(x[axis + 1 :])), (
            batch,
            math.prod(indices[shared:]),
        )

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, indices = (operand.shape for operand in node.inputs)
        shared, axis = self.axes(node)
        if not 0 <= shared <= axis or x[:shared] != indices[:shared]:
            raise Refusal(f"{format_shape(x)} and {format_shape(indices)} do not share {self.batch_dims} batch axes")
        if node.inputs[1].data is not None:
            check_indices(node.inputs[1].data, x[axis])
        return [x[:axis] + indices[shared:] + x[axis + 1 :]]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, indices = (operand.value for operand in node.inputs)
        table_shape, indices_shape = self.folded_shapes(node)
        picks = indices.reshape(indices_shape)[:, None, :, None]
        return [np.take_along_axis(x.reshape(table_shape), picks, 2).reshape(node.output.shape)]


class GatherNd(Operator):
    """The last axis of the indices holds a position on the input's first axes."""

    slots = "input indices"
    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], (*INDEX, "int16"), "indices")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, indices = node.inputs
        require(indices.rank and 0 < indices.shape[-1] <= x.rank, f"its indices {indices} do not fit its input {x}")
        if indices.data is not None:
            flat_offsets(indices.data, x.shape[: indices.shape[-1]])
        return [indices.shape[:-1] + x.shape[indices.shape[-1] :]]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, indices = values(node)
        return [x[tuple(np.moveaxis(indices, -1, 0))]]


class ReversePrefixes(Operator):
    """Reverses the start of each sequence in a batch, up to that sequence's own length."""

    slots = "input lengths"
    types = ANY_TYPE

    def __init__(self, batch_axis: int, time_axis: int) -> None:
        self.axes = batch_axis, time_axis

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "lengths")

    def order(self, node: Operation) -> list[int]:
        """The axes: batch, time, then the others."""
        rank = node.inputs[0].rank
        batch, time = (axis_of(axis, rank) for axis in self.axes)
        require(batch != time, "its batch axis is also its sequence axis")
        return [batch, time, *(axis for axis in range(rank) if axis not in (batch, time))]

    def shapes(self, node: Operation) -> Sequence[Shape]:
        (x, lengths), (batch, time, *_) = node.inputs, self.order(node)
        require_shape(lengths, (x.shape[batch],), "lengths")
        if lengths.data is not None:
            check_indices(lengths.data, x.shape[time] + 1)
        return [x.shape]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        out = node.inputs[0].value.copy()
        for sequence, length in zip(out.transpose(self.order(node)), node.inputs[1].value, strict=True):
            sequence[:length] = sequence[:length][::-1]
        return [out]


class UpdateSlice(Operator):
    """The input with a block replaced. A start that would let the block stick out is moved back."""

    slots = "input update start"
    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(*node.inputs[:2])
        require_type(node.inputs[2], INDEX, "start")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, update, start = node.inputs
        if not x.rank == update.rank == start.size or any(map(int.__gt__, update.shape, x.shape)):
            raise Refusal(f"its update {update} and start {start} do not fit its input {x}")
        return [x.shape]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, update, start = (operand.value for operand in node.inputs)
        corner = start.ravel().clip(0, np.subtract(x.shape, update.shape, dtype=int))
        updated = x.copy()
        updated[tuple(map(slice, corner, corner + update.shape))] = update
        return [updated]


class OneHot(Operator):
    """An index that is out of range turns nothing on."""

    slots = "indices depth on off"
    types = (*NUMBER, *SMALL_INTEGER, *BOOL)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], INDEX, "indices")
        require_type(node.inputs[1], INDEX, "depth")
        require_type(node.output, self.types, "output")
        require_same_type(*node.inputs[2:], node.output)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        indices, depth, on, off = node.inputs
        require(on.size == off.size == 1, "its on and off values are not single numbers")
        axis = axis_of(self.axis, indices.rank + 1)
        return [checked_shape((*indices.shape[:axis], integer(depth, "depth"), *indices.shape[axis:]))]

    def classes(self, node: Operation) -> tuple[int, Array]:
        """The new axis, and its indices shaped to broadcast against the output."""
        axis, shape = self.axis % node.output.rank, node.output.shape
        return axis, np.arange(shape[axis], dtype=node.inputs[0].dtype)[(..., *[None] * len(shape[axis + 1 :]))]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        (indices, _, on, off), (axis, classes) = values(node), self.classes(node)
        return [np.where(np.expand_dims(indices, axis) == classes, on.item(), off.item())]
