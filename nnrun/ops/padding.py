"""Operators that extend each axis at its ends."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Axes, Node, Shape, require
from nnrun.graph.types import ANY_ELEMENT, INDEX
from nnrun.ops.axes import across
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import integers, require_same_type, require_shape, require_type
from nnrun.records import frozen


class Padding(TensorOperator):
    elements = ANY_ELEMENT

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "paddings")

    def widths(self, node: Node) -> list[tuple[int, int]]:
        """Before and after each axis."""
        widths = integers(node.inputs[1])
        require(len(widths) == 2 * node.inputs[0].rank, "its paddings are not two sizes for each axis")
        require(min(widths, default=0) >= 0, "one of its paddings is negative")
        return list(zip(widths[::2], widths[1::2], strict=True))

    def shapes(self, node: Node) -> Sequence[Shape]:
        pairs = zip(node.inputs[0].shape, self.widths(node), strict=True)
        return [tuple(extent + sum(width) for extent, width in pairs)]

    def axes(self, node: Node) -> Axes:
        return across(node, [axis for axis, width in enumerate(self.widths(node)) if any(width)])


class Pad(Padding):
    """With a constant, by default the one that stands for zero."""

    input_names = "input paddings value?"

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(node.inputs[0], node.inputs[2])

    def shapes(self, node: Node) -> Sequence[Shape]:
        value = node.inputs[2]
        require(not value or value.size == 1, "its value is not a single number")
        return super().shapes(node)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, _, value = node.inputs
        fill = value.value.item() if value else node.output.zero_point
        return [np.pad(x.value, self.widths(node), constant_values=fill) if x.rank else x.value]


@frozen()
class MirrorPad(Padding):
    """With the tensor's own reflection."""

    repeats_edge: bool

    input_names = "input paddings"

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, paddings = node.inputs
        require_shape(paddings, (x.rank, 2), "paddings")
        for extent, width in zip(x.shape, self.widths(node), strict=True):
            most = extent if self.repeats_edge else max(extent - 1, 0)
            require(max(width) <= most, f"an axis of {extent} cannot be mirrored by {width}")
        return super().shapes(node)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value
        return [np.pad(x, self.widths(node), "symmetric" if self.repeats_edge else "reflect") if x.ndim else x]
