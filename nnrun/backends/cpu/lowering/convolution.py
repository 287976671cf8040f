"""Convolutions on the matrix tiles: each window is a row."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.kernels.dots import Dot
from nnrun.backends.cpu.lowering import winograd
from nnrun.backends.cpu.lowering.arithmetics import linear_for
from nnrun.backends.cpu.lowering.integer_linear import HybridLinear
from nnrun.backends.cpu.lowering.linear import PLAIN_SUMS, Epilogue, Linear, Staged
from nnrun.backends.cpu.lowering.tiles import Rows, row_blocks
from nnrun.backends.cpu.lowering.windows import padded_image
from nnrun.backends.cpu.weights import Stage, T, sum_type
from nnrun.expr import Expr, Load, cast
from nnrun.graph import ABSENT, Array, Dispatch, Operand, Operation, Quantization, Shape
from nnrun.graph.symbols import bounds
from nnrun.ops.convolution import Convolution, TransposedConvolution
from nnrun.ops.products import layer_output
from nnrun.ops.windows import Windows
from nnrun.schedule.arena import round_up
from nnrun.schedule.view import Position, View

RULES = Dispatch[CpuBuilder, None]()


def is_pointwise(node: Operation[Convolution]) -> bool:
    """Whether each pixel of the input is a whole window."""
    windows = node.operator.windows
    size = node.inputs[1].shape[1:3]
    return size == (1, 1) and windows.strides == (1, 1) and windows.explicit == Windows().explicit


def _channels(builder: CpuBuilder, operand: Operand, view: View, picked: slice | Array) -> Operand:
    """An operand for some output channels of weights or of a bias, with their own scales."""
    quantization = operand.quantization
    if quantization and quantization.per_channel:
        scales = tuple(np.array(quantization.scales)[picked].tolist())
        quantization = Quantization(scales, quantization.zero_points[:1] * len(scales))
    return builder.operand_for(view, operand, quantization)


class Correlator:
    """Applies filters to the windows of one input, where they lie."""

    def __init__(self, builder: CpuBuilder, x: Operand, windows: Windows, size: Shape, counts: Shape) -> None:
        self._builder = builder
        self._x = x
        self._windows = windows
        self._size = size
        self._counts = counts
        self._images: dict[Dot, tuple[View, tuple[View, ...]]] = {}  # Groups with the same dot product share these.

    def _taps(self, channels: int) -> Shape:
        """Of the runs in a window. Where a line of it is dense, that is one run."""
        return self._size[:1] if channels == self._x.shape[3] and self._windows.dilation[1] == 1 else self._size

    def linear(self, filters: Operand, bias: Operand) -> Linear:
        """`filters` is a matrix with a row for each channel of the output."""
        runs = math.prod(self._taps(filters.shape[1] // math.prod(self._size)))
        return linear_for(self._builder, self._x, filters, bias, self._x.shape[0] * math.prod(self._counts), runs=runs)

    def _staged(self, linear: Linear, overreach: int) -> tuple[View, tuple[View, ...]]:
        """A run that is filled up to whole groups reads beyond its window, so spare lines follow each image."""
        dot = linear.dot

        def pad(images: Expr, fill: np.generic) -> View:
            least_width, _ = bounds(self._x.shape[2])
            spare_lines = -(-overreach // max(least_width * self._x.shape[3], 1))
            return padded_image(self._builder, self._windows, self._size, images, self._x.shape, fill, (spare_lines, 0))

        if dot not in self._images:
            self._images[dot] = linear.stage_images(self._builder.view(self._x), pad)
        return self._images[dot]

    def windows(self, linear: Linear, channels: slice = WHOLE, image: Position | None = None) -> Staged:
        """A row for each pixel of the output, from some of the input's channels. A hybrid layer takes one image."""
        builder = self._builder
        picked = range(self._x.shape[3])[channels]
        taps = self._taps(len(picked))
        run = math.prod(self._size[len(taps) :]) * len(picked)
        filled = round_up(run, linear.dot.group)
        images, quantization = self._staged(linear, filled - run)
        if image is not None:
            images = images[image][None]
            quantization = tuple(column[image] for column in quantization)
        shape, strides = self._windows.layout(self._counts, self._size, images.shape, images.strides)
        flat = builder.reshape(images, (-1,))[picked.start :]
        origins = flat.restrided(shape[:3], strides[:3])
        if math.prod(taps) == 1 and (line := origins.reshaped((origins.size,))):
            return Staged(Rows(line.restrided((line.size, filled), (*line.strides, 1))), quantization)
        starts = flat.restrided((flat.size - filled + 1, filled), (1, 1))
        tables = builder.grid(shape[:3], strides[:3]), builder.grid(taps, strides[3 : 3 + len(taps)])
        return Staged(Rows(starts, *tables), quantization)

    def run(self, filters: Operand, bias: Operand, channels: slice, out: View, epilogue: Epilogue) -> None:
        builder = self._builder
        linear = self.linear(filters, bias)
        if not isinstance(linear, HybridLinear):
            self._multiply(linear, self.windows(linear, channels), out, epilogue)
            return
        self.windows(linear, channels, image=0)  # The images are staged before the loop.
        with builder.repeat(out.shape[0]) as image:
            self._multiply(linear, self.windows(linear, channels, image), out[image], epilogue)

    def _multiply(self, linear: Linear, windows: Staged, out: View, epilogue: Epilogue) -> None:
        rows = self._builder.reshape(out, (windows.rows.height, out.shape[-1]))
        for block in row_blocks(self._builder, windows.rows.height, linear.cost):
            linear.apply_staged(windows.block(block), rows[block], epilogue)


