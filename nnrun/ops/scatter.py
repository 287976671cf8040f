"""Operators that send values to given positions of a new tensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operand, Operation, Shape, constant, format_shape
from nnrun.ops.base import (
    BOOL,
    INDEX,
    NUMBER,
    SMALL_INTEGER,
    Operator,
    checked_shape,
    integer,
    integers,
    require,
    require_rank,
    require_same_type,
    require_shape,
    require_type,
)
from nnrun.ops.elementwise import FUNCTIONS
from nnrun.ops.indexing import flat_offsets


class Scatter(Operator):
    """The last axis of the indices holds a position on the output's first axes. Values that meet are added."""

    slots = "values indices shape"
    types = NUMBER + SMALL_INTEGER + BOOL
    function = "add"  # Of what a position holds and what arrives there.
    drops_negative_indices = False

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "indices")
        require_type(node.inputs[2], INDEX, self.slots.split()[2])

    def indexed_axes(self, node: Operation) -> int:
        return node.inputs[1].shape[-1]

    def background(self, node: Operation) -> Operand:
        """The value that every position starts from."""
        return constant(0, node.output.dtype)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        values, indices, given = node.inputs
        shape = checked_shape(integers(given))
        require(indices.rank and 0 < indices.shape[-1] <= len(shape), f"its indices do not fit {format_shape(shape)}")
        require_shape(values, indices.shape[:-1] + shape[indices.shape[-1] :], "values")
        return [shape]

    def results(self, node: Operation) -> tuple[Operand, ...]:
        (out,), indices = super().results(node), node.inputs[1].data
        if indices is not None:
            flat_offsets(indices[self._kept(indices)], out.shape[: self.indexed_axes(node)])
        return (out,)

    def _kept(self, indices: Array) -> Any:
        return indices >= 0 if self.drops_negative_indices else ...

    def layout(self, node: Operation) -> tuple[Shape, Shape]:
        """The extents that are indexed, and the values as [position, element]."""
        axes, shape = self.indexed_axes(node), node.output.shape
        return shape[:axes], (node.inputs[1].size // axes, math.prod(shape[axes:]))

    def evaluate(self, node: Operation) -> Sequence[Array]:
        (values, indices), (extents, rows) = (operand.value for operand in node.inputs[:2]), self.layout(node)
        values = values.reshape(rows) if values.size == math.prod(rows) else np.broadcast_to(values, rows)
        kept = self._kept(indices.ravel())
        values, offsets = values[kept], flat_offsets(indices.ravel()[kept], extents)
        out = np.full((math.prod(extents), rows[1]), self.background(node).value.item(), values.dtype)
        if self.function == "replace":
            out[offsets] = values
        else:
            combine: Any = FUNCTIONS[self.function].reference
            combine.at(out, offsets, values)
        return [out.reshape(node.output.shape)]


class SparseToDense(Scatter):
    """Each index gives a single element. Of values that meet, the last stays."""

    slots = "values indices shape default"
    function = "replace"

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(node.inputs[0], node.inputs[3])

    def indexed_axes(self, node: Operation) -> int:
        return node.inputs[1].shape[1] if node.inputs[1].rank == 2 else 1

    def background(self, node: Operation) -> Operand:
        return node.inputs[3]

    def shapes(self, node: Operation) -> Sequence[Shape]:
        values, indices, given, default = node.inputs
        shape = checked_shape(integers(given))
        require_rank(indices, 0, 2, "indices")
        require(0 < len(shape) == self.indexed_axes(node), f"its indices do not fit {format_shape(shape)}")
        require(values.shape in ((), (indices.size // len(shape),)), "it does not have a value for each index")
        require(default.size == 1, "its default is not a single number")
        return [shape]


class Segments(Scatter):
    """Combines the values that have the same segment number."""

    slots = "values segments count"
    types = NUMBER
    drops_negative_indices = True

    def __init__(self, function: str) -> None:
        self.function = function

    def indexed_axes(self, node: Operation) -> int:
        return 1

    def background(self, node: Operation) -> Operand:
        dtype = node.output.dtype
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        return constant({"add": 0, "multiply": 1, "maximum": limits.min, "minimum": limits.max}[self.function], dtype)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        values, segments, count = node.inputs
        require_shape(segments, values.shape[: segments.rank], "segment numbers")
        return [checked_shape((integer(count, "count"), *values.shape[segments.rank :]))]
