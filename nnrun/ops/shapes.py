"""Operators that compute with shapes. They nearly always fold away."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import (
    ANY_TYPE,
    INDEX,
    NUMBER,
    Operator,
    broadcast,
    integers,
    require,
    require_same_type,
    require_type,
)


class ShapeOf(Operator):
    types = ANY_TYPE
    reads_only_shapes = True

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, INDEX, "output")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [(node.inputs[0].rank,)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.array(node.inputs[0].shape)]


class Rank(ShapeOf):
    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [()]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.array(node.inputs[0].rank)]


class ZerosLike(Operator):
    types = ANY_TYPE
    reads_only_shapes = True

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.broadcast_to(np.zeros((), node.output.dtype), node.output.shape)]


class BroadcastShapes(Operator):
    slots = "left right"
    types = INDEX

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(*node.inputs)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [(max(operand.size for operand in node.inputs),)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.array(broadcast(tuple(integers(operand)) for operand in node.inputs))]


class Range(Operator):
    slots = "start limit delta"
    types = NUMBER

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(*node.inputs)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require(all(operand.size == 1 for operand in node.inputs), "its start, limit and delta are not single numbers")
        start, limit, delta = (operand.value.ravel()[0] for operand in node.inputs)
        with np.errstate(all="ignore"):
            # In the operands' own precision, which decides whether a last step fits.
            steps = (
                (limit - start) / delta if start.dtype.kind == "f" else (int(limit) - int(start)) / np.float64(delta)
            )
        require(0 <= steps < math.inf, f"steps of {delta} do not lead from {start} to {limit}")
        return [(math.ceil(steps),)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        start, _, delta = (operand.value.item() for operand in node.inputs)
        return [start + delta * np.arange(node.output.size)]
