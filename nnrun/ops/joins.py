"""Operators that put tensors together."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import ANY_TYPE, Operator, Refusal, axis_of, require_same_type, require_shape, values


class Join(Operator):
    slots = "inputs*"
    types = ANY_TYPE

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(*node.inputs)


class Concatenate(Join):
    def shapes(self, node: Operation) -> Sequence[Shape]:
        first = node.inputs[0].shape
        axis = axis_of(self.axis, len(first))
        before, after = first[:axis], first[axis + 1 :]
        for part in node.inputs:
            if (part.rank, part.shape[:axis], part.shape[axis + 1 :]) != (len(first), before, after):
                raise Refusal(f"{format_shape(first)} and {format_shape(part.shape)} do not join on axis {axis}")
        return [(*before, sum(part.shape[axis] for part in node.inputs), *after)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.concatenate(values(node), self.axis)]


class Pack(Join):
    def shapes(self, node: Operation) -> Sequence[Shape]:
        first = node.inputs[0].shape
        for part in node.inputs:
            require_shape(part, first, "inputs")
        axis = axis_of(self.axis, len(first) + 1)
        return [(*first[:axis], len(node.inputs), *first[axis:])]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.stack(values(node), self.axis)]
