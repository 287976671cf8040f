"""Operators that find elements by their order of size. Of equal elements, the first comes first."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Axes, Node, Shape, require
from nnrun.graph.types import BOOL, INDEX, NUMBER, SMALL_INTEGER
from nnrun.ops.axes import across, across_last
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import axis_of, integer, require_same_type, require_type
from nnrun.records import frozen


@frozen()
class ArgExtreme(TensorOperator):
    """The index of the largest or the smallest element. As in LiteRT, a NaN neither beats nor is beaten."""

    largest: bool

    input_names = "input axis"
    elements = NUMBER + SMALL_INTEGER + BOOL

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.inputs[1], INDEX, "axis")
        require_type(node.output, INDEX, "output")

    def axis(self, node: Node) -> int:
        return axis_of(integer(node.inputs[1], "axis"), node.inputs[0].rank)

    def shapes(self, node: Node) -> Sequence[Shape]:
        shape = node.inputs[0].shape
        axis = self.axis(node)
        require(shape[axis], "its axis is empty")
        return [shape[:axis] + shape[axis + 1 :]]

    def axes(self, node: Node) -> Axes:
        return across(node, [self.axis(node)], drops=True)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = np.moveaxis(node.inputs[0].value, self.axis(node), 0)
        x = np.where(np.isnan(x), x[:1], x)
        return [x.argmax(0) if self.largest else x.argmin(0)]


class TopK(TensorOperator):
    """The largest elements of each row, largest first, and their indices. NaN ranks below every number."""

    input_names = "input k"
    output_count = 2
    elements = NUMBER + SMALL_INTEGER

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_same_type(node.inputs[0], node.output)
        require_type(node.inputs[1], (*INDEX, "int16"), "k")
        require_type(node.outputs[1], (*INDEX, "int16"), "second output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x = node.inputs[0]
        k = integer(node.inputs[1], "k")
        require(x.rank and 0 <= k <= x.shape[-1], f"it cannot take {k} elements from each row of {x}")
        require(x.shape[-1] - 1 <= np.iinfo(node.outputs[1].dtype).max, "its rows are too long for its type of index")
        return [(*x.shape[:-1], k)] * 2

    def axes(self, node: Node) -> Axes:
        return across_last(node)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value
        indices = np.argsort(-x if x.dtype.kind == "f" else ~x, stable=True)[..., : node.output.shape[-1]]
        return [np.take_along_axis(x, indices, -1), indices]
