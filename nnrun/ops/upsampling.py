"""The layers with which MediaPipe's decoders enlarge an image, and the pool that prepares for one."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun import limits
from nnrun.expr import Expr, functions, select
from nnrun.expr.activations import Activation
from nnrun.graph import Axes, Node, Operand, Shape, constant, integers_operand, require
from nnrun.ops.axes import each_image
from nnrun.ops.base import Pointwise
from nnrun.ops.checks import checked_shape, require_rank, require_same_type, require_shape
from nnrun.ops.composite import Composer, Composite
from nnrun.ops.convolution import TransposedConvolution
from nnrun.ops.pooling import Pool
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Pair, Windows
from nnrun.records import frozen

_TAP_FRACTION = 0.1  # MediaPipe adds this to a tap's number, so that a device's rounding cannot lower it.


class WhereEqual(Pointwise):
    input_names = "left right if_equal otherwise"

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        left, right, if_equal, otherwise = inputs
        return select(functions.equal(left, right), if_equal, otherwise)


class Upsampling(Composite):
    needs_real_values = True

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(*node.inputs)


@frozen()
class Deconvolution(Upsampling):
    """A transposed convolution that is not given its output's shape."""

    windows: Windows
    # Several sizes of output fit one input. These are the file's, which hold for as long as they fit.
    stated_sides: Shape = ()

    input_names = "input weights bias?"

    def check(self, node: Node) -> None:
        super().check(node)
        self.windows.check()

    def _side(self, axis: int, extent: int, size: int) -> int:
        stride = self.windows.strides[axis]
        least = (extent - 1) * stride + (1 if self.windows.same_padding else size)
        if len(self.stated_sides) == 2 and least <= self.stated_sides[axis] < least + stride:
            return self.stated_sides[axis]
        return extent * stride if self.windows.same_padding else least

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, weights, _ = node.inputs
        require_rank(x, 4, 4)
        require_rank(weights, 4, 4, "weights")
        sides = map(self._side, range(2), x.shape[1:3], weights.shape[1:3])
        return [checked_shape((x.shape[0], *sides, weights.shape[0]))]

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.inputs[0].shape[:3]) * node.inputs[1].size

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        shape = integers_operand(node.output.shape, np.int64)
        return [parts.derive(TransposedConvolution(self.windows), *node.inputs, shape)]


def _check_window(size: Pair) -> None:
    require(min(size) > 0, "its window is empty")
    require(math.prod(size) <= limits.MOST_PARTS, f"its window has more than the limit of {limits.MOST_PARTS:,} pixels")


@frozen()
class PoolWithTaps(Upsampling):
    """The maximum of each window, and as a float the number of the first tap that has it, counted row by row."""

    size: Pair
    windows: Windows
    activation: Activation

    output_count = 2

    def check(self, node: Node) -> None:
        super().check(node)
        self.windows.check()
        _check_window(self.size)

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [*Pool(Reduction.MAX, self.size, self.windows).shapes(node)] * 2

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        (x,) = node.inputs
        _, height, width, _ = node.output.shape
        largest = parts.derive(Pool(Reduction.MAX, self.size, self.windows), x)
        widths = dict(enumerate(self.windows.padding(x.shape, self.size), 1))
        padded = parts.pad(x, widths, constant(-np.inf, x.dtype))
        # All are picked first, so that the comparisons fuse into one pass.
        rows = [parts.pick(padded, 1, row, height, self.windows.strides[0]) for row in range(self.size[0])]
        taps = [parts.pick(row, 2, i, width, self.windows.strides[1]) for row in rows for i in range(self.size[1])]
        first = constant(_TAP_FRACTION, x.dtype)
        for number, tap in reversed(list(enumerate(taps))):
            first = parts.derive(WhereEqual(), tap, largest, constant(number + _TAP_FRACTION, x.dtype), first)
        return [parts.apply(functions.identity, largest, activation=self.activation), first]


@frozen()
class Unpool(Upsampling):
    """Each pixel becomes a window of zeros, with its own value at the tap that `PoolWithTaps` gave."""

    size: Pair

    input_names = "input indices"

    def check(self, node: Node) -> None:
        super().check(node)
        _check_window(self.size)

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, taps = node.inputs
        require_rank(x, 4, 4)
        require_shape(taps, x.shape, "indices")
        batch, height, width, channels = x.shape
        return [(batch, height * self.size[0], width * self.size[1], channels)]

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        batch, height, width, channels = node.inputs[0].shape
        x, taps = (parts.reshape(operand, batch, height, 1, width, 1, channels) for operand in node.inputs)
        numbers = constant(np.arange(math.prod(self.size)).reshape(self.size[0], 1, self.size[1], 1), x.dtype)
        windows = parts.derive(WhereEqual(), parts.apply(functions.floor, taps), numbers, x, constant(0, x.dtype))
        return [parts.reshape(windows, *node.output.shape)]
