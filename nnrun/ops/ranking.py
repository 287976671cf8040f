"""Operators that find elements by their order of size. Of equal elements, the first comes first."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import BOOL, INDEX, NUMBER, SMALL_INTEGER, Operator, axis_of, integer, require, require_type


class ArgExtreme(Operator):
    """The index of the largest or the smallest element. As in LiteRT, a NaN neither beats nor is beaten."""

    slots = "input axis"
    types = NUMBER + SMALL_INTEGER + BOOL

    def __init__(self, largest: bool) -> None:
        self.largest = largest

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.inputs[1], INDEX, "axis")
        require_type(node.output, INDEX, "output")

    def axis(self, node: Operation) -> int:
        return axis_of(integer(node.inputs[1], "axis"), node.inputs[0].rank)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        shape, axis = node.inputs[0].shape, self.axis(node)
        require(shape[axis], "its axis is empty")
        return [shape[:axis] + shape[axis + 1 :]]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = np.moveaxis(node.inputs[0].value, self.axis(node), 0)
        x = np.where(np.isnan(x), x[:1], x)
        return [x.argmax(0) if self.largest else x.argmin(0)]
