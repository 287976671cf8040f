"""The maximum or the mean of each window. Padding counts for neither."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import Operator, require, require_rank
from nnrun.ops.elementwise import CLAMPS, clamp_range, stored_range
from nnrun.ops.products import PRODUCT_TYPES
from nnrun.ops.quantization import round_away
from nnrun.ops.windows import Pair, Windows


class Pool(Operator):
    types = PRODUCT_TYPES
    works_on_each_image = True

    def __init__(self, function: str, size: Pair, windows: Windows, activation: str = "none") -> None:
        self.function, self.size, self.windows, self.activation = function, size, windows, activation

    def check(self, node: Operation) -> None:
        super().check(node)
        self.windows.check()
        require(self.activation in CLAMPS, "a pool does not take its activation")
        require(
            all(max(pads) < extent for pads, extent in zip(self.windows.explicit, self.size, strict=True)),
            "a window lies wholly in its padding",
        )

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require_rank(node.inputs[0], 4, 4)
        x = node.inputs[0].shape
        require(x[1] and x[2], "its image is empty")
        return [(x[0], *self.windows.counts(x, self.size), x[3])]

    def pixels(self, node: Operation) -> Array:
        """How many of the image's pixels each window has, as [rows, columns, 1]."""
        image, out = node.inputs[0].shape, node.output.shape
        sides = []
        for axis, (before, _) in enumerate(self.windows.padding(image, self.size)):
            starts = np.arange(out[1 + axis]) * self.windows.strides[axis] - before
            sides.append(np.minimum(starts + self.size[axis], image[1 + axis]) - np.maximum(starts, 0))
        return np.outer(*sides)[..., None]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        if self.function == "max":
            pooled = self.windows.over(x, self.size, clamp_range("none", x.dtype)[0]).max((3, 4))
        else:
            pooled = self.windows.over(x, self.size).sum((3, 4), float) / self.pixels(node)
            pooled = pooled if x.dtype.kind == "f" else round_away(pooled)
        return [pooled.clip(*stored_range(self.activation, node.output))]

    def variant(self, node: Operation) -> str:
        return "{}x{}".format(*self.size)
