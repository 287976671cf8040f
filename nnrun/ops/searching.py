"""Operators that search a tensor's values."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import (
    ANY_TYPE,
    INDEX,
    NUMBER,
    SMALL_INTEGER,
    Operator,
    require,
    require_rank,
    require_same_type,
    require_type,
)


class Where(Operator):
    """The positions of the elements that are not zero."""

    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, INDEX, "output")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [(int(np.count_nonzero(node.inputs[0].value)), node.inputs[0].rank)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.argwhere(node.inputs[0].value)]


class Unique(Operator):
    """The distinct values in order of appearance, and each element's index among them."""

    output_count = 2
    types = NUMBER + SMALL_INTEGER

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_same_type(node.inputs[0], node.output)
        require_type(node.outputs[1], INDEX, "second output")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require_rank(node.inputs[0], 1, 1)
        return [np.unique(node.inputs[0].value).shape, node.inputs[0].shape]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        distinct, first_seen, indices = np.unique(node.inputs[0].value, return_index=True, return_inverse=True)
        order = first_seen.argsort()
        return [distinct[order], order.argsort()[indices]]


class Bucketize(Operator):
    """How many of the boundaries each element has reached."""

    types = (*NUMBER, "float64")

    def __init__(self, boundaries: Sequence[float]) -> None:
        require(list(boundaries) == sorted(boundaries), "its boundaries are not in order")
        self.boundaries = boundaries

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, INDEX, "output")

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.searchsorted(self.boundaries, node.inputs[0].value, "right")]