def correlator_for(builder: CpuBuilder, node: Operation[Convolution]) -> Correlator:
    x, weights, _ = node.inputs
    return Correlator(builder, x, node.operator.windows, weights.shape[1:3], node.output.shape[1:3])


def filters_of(
    builder: CpuBuilder, node: Operation[Convolution], picked: slice = WHOLE
) -> tuple[Operand, Operand, Epilogue]:
    """For some channels of the output: the weights as a matrix, the bias, and what becomes of the sums."""
    x, weights, bias = node.inputs
    matrix = builder.reshape(builder.view(weights), (weights.shape[0], -1))
    filters = _channels(builder, weights, matrix[picked], picked)
    own_bias = bias and _channels(builder, bias, builder.reshape(builder.view(bias), (-1,))[picked], picked)
    return filters, own_bias, Epilogue.of(x, filters, node.output, node.operator.activation)


@RULES.handles(Convolution)
def _convolution(builder: CpuBuilder, node: Operation[Convolution]) -> None:
    if tile := winograd.best_tile(builder.target, node):
        winograd.convolve(builder, node, tile)
        return
    x, weights, _ = node.inputs
    out = builder.output(node.output)
    inputs = weights.shape[3]
    groups = x.shape[3] // inputs
    outputs = weights.shape[0] // groups
    correlator = correlator_for(builder, node)
    for group in range(groups):
        picked = slice(group * outputs, (group + 1) * outputs)
        filters, bias, epilogue = filters_of(builder, node, picked)
        correlator.run(filters, bias, slice(group * inputs, (group + 1) * inputs), out[..., picked], epilogue)


def _taps_first(stage: Stage[T], tensors: Sequence[T]) -> T:
    (weights,) = tensors
    return stage.reshape(stage.dense(weights.transpose((1, 2, 0, 3))), (-1, weights.shape[3]))


@RULES.handles(TransposedConvolution)
def _transposed_convolution(builder: CpuBuilder, node: Operation[TransposedConvolution]) -> None:
    """A 1x1 convolution gives every pixel's whole window, and the windows are then added up, a tap at a time."""
    operator = node.operator
    x, weights, bias, _ = node.inputs
    channels = weights.shape[0]
    size = weights.shape[1:3]
    picked = np.tile(np.arange(channels), math.prod(size))
    filters = _channels(builder, weights, builder.prepared(_taps_first, [weights]), picked)
    products = builder.empty((*x.shape[:3], len(picked)), x.dtype if x.dtype.kind == "f" else sum_type(builder.view(x)))
    if products.size:
        Correlator(builder, x, Windows(), (1, 1), x.shape[1:3]).run(filters, ABSENT, WHOLE, products, PLAIN_SUMS)

    shape, crop = operator.canvas(node)
    canvas = builder.zeros(shape, products.dtype)
    windows = canvas.restrided(*operator.windows.layout(x.shape[1:3], size, shape, canvas.strides))
    products = builder.reshape(products, windows.shape)
    with builder.each(size) as tap:
        index = WHOLE, WHOLE, WHOLE, *tap
        builder.compute((windows[index], Load(windows[index]) + Load(products[index])))
    sums: Expr = Load(canvas[crop])
    if bias:
        sums += cast(Load(builder.reshape(builder.view(bias), (-1,))), sums.dtype)
    builder.compute((builder.output(node.output), layer_output(sums, x, weights, node.output, operator.activation)))
