"""Convolutions over [batch, height, width, channels], in every arithmetic."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nnrun.expr import Load, evaluate
from nnrun.expr.activations import Activation
from nnrun.graph import Array, Axes, Node, ParallelAxis, Refusal, Shape, ShapeEntry, format_shape
from nnrun.graph.types import INDEX
from nnrun.ops.axes import each_image
from nnrun.ops.base import TensorOperator, describe
from nnrun.ops.checks import integers, require_bias, require_rank, require_type, require_within_limits
from nnrun.ops.products import (
    PRODUCT_ELEMENTS,
    Arithmetic,
    centred,
    check_product,
    hybrid_weights,
    layer_output,
    quantize_rows,
    require_scales,
    weight_scales,
    with_bias,
)
from nnrun.ops.windows import Windows
from nnrun.records import frozen


def convolution_variant(strides: Shape, dilation: Shape, activation: Activation) -> str:
    """Over any number of axes."""
    return describe(
        {
            "stride " + "x".join(map(str, strides)): any(step != 1 for step in strides),
            "dilation " + "x".join(map(str, dilation)): any(step != 1 for step in dilation),
            activation.value: activation is not Activation.NONE,
        }
    )


@frozen()
class Convolution(TensorOperator):
    """Weights are [outputs, height, width, inputs]. With fewer inputs than the image has, it works in groups."""

    windows: Windows
    activation: Activation = Activation.NONE

    input_names = "input weights bias?"
    elements = PRODUCT_ELEMENTS
    channel_axis: ClassVar[int] = 0  # Of the weights.

    def check(self, node: Node) -> None:
        x, weights, bias = node.inputs[:3]
        self.windows.check()
        check_product(x, weights, bias, node.output, self.activation, self.channel_axis)

    def channels(self, node: Node) -> int:
        x, weights, bias = node.inputs[:3]
        require_rank(x, 4, 4)
        require_rank(weights, 4, 4, "weights")
        channels = weights.shape[self.channel_axis]
        if not (weights.size and x.shape[3] and self._fits(x.shape[3], weights.shape)):
            raise Refusal(f"its weights {format_shape(weights.shape)} do not fit its input {format_shape(x.shape)}")
        require_bias(bias, channels, "channels")
        require_scales(weights, channels)
        return channels

    def _fits(self, depth: int, weights: Shape) -> bool:
        return depth % weights[3] == 0 and weights[0] % (depth // weights[3]) == 0

    def shapes(self, node: Node) -> Sequence[Shape]:
        x = node.inputs[0].shape
        channels = self.channels(node)
        return [(x[0], *self.windows.counts(x, node.inputs[1].shape[1:3]), channels)]

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def correlate(self, node: Node, x: Array, weights: Array) -> Array:
        windows = self.windows.over(x, weights.shape[1:3])
        groups = x.shape[3] // weights.shape[3]
        pairs = zip(np.split(windows, groups, -1), np.split(weights, groups), strict=True)
        return np.concatenate([np.tensordot(part, filters, ((3, 4, 5), (1, 2, 3))) for part, filters in pairs], -1)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, weights, bias = node.inputs[:3]
        arithmetic = Arithmetic.of(x, weights)
        if arithmetic is Arithmetic.FLOAT:
            sums = self.correlate(node, x.value, weights.value)
        elif arithmetic is Arithmetic.INTEGER:
            image = centred(x.value, x.zero_point)
            filters = centred(weights.value, weights.zero_point)
            sums = self.correlate(node, image, filters).astype(np.int64)
        else:
            rows = x.value.reshape(x.shape[0], math.prod(x.shape[1:]))  # Each image has one scale.
            steps, scales = quantize_rows(rows, asymmetric=True)
            sums = self.correlate(node, steps.reshape(x.shape), hybrid_weights(weights.value)).astype(np.float32)
            sums = sums * (scales[:, None, None] * weight_scales(weights))
        return [evaluate(layer_output(Load(with_bias(sums, bias)), x, weights, node.output, self.activation))]

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.output.shape[:3]) * node.inputs[1].size

    def variant(self, node: Node) -> str:
        return convolution_variant(self.windows.strides, self.windows.dilation, self.activation)


@frozen()
class Depthwise(Convolution):
    """Weights are [1, height, width, outputs]. Each input channel gives the same number of neighbouring outputs."""

    stated_multiplier: int | None = None  # The shapes decide here, but some devices trust the file's.

    channel_axis = 3

    def _fits(self, depth: int, weights: Shape) -> bool:
        return weights[0] == 1 and weights[3] % depth == 0

    def correlate(self, node: Node, x: Array, weights: Array) -> Array:
        windows = self.windows.over(x.repeat(weights.shape[3] // x.shape[3], 3), weights.shape[1:3])
        return np.einsum("nhwijc,ijc->nhwc", windows, weights[0])


class TransposedConvolution(Convolution):
    """Each input pixel adds its products to a window of the output, where a convolution would have read it."""

    input_names = "input weights bias? output_shape"

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[3], INDEX, "output shape")

    def _fits(self, depth: int, weights: Shape) -> bool:
        return depth == weights[3]

    def shapes(self, node: Node) -> Sequence[Shape]:
        x = node.inputs[0].shape
        channels = self.channels(node)
        shape = tuple(integers(node.inputs[3]))
        if len(shape) != 4 or (shape[0], shape[3]) != (x[0], channels) or min(shape[1:]) < 1:
            raise Refusal(f"its output shape {format_shape(shape)} does not fit its input and weights")
        self.canvas(node.with_outputs([node.output.with_shape(shape)]))  # Refuses one beyond the limits.
        return [shape]

    def axes(self, node: Node) -> Axes:
        return Axes([ParallelAxis({0: 0}, (0,), sized_by=ShapeEntry(3, 0))])

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.inputs[0].shape[:3]) * node.inputs[1].size

    def canvas(self, node: Node) -> tuple[Shape, tuple[slice, ...]]:
        """The shape of an image that holds every window, and where the output lies in it."""
        x = node.inputs[0].shape
        size = node.inputs[1].shape[1:3]
        out = node.output.shape
        sides = []
        crop = [slice(None)]
        for axis, (before, _) in enumerate(self.windows.padding(out, size)):
            covered = (x[1 + axis] - 1) * self.windows.strides[axis] + self.windows.reach(axis, size[axis])
            end = before + out[1 + axis]
            sides.append(max(covered, end))
            crop.append(slice(before, end))
        shape = (out[0], *sides, out[3])
        require_within_limits(shape, "padded output")
        return shape, tuple(crop)

    def correlate(self, node: Node, x: Array, weights: Array) -> Array:
        shape, crop = self.canvas(node)
        canvas = np.zeros(shape, np.result_type(x, weights))
        size = weights.shape[1:3]
        layout = self.windows.layout(x.shape[1:3], size, shape, canvas.strides)
        windows = np.lib.stride_tricks.as_strided(canvas, *layout)
        for i, j in np.ndindex(size):
            windows[:, :, :, i, j] += x @ weights[:, i, j].T
        return canvas[crop]
