"""The maximum or the mean of each window. Padding counts for neither."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnrun.expr.activations import Activation
from nnrun.graph import Array, Axes, Node, Operation, Shape, require
from nnrun.ops.axes import each_image
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import require_rank
from nnrun.ops.products import PRODUCT_ELEMENTS
from nnrun.ops.quantization import round_away, stored_range
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Pair, Windows
from nnrun.records import frozen


@frozen()
class Pool(TensorOperator):
    reduction: Reduction  # MAX or MEAN.
    size: Pair
    windows: Windows
    activation: Activation = Activation.NONE

    elements = PRODUCT_ELEMENTS

    def check(self, node: Node) -> None:
        super().check(node)
        self.windows.check()
        require(self.activation.is_clamp, "a pool does not take its activation")
        require(
            all(max(pads) < extent for pads, extent in zip(self.windows.explicit, self.size, strict=True)),
            "a window lies wholly in its padding",
        )

    def shapes(self, node: Node) -> Sequence[Shape]:
        require_rank(node.inputs[0], 4, 4)
        x = node.inputs[0].shape
        require(x[1] and x[2], "its image is empty")
        return [(x[0], *self.windows.counts(x, self.size), x[3])]

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def pixels(self, node: Node) -> Array:
        """How many of the image's pixels each window has, as [rows, columns, 1]."""
        image = node.inputs[0].shape
        out = node.output.shape
        sides = []
        for axis, (before, _) in enumerate(self.windows.padding(image, self.size)):
            starts = np.arange(out[1 + axis]) * self.windows.strides[axis] - before
            sides.append(np.minimum(starts + self.size[axis], image[1 + axis]) - np.maximum(starts, 0))
        return np.outer(*sides)[..., None]

    def by_axis(self, node: Node) -> list[Operation["Pool"]]:
        """The same in two operations: along each row, and then down the columns."""
        down, across = self.windows.strides
        vertical_padding, horizontal_padding = self.windows.explicit
        along_rows = replace(self.windows, strides=(1, across), explicit=((0, 0), horizontal_padding))
        along_columns = replace(self.windows, strides=(down, 1), explicit=(vertical_padding, (0, 0)))
        first = Pool(self.reduction, (1, self.size[1]), along_rows)
        second = replace(self, size=(self.size[0], 1), windows=along_columns)
        between = node.output.with_shape((*node.inputs[0].shape[:2], *node.output.shape[2:]))
        return [node.with_operator(first).with_outputs([between]), node.with_operator(second).with_inputs([between])]

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value
        if self.reduction is Reduction.MAX:
            pooled = self.windows.over(x, self.size, self.reduction.identity(x.dtype)).max((3, 4))
        else:
            pooled = self.windows.over(x, self.size).sum((3, 4), float) / self.pixels(node)
            pooled = pooled if x.dtype.kind == "f" else round_away(pooled)
        return [pooled.clip(*stored_range(self.activation, node.output))]

    def variant(self, node: Node) -> str:
        return "{}x{}".format(*self.size)
