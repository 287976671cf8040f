"""Convolutions on the matrix tiles: each window is a row."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nnrun.backends.cpu.formula import Term, Value, clamp, compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.elementwise import finish_activation
from nnrun.backends.cpu.lowering.linear import FloatLinear, HybridLinear, IntegerLinear, quantize_rows, requantized
from nnrun.backends.cpu.lowering.tiles import round_up, row_blocks
from nnrun.backends.cpu.lowering.windows import padded_image
from nnrun.backends.cpu.view import View
from nnrun.graph import Operand, Operation, Quantization
from nnrun.ops.convolution import Convolution, TransposedConvolution
from nnrun.ops.elementwise import stored_range
from nnrun.ops.products import Arithmetic, output_factors


def _channels(builder: Builder, operand: Operand, view: View, picked: Any) -> Operand:
    """An operand for some output channels of weights or of a bias, with their own scales."""
    quantization = operand.quantization
    if quantization and quantization.per_channel:
        scales = tuple(np.array(quantization.scales)[picked].tolist())
        quantization = Quantization(scales, quantization.zero_points[:1] * len(scales))
    return builder.operand_for(view, operand, quantization)


def _window_rows(builder: Builder, windows: View, out: View, group: int) -> Iterator[tuple[View, View]]:
    """Yields one image's windows as matrices of whole groups, each with its rows of the output."""
    depth, width = math.prod(windows.shape[2:]), out.shape[-1]
    row_bytes, row_work = depth * windows.itemsize + 4 * width, depth * max(width, 8) / 16
    matrix = windows.reshaped((windows.shape[0] * windows.shape[1], depth))
    if matrix is not None and (matrix.strides[1] == 1 or depth == 1) and depth % group == 0:
        rows = builder.reshape(out, (len(matrix), width))
        for block in row_blocks(builder, len(matrix), row_bytes, row_work):
            yield matrix[block], rows[block]
        return
    # Scattered windows are copied into rows, a piece that fits the cache at a time.
    for lines in row_blocks(
        builder, len(windows), row_bytes * windows.shape[1], row_work * windows.shape[1], multiple=1
    ):
        for columns in (
            row_blocks(builder, windows.shape[1], row_bytes, row_work) if len(windows[lines]) == 1 else [slice(None)]
        ):
            piece = windows[lines][:, columns]
            rows = builder.empty((piece.shape[0] * piece.shape[1], round_up(depth, group)), piece.dtype)
            builder.copy(builder.reshape(rows[:, :depth], piece.shape), piece)
            target = out[lines][:, columns].reshaped((len(rows), width))
            assert target is not None  # A piece is whole lines, or part of one.
            yield rows, target


