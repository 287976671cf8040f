"""Operators that send values to given positions of a new tensor."""

import math
from collections.abc import Sequence
from types import EllipsisType
from typing import ClassVar

import numpy as np

from nnrun.graph import Array, Node, Operand, Shape, constant, format_shape, require
from nnrun.graph.types import BOOL, INDEX, NUMBER, SMALL_INTEGER
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import (
    checked_shape,
    integer,
    integers,
    require_rank,
    require_same_type,
    require_shape,
    require_type,
)
from nnrun.ops.indexing import flat_offsets
from nnrun.ops.reductions import Reduction
from nnrun.records import frozen


class Scatter(TensorOperator):
    """The last axis of the indices holds a position on the output's first axes. Values that meet are added."""

    input_names = "values indices shape"
    elements = NUMBER + SMALL_INTEGER + BOOL
    drops_negative_indices: ClassVar[bool] = False

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "indices")
        require_type(node.inputs[2], INDEX, self.input_names.split()[2])

    def indexed_axes(self, node: Node) -> int:
        return node.inputs[1].shape[-1]

    def combination(self, node: Node) -> Reduction | None:
        """Of what a position holds and what arrives there. None if the last to arrive stays."""
        return Reduction.ANY if node.output.dtype.kind == "b" else Reduction.SUM

    def background(self, node: Node) -> Operand:
        """What the positions start from: one value, or a tensor of the output's shape."""
        return constant(0, node.output.dtype)

    def shapes(self, node: Node) -> Sequence[Shape]:
        values, indices, given = node.inputs[:3]
        shape = checked_shape(integers(given))
        require(indices.rank and 0 < indices.shape[-1] <= len(shape), f"its indices do not fit {format_shape(shape)}")
        require_shape(values, indices.shape[:-1] + shape[indices.shape[-1] :], "values")
        return [shape]

    def results(self, node: Node) -> tuple[Operand, ...]:
        (out,) = super().results(node)
        indices = node.inputs[1].data
        if indices is not None:
            flat_offsets(indices[self._kept(indices)], out.shape[: self.indexed_axes(node)])
        return (out,)

    def _kept(self, indices: Array) -> Array | EllipsisType:
        return indices >= 0 if self.drops_negative_indices else ...

    def layout(self, node: Node) -> tuple[Shape, Shape]:
        """The extents that are indexed, and the values as [position, element]."""
        axes = self.indexed_axes(node)
        shape = node.output.shape
        return shape[:axes], (node.inputs[1].size // axes, math.prod(shape[axes:]))

    def evaluate(self, node: Node) -> Sequence[Array]:
        values, indices = (operand.value for operand in node.inputs[:2])
        extents, rows = self.layout(node)
        values = values.reshape(rows) if values.size == math.prod(rows) else np.broadcast_to(values, rows)
        kept = self._kept(indices.ravel())
        values = values[kept]
        offsets = flat_offsets(indices.ravel()[kept], extents)
        out = np.empty((math.prod(extents), rows[1]), values.dtype)
        out.reshape(-1)[:] = self.background(node).value.ravel()
        if reduction := self.combination(node):
            reduction.ufunc.at(out, offsets, values)
        else:
            out[offsets] = values
        return [out.reshape(node.output.shape)]


class SparseToDense(Scatter):
    """Each index gives a single element. Of values that meet, the last stays."""

    input_names = "values indices shape default"

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(node.inputs[0], node.inputs[3])

    def indexed_axes(self, node: Node) -> int:
        return node.inputs[1].shape[1] if node.inputs[1].rank == 2 else 1

    def combination(self, node: Node) -> Reduction | None:
        return None

    def background(self, node: Node) -> Operand:
        return node.inputs[3]

    def shapes(self, node: Node) -> Sequence[Shape]:
        values, indices, given, default = node.inputs
        shape = checked_shape(integers(given))
        require_rank(indices, 0, 2, "indices")
        require(shape and len(shape) == self.indexed_axes(node), f"its indices do not fit {format_shape(shape)}")
        require(values.shape in ((), (indices.size // len(shape),)), "it does not have a value for each index")
        require(default.size == 1, "its default is not a single number")
        return [shape]


@frozen()
class ScatterOntoCopy(Scatter):
    """Starts from a copy of its last input."""

    reduction: Reduction | None

    def combination(self, node: Node) -> Reduction | None:
        return self.reduction

    def background(self, node: Node) -> Operand:
        return node.inputs[-1]


class ScatterInto(ScatterOntoCopy):
    """The tensor has the given shape."""

    input_names = "values indices shape tensor"

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(node.inputs[0], node.inputs[3])
        if self.reduction:
            require_type(node.inputs[0], self.reduction.combine.elements)


@frozen()
class Segments(Scatter):
    """Combines the values that have the same segment number."""

    reduction: Reduction

    input_names = "values segments count"
    elements = NUMBER
    drops_negative_indices = True

    def indexed_axes(self, node: Node) -> int:
        return 1

    def combination(self, node: Node) -> Reduction | None:
        return self.reduction

    def background(self, node: Node) -> Operand:
        dtype = node.output.dtype
        return constant(np.nan_to_num(self.reduction.identity(dtype)), dtype)  # LiteRT starts from finite extremes.

    def shapes(self, node: Node) -> Sequence[Shape]:
        values, segments, count = node.inputs
        require_shape(segments, values.shape[: segments.rank], "segment numbers")
        return [checked_shape((integer(count, "count"), *values.shape[segments.rank :]))]
