"""Padding with a constant."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import ANY_TYPE, INDEX, Operator, integers, require, require_same_type, require_type


class Pad(Operator):
    """The value is by default the one that stands for zero."""

    slots = "input paddings value?"
    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "paddings")
        require_same_type(node.inputs[0], *node.inputs[2:])

    def widths(self, node: Operation) -> list[tuple[int, int]]:
        """Before and after each axis."""
        widths = integers(node.inputs[1])
        require(
            len(widths) == 2 * node.inputs[0].rank and min(widths, default=0) >= 0,
            "its paddings are not two sizes for each axis",
        )
        return list(zip(widths[::2], widths[1::2], strict=True))

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require(all(not value or value.size == 1 for value in node.inputs[2:]), "its value is not a single number")
        return [
            tuple(extent + sum(width) for extent, width in zip(node.inputs[0].shape, self.widths(node), strict=True))
        ]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, _, value = node.inputs
        fill = value.value.item() if value else node.output.zero_point
        return [np.pad(x.value, self.widths(node), constant_values=fill) if x.rank else x.value]