@lowers(Convolution)
def convolution(builder: Builder, node: Operation) -> None:
    operator, (x, weights, bias), out = node.operator, node.inputs, builder.output(node.output)
    arithmetic, size, bounds = (
        Arithmetic.of(x, weights),
        weights.shape[1:3],
        stored_range(operator.activation, node.output),
    )
    inputs, pixels = weights.shape[3], out.shape[1] * out.shape[2]
    outputs = weights.shape[0] * inputs // x.shape[3]
    matrix = builder.reshape(builder.view(weights), (weights.shape[0], -1))
    biases = builder.reshape(builder.view(bias), (-1,))
    images: dict[Any, tuple[View, ...]] = {}  # Groups share the image, if they use the same dot product.

    for group in range(x.shape[3] // inputs):
        picked = slice(group * outputs, (group + 1) * outputs)
        filters, own_bias = (
            _channels(builder, weights, matrix[picked], picked),
            bias and _channels(builder, bias, biases[picked], picked),
        )
        linear: Any
        if arithmetic is Arithmetic.FLOAT:
            linear = FloatLinear(builder, [filters], [own_bias], pixels)
        elif arithmetic is Arithmetic.INTEGER:
            linear = IntegerLinear(builder, [filters], [own_bias], pixels, x.dtype, x.zero_point)
        else:
            linear = HybridLinear(builder, [filters], [own_bias], pixels, asymmetric=True)
        if linear.dot not in images:
            images[linear.dot] = _staged_image(builder, node, linear)
        image, *quantization = images[linear.dot]
        windows = image.restrided(*operator.windows.layout(out.shape[1:3], size, image.shape, image.strides))
        windows = windows[..., group * inputs : (group + 1) * inputs]
        with builder.repeat(len(out)) as n:
            for rows, target in _window_rows(builder, windows[n], out[n][..., picked], linear.dot.group):
                if arithmetic is Arithmetic.FLOAT:
                    linear.apply(rows, target, bounds=bounds)
                elif arithmetic is Arithmetic.INTEGER:
                    factors = output_factors(x, filters, node.output)
                    compute(builder, (target, requantized(linear.staged_sums(rows), factors, node.output, bounds)))
                else:
                    linear.finish(rows, quantization[0][n], quantization[1][n], target, linear.bias, bounds)
    finish_activation(builder, operator.activation, out)


def _staged_image(builder: Builder, node: Operation, linear: Any) -> tuple[View, ...]:
    """The padded input in the dot product's type. A hybrid layer's comes with each image's scale and zero point."""
    x, windows, size = builder.view(node.inputs[0]), node.operator.windows, node.inputs[1].shape[1:3]
    if isinstance(linear, IntegerLinear):
        zero = np.dtype(linear.dot.input_type).type(node.inputs[0].zero_point + linear.shift)
        return (padded_image(builder, windows, size, linear.staged(x), x.shape, zero),)
    image = padded_image(builder, windows, size, x, x.shape, np.float32(0))
    if isinstance(linear, FloatLinear):
        return (image,)
    staged, length = builder.empty(image.shape, linear.dot.input_type), image.size // len(image)
    rows = builder.rows(image, length), builder.rows(staged, length)
    return staged, *quantize_rows(builder, *rows, linear.asymmetric, linear.dot.input_shift)


def _taps_first(xp: Any, tensors: Sequence[Any]) -> Any:
    return xp.reshape(xp.dense(tensors[0].transpose((1, 2, 0, 3))), (-1, tensors[0].shape[3]))


@lowers(TransposedConvolution)
def transposed_convolution(builder: Builder, node: Operation) -> None:
    """One product gives every pixel's whole window, and the windows are then added up, a tap at a time."""
    operator, (x, weights, bias, _), out = node.operator, node.inputs, builder.output(node.output)
    (channels, *size, depth), pixels = weights.shape, x.shape[1] * x.shape[2]
    filters = _channels(
        builder, weights, builder.prepared(_taps_first, [weights]), np.tile(np.arange(channels), math.prod(size))
    )
    shape, crop = operator.canvas(node)
    rows, arithmetic = builder.rows(builder.view(x), depth), Arithmetic.of(x, weights)
    if arithmetic is Arithmetic.INTEGER:
        linear = IntegerLinear(builder, [filters], [], len(rows), x.dtype, x.zero_point)
        products = builder.empty((len(rows), filters.shape[0]), np.int64 if x.dtype.itemsize > 1 else np.int32)
        if pixels:
            compute(builder, (products, linear.sums(rows)))
    else:
        products = builder.empty((len(rows), filters.shape[0]))
        if arithmetic is Arithmetic.FLOAT:
            FloatLinear(builder, [filters], [], len(rows)).apply(rows, products)
        elif pixels:
            HybridLinear(builder, [filters], [], pixels, asymmetric=True).apply_to_images(rows, products, len(out))

    canvas = builder.zeros(shape, products.dtype)
    windows = canvas.restrided(*operator.windows.layout(x.shape[1:3], tuple(size), shape, canvas.strides))
    products = builder.reshape(products, windows.shape)
    with builder.each(size) as tap:
        index = (slice(None),) * 3 + tap
        compute(builder, (windows[index], Term("add", windows[index], products[index])))
    sums: Value = Term("add", canvas[crop], builder.reshape(builder.view(bias), (-1,))) if bias else canvas[crop]
    bounds = stored_range(operator.activation, node.output)
    is_integer = arithmetic is Arithmetic.INTEGER
    compute(
        builder,
        (
            out,
            requantized(sums, output_factors(x, weights, node.output), node.output, bounds)
            if is_integer
            else clamp(sums, *bounds),
        ),
    )
    finish_activation(builder, operator.activation, out)
