"""Operators whose indices may come from data, and so are checked as they are used."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from nnrun.expr import Expr, Load, cast, evaluate, select
from nnrun.graph import Array, Axes, Node, ParallelAxis, Refusal, Shape, format_shape, require
from nnrun.graph.types import ANY_ELEMENT, BOOL, INDEX, MOVABLE, NUMBER, SMALL_INTEGER
from nnrun.ops.axes import along_first_input
from nnrun.ops.base import TensorOperator, values
from nnrun.ops.checks import axis_of, checked_shape, integer, require_same_type, require_shape, require_type
from nnrun.ops.conditions import indices_within
from nnrun.records import frozen


def flat_offset(position: Sequence[Expr], extents: Shape) -> Expr:
    """Numbers the positions on these axes as one axis."""
    offset = position[0]
    for index, extent in zip(position[1:], extents[1:], strict=True):
        offset = cast(offset, np.int64) * np.int64(extent) + cast(index, np.int64)
    return offset


def flat_offsets(indices: Array, extents: Shape) -> Array:
    """Of indices that are read as positions on these axes, and checked."""
    columns = indices.reshape(-1, len(extents)).T
    for column, extent in zip(columns, extents, strict=True):
        indices_within(extent).verify(column)
    return evaluate(flat_offset(list(map(Load, columns)), extents))


@frozen()
class Gather(TensorOperator):
    axis: int = 0
    batch_dims: int = 0

    input_names = "input indices"
    elements = MOVABLE

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], (*INDEX, "int16"), "indices")

    def resolved_axes(self, node: Node) -> tuple[int, int]:
        """The number of leading axes that the input and the indices share, and the gathered axis."""
        x, indices = node.inputs
        shared = self.batch_dims + (indices.rank if self.batch_dims < 0 else 0)
        return shared, axis_of(self.axis, x.rank)

    def folded_shapes(self, node: Node) -> tuple[Shape, Shape]:
        """The input as [batch, outer, gathered, inner], and the indices as [batch, count]."""
        x, indices = (operand.shape for operand in node.inputs)
        shared, axis = self.resolved_axes(node)
        batch = math.prod(x[:shared])
        table = batch, math.prod(x[shared:axis]), x[axis], math.prod(x[axis + 1 :])
        return table, (batch, math.prod(indices[shared:]))

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, indices = (operand.shape for operand in node.inputs)
        shared, axis = self.resolved_axes(node)
        if not 0 <= shared <= axis or x[:shared] != indices[:shared]:
            raise Refusal(f"{format_shape(x)} and {format_shape(indices)} do not share {self.batch_dims} batch axes")
        if node.inputs[1].data is not None:
            indices_within(x[axis]).verify(node.inputs[1].data)
        return [x[:axis] + indices[shared:] + x[axis + 1 :]]

    def axes(self, node: Node) -> Axes:
        x, indices = node.inputs
        shared, gathered = self.resolved_axes(node)
        added = node.output.rank - x.rank
        parallel = [
            *(ParallelAxis({0: axis, 1: axis}, (axis,)) for axis in range(shared)),
            *(ParallelAxis({0: axis}, (axis,)) for axis in range(shared, gathered)),
            *(ParallelAxis({1: axis}, (gathered + axis - shared,)) for axis in range(shared, indices.rank)),
            *(ParallelAxis({0: axis}, (axis + added,)) for axis in range(gathered + 1, x.rank)),
        ]
        return Axes(parallel, stacked=None if self.batch_dims else ParallelAxis({1: 0}, (gathered,)))

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, indices = values(node)
        table_shape, indices_shape = self.folded_shapes(node)
        picks = indices.reshape(indices_shape)[:, None, :, None]
        return [np.take_along_axis(x.reshape(table_shape), picks, 2).reshape(node.output.shape)]


class GatherNd(TensorOperator):
    """The last axis of the indices holds a position on the input's first axes."""

    input_names = "input indices"
    elements = MOVABLE

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], (*INDEX, "int16"), "indices")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, indices = node.inputs
        require(indices.rank and 0 < indices.shape[-1] <= x.rank, f"its indices {indices} do not fit its input {x}")
        if indices.data is not None:
            flat_offsets(indices.data, x.shape[: indices.shape[-1]])
        return [indices.shape[:-1] + x.shape[indices.shape[-1] :]]

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, indices = values(node)
        return [x[tuple(np.moveaxis(indices, -1, 0))]]


