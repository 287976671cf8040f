"""Padding with a tensor's own reflection."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import ANY_TYPE, INDEX, Operator, integers, require, require_shape, require_type


class MirrorPad(Operator):
    slots = "input paddings"
    types = ANY_TYPE

    def __init__(self, repeats_edge: bool) -> None:
        self.repeats_edge = repeats_edge

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "paddings")

    def widths(self, node: Operation) -> list[tuple[int, int]]:
        """Before and after each axis."""
        widths = integers(node.inputs[1])
        return list(zip(widths[::2], widths[1::2], strict=True))

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, paddings = node.inputs
        require_shape(paddings, (x.rank, 2), "paddings")
        axes = list(zip(x.shape, self.widths(node), strict=True))
        for extent, width in axes:
            most = max(extent - (not self.repeats_edge), 0)
            require(0 <= min(width) <= max(width) <= most, f"an axis of {extent} cannot be mirrored by {width}")
        return [tuple(extent + sum(width) for extent, width in axes)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        return [np.pad(x, self.widths(node), "symmetric" if self.repeats_edge else "reflect") if x.ndim else x]
