"""How a window slides over the height and width of [batch, height, width, channels]."""

import numpy as np

from nnrun.graph import Array, Refusal, Shape, format_shape, require
from nnrun.ops.checks import require_within_limits
from nnrun.records import frozen

Pair = tuple[int, int]
Margins = tuple[Pair, Pair]  # Before and after, for the height and then the width.


@frozen()
class Windows:
    strides: Pair = (1, 1)
    dilation: Pair = (1, 1)
    same_padding: bool = False  # SAME gives every stride a window, and puts any odd row or column at the end.
    explicit: Margins = ((0, 0), (0, 0))  # Added before that.

    def check(self) -> None:
        require(min(*self.strides, *self.dilation) > 0, "its strides and dilations are not all positive")
        require(np.min(self.explicit) >= 0, "its padding is negative")

    def reach(self, axis: int, size: int) -> int:
        """How many pixels a window of so many taps spans."""
        return (size - 1) * self.dilation[axis] + 1

    def _axis(self, axis: int, extent: int, size: int) -> tuple[Pair, int]:
        """The padding, and the number of windows."""
        before, after = self.explicit[axis]
        stride = self.strides[axis]
        reach = self.reach(axis, size)
        extent += before + after
        last_start = (extent - 1) // stride * stride
        more = max(last_start + reach - extent, 0) if self.same_padding else 0
        return (before + more // 2, after + more - more // 2), (extent + more - reach) // stride + 1

    def padding(self, image: Shape, size: Shape) -> Margins:
        return self._axis(0, image[1], size[0])[0], self._axis(1, image[2], size[1])[0]

    def counts(self, image: Shape, size: Shape) -> Pair:
        """The height and width of the output."""
        require(min(size) > 0, "its window is empty")
        counts = self._axis(0, image[1], size[0])[1], self._axis(1, image[2], size[1])[1]
        if any(count < 1 for count in counts):
            raise Refusal(f"its window of {format_shape(size)} does not fit its input {format_shape(image)}")
        sides = [extent + sum(pads) for extent, pads in zip(image[1:3], self.padding(image, size), strict=True)]
        require_within_limits((image[0], *sides, image[3]), "padded input")
        return counts

    def layout(self, counts: Shape, size: Shape, padded: Shape, strides: Shape) -> tuple[Shape, Shape]:
        """The shape and strides of all windows of a padded image: [batch, rows, columns, *size, channels]."""
        batch, row, column, channel = strides
        steps = row * self.strides[0], column * self.strides[1], row * self.dilation[0], column * self.dilation[1]
        return (padded[0], *counts, *size, padded[3]), (batch, *steps, channel)

    def over(self, image: Array, size: Shape, fill: np.generic | int = 0) -> Array:
        padded = np.pad(image, ((0, 0), *self.padding(image.shape, size), (0, 0)), constant_values=fill)
        layout = self.layout(self.counts(image.shape, size), size, padded.shape, padded.strides)
        return np.lib.stride_tricks.as_strided(padded, *layout)
