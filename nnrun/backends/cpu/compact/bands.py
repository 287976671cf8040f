"""Convolutions and pools, a line of the output at a time.

Only the band of lines that its windows cover is padded, and one short table of windows serves every line.
"""

from dataclasses import replace

import numpy as np

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import compact
from nnrun.backends.cpu.lowering import RULES as WHOLE_IMAGES
from nnrun.graph import Dispatch, Node, Operation, Shape
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.pooling import Pool
from nnrun.ops.products import Arithmetic
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Windows

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(Depthwise)
@RULES.handles(Convolution)
def _convolution(builder: CpuBuilder, node: Operation[Convolution]) -> None:
    x, weights, bias = node.inputs
    size = weights.shape[1:3]
    is_matrix = type(node.operator) is Convolution and size == (1, 1) and node.output.shape[:3] == x.shape[:3]
    is_prepared_on_each_run = weights.data is None or bias.data is None
    # A hybrid layer's scale comes from its whole image.
    if is_matrix or is_prepared_on_each_run or Arithmetic.of(x, weights) is Arithmetic.HYBRID:
        _at_once(builder, node)
    else:
        _by_lines(builder, node, size, x.dtype.type(x.zero_point))


@RULES.handles(Pool)
def _pool(builder: CpuBuilder, node: Operation[Pool]) -> None:
    pool = node.operator
    x = node.inputs[0]
    is_padded = np.any(pool.windows.padding(x.shape, pool.size))
    if pool.reduction is Reduction.MEAN and is_padded:  # Its divisor differs from line to line.
        _at_once(builder, node)
    else:
        _by_lines(builder, node, pool.size, pool.reduction.identity(x.dtype))


def _at_once(builder: CpuBuilder, node: Node) -> None:
    rule = WHOLE_IMAGES.find(node.operator)
    assert rule
    rule(builder, node)


def _by_lines(
    builder: CpuBuilder, node: Operation[Convolution] | Operation[Pool], size: Shape, fill: np.generic
) -> None:
    x, *parameters = node.inputs
    windows = node.operator.windows
    batch, height, width, channels = x.shape
    lines = node.output.shape[1]
    if batch * lines == 1 or not x.size:
        _at_once(builder, node)
        return
    (top, bottom), (left, right) = windows.padding(x.shape, size)
    images = builder.with_dense_rows(builder.reshape(builder.view(x), (batch, height, width * channels)))
    out = builder.output(node.output)
    band = x.with_shape((1, size[0], left + width + right, channels))
    result = node.output.with_shape((1, 1, *out.shape[2:]))
    across = Windows((1, windows.strides[1]), (1, windows.dilation[1]))
    steps = windows.strides[0], windows.dilation[0]
    with builder.each((batch, lines)) as (image, line):
        if top or bottom or left or right:
            numbers = builder.reshape(builder.grid((lines, size[0]), steps, -top), (lines, size[0]))
            own = builder.empty((size[0], band.size // size[0]), x.dtype)
            before = np.int32(left * channels)
            builder.call(
                compact.padded_lines, image=images[image], numbers=numbers[line], fill=fill, left=before, out=own
            )
        else:
            strides = [step * images.strides[1] for step in steps]
            own = images[image].restrided((lines, size[0], width * channels), (*strides, 1))[line]
        builder.views[band] = builder.reshape(own, band.shape)
        builder.destinations[result] = out[image, line][None, None]
        operator = replace(node.operator, windows=across)
        _at_once(builder, Operation(operator, (band, *parameters), (result,), node.layer))
