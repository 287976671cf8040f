"""The Fourier transform."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import COMPLEX, INDEX, Operator, checked_shape, integers, require, require_type


class RealFourier(Operator):
    """Over the last two axes, which are first cut or padded to the given lengths."""

    slots = "input lengths"

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.inputs[1], INDEX, "lengths")
        require_type(node.output, COMPLEX, "output")

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, lengths = node.inputs[0], integers(node.inputs[1])
        require(x.rank > 1, "its input has fewer than two axes")
        require(
            len(lengths) == 2 and min(lengths) > 0, f"its lengths {format_shape(lengths)} are not a height and a width"
        )
        return [checked_shape((*x.shape[:-2], lengths[0], lengths[1] // 2 + 1))]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        return [np.fft.rfft2(x.astype(float), integers(node.inputs[1])) if x.size else np.zeros(node.output.shape)]
