"""Operators whose indices may come from data, and so are checked as they are used."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import ANY_TYPE, INDEX, Operator, Refusal, axis_of, require_same_type, require_type


def check_indices(indices: Array, extent: int) -> None:
    wrong = (indices < 0) | (indices >= extent)
    if wrong.any():
        position = np.argwhere(wrong)[0]
        where = f" at position {format_shape(position)}" if indices.size > 1 else ""
        valid = f"the valid range is 0 to {extent - 1}" if extent else "the axis is empty"
        raise Refusal(f"index {indices[tuple(position)]}{where} is out of range; {valid}")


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