@frozen()
class ReversePrefixes(TensorOperator):
    """Reverses the start of each sequence in a batch, up to that sequence's own length."""

    batch_axis: int
    time_axis: int

    input_names = "input lengths"
    elements = ANY_ELEMENT

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "lengths")

    def order(self, node: Node) -> list[int]:
        """The axes: batch, time, then the others."""
        rank = node.inputs[0].rank
        batch, time = (axis_of(axis, rank) for axis in (self.batch_axis, self.time_axis))
        require(batch != time, "its batch axis is also its sequence axis")
        return [batch, time, *(axis for axis in range(rank) if axis not in (batch, time))]

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, lengths = node.inputs
        batch, time, *_ = self.order(node)
        require_shape(lengths, (x.shape[batch],), "lengths")
        if lengths.data is not None:
            indices_within(x.shape[time] + 1).verify(lengths.data)
        return [x.shape]

    def axes(self, node: Node) -> Axes:
        batch = self.order(node)[0]
        return Axes([ParallelAxis({0: batch, 1: 0}, (batch,))])

    def evaluate(self, node: Node) -> Sequence[Array]:
        out = node.inputs[0].value.copy()
        for sequence, length in zip(out.transpose(self.order(node)), node.inputs[1].value, strict=True):
            sequence[:length] = sequence[:length][::-1]
        return [out]


@frozen()
class UpdateSlice(TensorOperator):
    """The input with a block replaced. A start that would let the block stick out is moved back."""

    in_place: bool = False  # Set by a pass, where nothing needs the old values.

    input_names = "input update start"
    elements = ANY_ELEMENT

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(*node.inputs[:2])
        require_type(node.inputs[2], INDEX, "start")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, update, start = node.inputs
        if update.rank != x.rank or start.size != x.rank or any(map(operator.gt, update.shape, x.shape)):
            raise Refusal(f"its update {update} and start {start} do not fit its input {x}")
        return [x.shape]

    def axes(self, node: Node) -> Axes:
        x, update, _ = node.inputs
        spanned = [axis for axis in range(x.rank) if x.shape[axis] == update.shape[axis]]
        return Axes([ParallelAxis({0: axis, 1: axis}, (axis,)) for axis in spanned])

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, update, start = values(node)
        corner = start.ravel().clip(0, np.array(x.shape, int) - np.array(update.shape, int))
        updated = x.copy()
        updated[tuple(map(slice, corner, corner + update.shape))] = update
        return [updated]


@frozen()
class OneHot(TensorOperator):
    """An index that is out of range turns nothing on."""

    axis: int

    input_names = "indices depth on off"
    elements = (*NUMBER, *SMALL_INTEGER, *BOOL)

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], INDEX, "indices")
        require_type(node.inputs[1], INDEX, "depth")
        require_type(node.output, self.elements, "output")
        require_same_type(*node.inputs[2:], node.output)

    def shapes(self, node: Node) -> Sequence[Shape]:
        indices, depth, on, off = node.inputs
        require(on.size == off.size == 1, "its on and off values are not single numbers")
        axis = axis_of(self.axis, indices.rank + 1)
        return [checked_shape((*indices.shape[:axis], integer(depth, "depth"), *indices.shape[axis:]))]

    def axes(self, node: Node) -> Axes:
        new = self.axis % node.output.rank
        return along_first_input(node, {axis: axis + (axis >= new) for axis in range(node.inputs[0].rank)})

    def expression(self, node: Node, indices: Expr, on: Expr, off: Expr) -> Expr:
        """For indices that have the new axis, with an extent of 1."""
        axis = self.axis % node.output.rank
        classes = np.arange(node.output.shape[axis], dtype=indices.dtype)
        return select(indices.equals(Load(classes.reshape(-1, *[1] * (node.output.rank - 1 - axis)))), on, off)

    def evaluate(self, node: Node) -> Sequence[Array]:
        indices, _, on, off = values(node)
        operands = np.expand_dims(indices, self.axis), on.reshape(()), off.reshape(())
        return [evaluate(self.expression(node, *map(Load, operands)))]
