"""Convolutions over [batch, height, width, channels], in every arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import (
    INDEX,
    Operator,
    Refusal,
    integers,
    require,
    require_rank,
    require_type,
    require_within_limits,
)
from nnrun.ops.products import (
    PRODUCT_TYPES,
    Arithmetic,
    centred,
    check_product,
    finish,
    hybrid_weights,
    quantize_rows,
    require_scales,
    weight_scales,
)
from nnrun.ops.windows import Windows


class Convolution(Operator):
    """Weights are [outputs, height, width, inputs]. With fewer inputs than the image has, it works in groups."""

    slots = "input weights bias?"
    types = PRODUCT_TYPES
    works_on_each_image = True
    channel_axis = 0  # Of the weights.

    def __init__(self, windows: Windows, activation: str = "none") -> None:
        self.windows, self.activation = windows, activation

    def check(self, node: Operation) -> None:
        x, weights, bias = node.inputs[:3]
        self.windows.check()
        check_product(x, weights, bias, node.output, self.activation, self.channel_axis)

    def channels(self, node: Operation) -> int:
        x, weights, bias = node.inputs[:3]
        require_rank(x, 4, 4)
        require_rank(weights, 4, 4, "weights")
        channels = weights.shape[self.channel_axis]
        if not (weights.size and x.shape[3] and self._fits(x.shape[3], weights.shape)):
            raise Refusal(f"its weights {format_shape(weights.shape)} do not fit its input {format_shape(x.shape)}")
        require(not bias or bias.size == channels, f"its bias has {bias.size} elements for {channels} channels")
        require_scales(weights, channels)
        return channels

    def _fits(self, depth: int, weights: Shape) -> bool:
        return depth % weights[3] == 0 and weights[0] % (depth // weights[3]) == 0

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, channels = node.inputs[0].shape, self.channels(node)
        return [(x[0], *self.windows.counts(x, node.inputs[1].shape[1:3]), channels)]

    def correlate(self, node: Operation, x: Array, weights: Array) -> Any:
        windows, groups = self.windows.over(x, weights.shape[1:3]), x.shape[3] // weights.shape[3]
        pairs = zip(np.split(windows, groups, -1), np.split(weights, groups), strict=True)
        return np.concatenate([np.tensordot(part, filters, ((3, 4, 5), (1, 2, 3))) for part, filters in pairs], -1)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, weights, bias = node.inputs[:3]
        arithmetic = Arithmetic.of(x, weights)
        if arithmetic is Arithmetic.FLOAT:
            sums = self.correlate(node, x.value, weights.value)
        elif arithmetic is Arithmetic.INTEGER:
            sums = self.correlate(node, centred(x), centred(weights)).astype(np.int64)
        else:
            steps, scales = quantize_rows(x.value.reshape(x.shape[0], x.size // max(x.shape[0], 1)), asymmetric=True)
            sums = self.correlate(node, steps.reshape(x.shape), hybrid_weights(weights.value)).astype(np.float32)
            sums = sums * (scales[:, None, None] * weight_scales(weights))
        return [finish(sums + bias.value.ravel() if bias else sums, x, weights, node.output, self.activation)]

    def variant(self, node: Operation) -> str:
        features = {
            "stride {}x{}".format(*self.windows.strides): self.windows.strides != (1, 1),
            "dilation {}x{}".format(*self.windows.dilation): self.windows.dilation != (1, 1),
            self.activation: self.activation != "none",
        }
        return ", ".join(name for name, present in features.items() if present)


class Depthwise(Convolution):
    """Weights are [1, height, width, outputs]. Each input channel gives the same number of neighbouring outputs."""

    channel_axis = 3

    def __init__(self, windows: Windows, activation: str = "none", stated_multiplier: int | None = None) -> None:
        super().__init__(windows, activation)
        self.stated_multiplier = stated_multiplier  # The shapes decide here, but some devices trust the file's.

    def _fits(self, depth: int, weights: Shape) -> bool:
        return weights[0] == 1 and weights[3] % depth == 0

    def correlate(self, node: Operation, x: Array, weights: Array) -> Any:
        windows = self.windows.over(x.repeat(weights.shape[3] // x.shape[3], 3), weights.shape[1:3])
        return np.einsum("nhwijc,ijc->nhwc", windows, weights[0])


class TransposedConvolution(Convolution):
    """Each input pixel adds its products to a window of the output, where a convolution would have read it."""

    slots = "input weights bias? output_shape"

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[3], INDEX, "output shape")

    def _fits(self, depth: int, weights: Shape) -> bool:
        return depth == weights[3]

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, channels, shape = node.inputs[0].shape, self.channels(node), tuple(integers(node.inputs[3]))
        if len(shape) != 4 or (shape[0], shape[3]) != (x[0], channels) or min(shape[1:]) < 1:
            raise Refusal(f"its output shape {format_shape(shape)} does not fit its input and weights")
        self.canvas(Operation(self, node.inputs, (node.output.with_shape(shape),), node.layer))
        return [shape]

    def canvas(self, node: Operation) -> tuple[Shape, tuple[slice, ...]]:
        """The shape of an image that holds every window, and where the output lies in it."""
        x, size, out = node.inputs[0].shape, node.inputs[1].shape[1:3], node.output.shape
        starts = [before for before, _ in self.windows.padding(out, size)]
        reach = [max((x[1 + i] - 1) * self.windows.strides[i] + size[i], starts[i] + out[1 + i]) for i in range(2)]
        require_within_limits((out[0], *reach, out[3]), "padded output")
        return (out[0], *reach, out[3]), (slice(None), *(slice(starts[i], starts[i] + out[1 + i]) for i in range(2)))

    def correlate(self, node: Operation, x: Array, weights: Array) -> Any:
        shape, crop = self.canvas(node)
        canvas, size = np.zeros(shape, np.result_type(x, weights)), weights.shape[1:3]
        windows = np.lib.stride_tricks.as_strided(
            canvas, *self.windows.layout(x.shape[1:3], size, shape, canvas.strides)
        )
        for i, j in np.ndindex(size):
            windows[:, :, :, i, j] += x @ weights[:, i, j].T
        return canvas[crop]
