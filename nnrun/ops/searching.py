"""Operators that search a tensor's values."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Shape, require
from nnrun.graph.types import ANY_ELEMENT, INDEX, NUMBER, SMALL_INTEGER
from nnrun.ops.base import SizedByData, TensorOperator
from nnrun.ops.checks import require_rank, require_same_type, require_type
from nnrun.records import frozen


class Where(TensorOperator):
    """The positions of the elements that are not zero."""

    elements = ANY_ELEMENT

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.output, INDEX, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [(int(np.count_nonzero(node.inputs[0].value)), node.inputs[0].rank)]

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.argwhere(node.inputs[0].value)]


class Unique(SizedByData):
    """The distinct values in order of appearance, and each element's index among them."""

    output_count = 2
    elements = NUMBER + SMALL_INTEGER

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_same_type(node.inputs[0], node.output)
        require_type(node.outputs[1], INDEX, "second output")

    def evaluate(self, node: Node) -> Sequence[Array]:
        require_rank(node.inputs[0], 1, 1)
        distinct, first_seen, indices = np.unique(node.inputs[0].value, return_index=True, return_inverse=True)
        order = first_seen.argsort()
        return [distinct[order], order.argsort()[indices]]


@frozen()
class Bucketize(TensorOperator):
    """How many of the boundaries each element has reached."""

    boundaries: tuple[float, ...]

    elements = (*NUMBER, "float64")

    def __post_init__(self) -> None:
        require(list(self.boundaries) == sorted(self.boundaries), "its boundaries are not in order")

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.output, INDEX, "output")

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.searchsorted(self.boundaries, node.inputs[0].value, "right")]
