"""Scaled dot-product attention. No file has it: `passes.attention` makes it from the layers that spell it out."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Shape
from nnrun.ops.base import TensorOperator
from nnrun.ops.normalisation import softmax
from nnrun.records import frozen

# A key whose mask is this far below the highest of its row is taken to be removed, whatever its score.
REMOVING_GAP = 1e9


@frozen()
class Attention(TensorOperator):
    """softmax(scale * queries @ keys.T + mask) @ values. All have the same leading axes.

    With `fill`, the mask is not added. It holds 0 where a score stays, and `fill` where that takes its place.
    """

    scale: float
    fill: float | None = None

    input_names = "queries keys values mask?"

    def shapes(self, node: Node) -> Sequence[Shape]:
        queries, _, values, _ = node.inputs
        return [(*queries.shape[:-1], values.shape[-1])]

    def evaluate(self, node: Node) -> Sequence[Array]:
        queries, keys, values, mask = node.inputs
        scores = (self.scale * queries.value) @ keys.value.mT
        if mask:
            scores = scores + mask.value if self.fill is None else np.where(mask.value, mask.value, scores)
        return [softmax(scores) @ values.value]

    def multiply_adds(self, node: Node) -> int:
        queries, keys, _, _ = node.inputs
        return (queries.size + node.output.size) * keys.shape[-2]
