"""Operators that write the diagonals of matrices."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Shape, require
from nnrun.graph.types import ANY_ELEMENT
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import require_same_type, require_shape


class SetDiagonal(TensorOperator):
    """Without matrices to start from, it makes square ones that stand for zero."""

    input_names = "diagonal matrices?"
    elements = ANY_ELEMENT

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(*node.inputs)

    def shapes(self, node: Node) -> Sequence[Shape]:
        diagonal, matrices = node.inputs
        shape = matrices.shape if matrices else diagonal.shape + diagonal.shape[-1:]
        require(len(shape) > 1, "its input has too few axes")
        require_shape(diagonal, (*shape[:-2], min(shape[-2:])), "diagonal")
        return [shape]

    def evaluate(self, node: Node) -> Sequence[Array]:
        diagonal, matrices = node.inputs
        like = node.output
        out = matrices.value.copy() if matrices else np.full(like.shape, like.zero_point, like.dtype)
        steps = np.arange(diagonal.shape[-1])
        out[..., steps, steps] = diagonal.value
        return [out]
