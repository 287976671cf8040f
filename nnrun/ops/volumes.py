"""Convolutions and pools over [batch, depth, height, width, channels], made of those over images.

A *frame* is the image at one depth.
"""

import functools
import math
from collections.abc import Sequence

from nnrun import limits
from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Axes, Node, Operand, Refusal, Shape, format_shape, integers_operand, require
from nnrun.graph.types import INDEX
from nnrun.ops.arranging import Arranger, X
from nnrun.ops.axes import each_image
from nnrun.ops.checks import checked_shape, integers, require_bias, require_rank, require_same_type, require_type
from nnrun.ops.composite import Composer, Composite
from nnrun.ops.convolution import Convolution, TransposedConvolution, convolution_variant
from nnrun.ops.joins import Concatenate
from nnrun.ops.pooling import Pool
from nnrun.ops.reductions import Reduction
from nnrun.ops.views import Rearrange
from nnrun.ops.windows import Pair, Windows
from nnrun.records import frozen

Triple = tuple[int, int, int]


@frozen()
class VolumeWindows:
    strides: Triple
    dilation: Triple = (1, 1, 1)
    same_padding: bool = False

    @property
    def in_frame(self) -> Windows:
        return Windows(self.strides[1:], self.dilation[1:], self.same_padding)

    @property
    def in_depth(self) -> Windows:
        """For an image that has a row for each frame."""
        return Windows((self.strides[0], 1), (self.dilation[0], 1), self.same_padding)

    def check(self) -> None:
        self.in_frame.check()
        self.in_depth.check()

    def depth_padding(self, volume: Shape, size: Shape) -> Pair:
        return self.in_depth.padding(volume, (size[0], 1))[0]

    def counts(self, volume: Shape, size: Shape) -> Triple:
        """The depth, height and width of the output."""
        require(min(size) > 0, "its window is empty")
        if not all(volume[1:]) or not (self.same_padding or all(map(_fits, volume[1:4], size, self.dilation))):
            raise Refusal(f"its window of {format_shape(size)} does not fit its input {format_shape(volume)}")
        return self.in_depth.counts(volume, (size[0], 1))[0], *self.in_frame.counts(volume[1:], size[1:])


def _fits(extent: int, size: int, dilation: int) -> bool:
    return (size - 1) * dilation < extent


def _frames(parts: Composer, x: Operand) -> Operand:
    """As a batch of images."""
    return parts.reshape(x, x.shape[0] * x.shape[1], *x.shape[2:])


@frozen()
class FrameFilters(Rearrange):
    """A volume's weights as an image's, with the taps in depth as more inputs, or as more outputs if transposed."""

    transposed: bool

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        require_rank(node.inputs[0], 5, 5, "weights")
        depth, height, width, first, second = x.shape
        if self.transposed:
            return [xp.reshape(x.transpose((0, 3, 1, 2, 4)), (depth * first, height, width, second))]
        return [xp.reshape(x.transpose((4, 1, 2, 0, 3)), (second, height, width, depth * first))]


@frozen()
class VolumeProduct(Composite):
    """`filters` are the weights' `FrameFilters`. They are an input so that a model's plans share them."""

    windows: VolumeWindows
    activation: Activation = Activation.NONE

    input_names = "input weights filters bias?"
    needs_real_values = True

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(*node.inputs[:4])
        self.windows.check()

    def channels(self, node: Node, input_axis: int, output_axis: int) -> int:
        """The axes are the weights'."""
        x, weights, _, bias = node.inputs[:4]
        require_rank(x, 5, 5)
        require_rank(weights, 5, 5, "weights")
        if not weights.size or weights.shape[input_axis] != x.shape[4]:
            raise Refusal(f"its weights {format_shape(weights.shape)} do not fit its input {format_shape(x.shape)}")
        require(weights.shape[0] <= limits.MOST_PARTS, f"its window is deeper than the limit of {limits.MOST_PARTS:,}")
        channels = weights.shape[output_axis]
        require_bias(bias, channels, "channels")
        return channels

    def variant(self, node: Node) -> str:
        return convolution_variant(self.windows.strides, self.windows.dilation, self.activation)


