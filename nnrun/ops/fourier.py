"""The Fourier transform."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Axes, Node, Shape, format_shape, require
from nnrun.graph.types import COMPLEX, INDEX
from nnrun.ops.axes import across_last
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import checked_shape, integers, require_type


class RealFourier(TensorOperator):
    """Over the last two axes, which are first cut or padded to the given lengths."""

    input_names = "input lengths"

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.inputs[1], INDEX, "lengths")
        require_type(node.output, COMPLEX, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x = node.inputs[0]
        lengths = integers(node.inputs[1])
        require(x.rank > 1, "its input has fewer than two axes")
        require(
            len(lengths) == 2 and min(lengths) > 0, f"its lengths {format_shape(lengths)} are not a height and a width"
        )
        return [checked_shape((*x.shape[:-2], lengths[0], lengths[1] // 2 + 1))]

    def axes(self, node: Node) -> Axes:
        return across_last(node, 2)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value
        return [np.fft.rfft2(x.astype(float), integers(node.inputs[1])) if x.size else np.zeros(node.output.shape)]
