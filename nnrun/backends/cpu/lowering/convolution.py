"""Convolutions on the matrix tiles: each window is a row."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.kernels.dots import PANEL, Dot
from nnrun.backends.cpu.lowering.linear import PLAIN_SUMS, Epilogue, Staged, linear_for
from nnrun.backends.cpu.lowering.tiles import row_blocks
from nnrun.backends.cpu.lowering.windows import padded_image
from nnrun.backends.cpu.weights import Stage, T, sum_type
from nnrun.expr import Expr, Load, cast
from nnrun.graph import ABSENT, Array, Dispatch, Operand, Operation, Quantization, Shape
from nnrun.graph.symbols import alike
from nnrun.ops.convolution import Convolution, TransposedConvolution
from nnrun.ops.products import layer_output
from nnrun.ops.windows import Windows
from nnrun.schedule.arena import round_up
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


def _channels(builder: CpuBuilder, operand: Operand, view: View, picked: slice | Array) -> Operand:
    """An operand for some output channels of weights or of a bias, with their own scales."""
    quantization = operand.quantization
    if quantization and quantization.per_channel:
        scales = tuple(np.array(quantization.scales)[picked].tolist())
        quantization = Quantization(scales, quantization.zero_points[:1] * len(scales))
    return builder.operand_for(view, operand, quantization)


def _window_rows(builder: CpuBuilder, windows: View, out: View, group: int) -> Iterator[tuple[View, View]]:
    """Yields one image's windows as matrices of whole groups, each with its rows of the output."""
    lines, columns, *window = windows.shape
    depth = math.prod(window)
    width = out.shape[-1]
    row_bytes = depth * windows.itemsize + 4 * width
    row_cycles = depth * max(width, PANEL // 2) // parallelism.FLOAT_MULTIPLY_ADDS
    matrix = windows.reshaped((lines * columns, depth))
    if matrix and matrix.has_dense_rows and depth % group == 0:
        rows = builder.reshape(out, (matrix.shape[0], width))
        for block in row_blocks(builder, matrix.shape[0], row_bytes, row_cycles):
            yield matrix[block], rows[block]
        return
    # Scattered windows are copied into rows, a piece that fits the cache at a time.
    for band in row_blocks(builder, lines, row_bytes * columns, row_cycles * columns, multiple=1):
        is_one_line = alike(windows[band].shape[0], 1)
        for part in row_blocks(builder, columns, row_bytes, row_cycles) if is_one_line else [WHOLE]:
            piece = windows[band, part]
            rows = builder.empty((piece.shape[0] * piece.shape[1], round_up(depth, group)), piece.dtype)
            builder.copy(builder.reshape(rows[:, :depth], piece.shape), piece)
            target = out[band, part].reshaped((rows.shape[0], width))
            assert target  # A piece is whole lines, or part of one.
            yield rows, target


class _Correlator:
    """Applies filters to the windows of one input."""

    def __init__(self, builder: CpuBuilder, x: Operand, windows: Windows, size: Shape) -> None:
        self._builder = builder
        self._x = x
        self._windows = windows
        self._size = size
        self._images: dict[Dot, Staged] = {}  # Groups share these, if they use the same dot product.

    def _pad(self, images: Expr, fill: np.generic) -> View:
        return padded_image(self._builder, self._windows, self._size, images, self._x.shape, fill)

    def run(self, filters: Operand, bias: Operand, channels: slice, out: View, epilogue: Epilogue) -> None:
        """`filters` is a matrix with a row for each of `out`'s channels, and `channels` are those of the input."""
        builder = self._builder
        counts = out.shape[1:3]
        linear = linear_for(builder, self._x, filters, bias, math.prod(counts))
        if linear.dot not in self._images:
            self._images[linear.dot] = linear.stage_images(builder.view(self._x), self._pad)
        staged = self._images[linear.dot]
        images = staged.values
        windows = images.restrided(*self._windows.layout(counts, self._size, images.shape, images.strides))
        with builder.repeat(out.shape[0]) as image:
            for rows, target in _window_rows(builder, windows[image, ..., channels], out[image], linear.dot.group):
                linear.apply_staged(staged.part(rows, image), target, epilogue)


@RULES.handles(Convolution)
def _convolution(builder: CpuBuilder, node: Operation[Convolution]) -> None:
    x, weights, bias = node.inputs
    out = builder.output(node.output)
    inputs = weights.shape[3]
    groups = x.shape[3] // inputs
    outputs = weights.shape[0] // groups
    matrix = builder.reshape(builder.view(weights), (weights.shape[0], -1))
    correlator = _Correlator(builder, x, node.operator.windows, weights.shape[1:3])
    for group in range(groups):
        picked = slice(group * outputs, (group + 1) * outputs)
        filters = _channels(builder, weights, matrix[picked], picked)
        own_bias = bias and _channels(builder, bias, builder.reshape(builder.view(bias), (-1,))[picked], picked)
        epilogue = Epilogue.of(x, filters, node.output, node.operator.activation)
        correlator.run(filters, own_bias, slice(group * inputs, (group + 1) * inputs), out[..., picked], epilogue)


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
        _Correlator(builder, x, Windows(), (1, 1)).run(filters, ABSENT, WHOLE, products, PLAIN_SUMS)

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