class VolumeConvolution(VolumeProduct):
    """Weights are [depth, height, width, inputs, outputs]."""

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, weights = node.inputs[:2]
        channels = self.channels(node, 3, 4)
        return [(x.shape[0], *self.windows.counts(x.shape, weights.shape[:3]), channels)]

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.output.shape[:4]) * node.inputs[1].size

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        """The frames of each window in depth become the channels of one image."""
        x, weights, filters, bias = node.inputs
        windows = self.windows
        padded = parts.pad(x, {1: windows.depth_padding(x.shape, weights.shape)})
        starts = [tap * windows.dilation[0] for tap in range(weights.shape[0])]
        taps = [parts.pick(padded, 1, start, node.output.shape[1], windows.strides[0]) for start in starts]
        images = _frames(parts, parts.derive(Concatenate(4), *taps))
        results = parts.derive(Convolution(windows.in_frame, self.activation), images, filters, bias)
        return [parts.reshape(results, *node.output.shape)]


class TransposedVolumeConvolution(VolumeProduct):
    """Weights are [depth, height, width, outputs, inputs]."""

    input_names = "input weights filters bias? output_shape"

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[4], INDEX, "output shape")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, weights = node.inputs[:2]
        channels = self.channels(node, 4, 3)
        shape = checked_shape(integers(node.inputs[4]))
        fits = len(shape) == 5 and (shape[0], shape[4]) == (x.shape[0], channels)
        if not fits or self.windows.counts(shape, weights.shape[:3]) != x.shape[1:4]:
            raise Refusal(f"its output shape {format_shape(shape)} does not fit its input and weights")
        return [shape]

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.inputs[0].shape[:4]) * node.inputs[1].size

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        """Each frame gives an image for every tap in depth. Those are spaced a stride apart, shifted and added."""
        x, weights, filters, bias, _ = node.inputs
        batch, depth, height, width, channels = node.output.shape
        stride = self.windows.strides[0]
        dilation = self.windows.dilation[0]
        image = height, width, filters.shape[0]
        shape = integers_operand((batch * x.shape[1], *image))
        images = parts.derive(TransposedConvolution(self.windows.in_frame), _frames(parts, x), filters, ABSENT, shape)
        spaced = parts.pad(parts.reshape(images, batch, x.shape[1], 1, *image), {2: (0, stride - 1)})
        spaced = parts.reshape(spaced, batch, x.shape[1] * stride, *image)
        reach = (weights.shape[0] - 1) * dilation
        before, _ = self.windows.depth_padding(node.output.shape, weights.shape)
        padded = parts.pad(spaced, {1: (reach, max(before + depth - spaced.shape[1], 0))})
        terms = [
            parts.pick(parts.pick(padded, 4, tap * channels, channels), 1, reach + before - tap * dilation, depth)
            for tap in range(weights.shape[0])
        ]
        if bias:
            terms.append(parts.reshape(bias, channels))
        total = functools.reduce(functools.partial(parts.apply, functions.add), terms)
        return [parts.apply(functions.identity, total, activation=self.activation)]


@frozen()
class VolumePool(Composite):
    """A window is a box, even where padding cuts it, so pooling each frame and then the depth gives the same."""

    reduction: Reduction  # MAX or MEAN.
    size: Triple
    windows: VolumeWindows

    needs_real_values = True

    def check(self, node: Node) -> None:
        super().check(node)
        self.windows.check()

    def shapes(self, node: Node) -> Sequence[Shape]:
        require_rank(node.inputs[0], 5, 5)
        x = node.inputs[0].shape
        return [(x[0], *self.windows.counts(x, self.size), x[4])]

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        x = node.inputs[0]
        batch, _, height, width, channels = node.output.shape
        frames = parts.derive(Pool(self.reduction, self.size[1:], self.windows.in_frame), _frames(parts, x))
        rows = parts.reshape(frames, batch, x.shape[1], 1, height * width * channels)
        pooled = parts.derive(Pool(self.reduction, (self.size[0], 1), self.windows.in_depth), rows)
        return [parts.reshape(pooled, *node.output.shape)]

    def variant(self, node: Node) -> str:
        return "{}x{}x{}".format(*self.size)
