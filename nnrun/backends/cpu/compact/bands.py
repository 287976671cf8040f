"""Convolutions and pools, a line of the output at a time, alone or in a chain.

Only the band of lines that its windows cover is padded, and one short table of windows serves every line.
"""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import compact
from nnrun.backends.cpu.lowering import RULES as WHOLE_IMAGES
from nnrun.backends.cpu.lowering.chains import Chain, Link, Work, run_chain, work_of
from nnrun.backends.cpu.lowering.convolution import is_pointwise
from nnrun.backends.cpu.lowering.tiles import COMPACT_BLOCK_BYTES, COMPACT_FLOAT_HEIGHT, RowCost, equal_blocks
from nnrun.graph import Array, Dispatch, Node, Operand, Operation, Shape, applies
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.pooling import Pool
from nnrun.ops.products import Arithmetic
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Windows
from nnrun.schedule.view import LoopIndex, Position, Span, View

RULES = Dispatch[CpuBuilder, None]()
_OUTSIDE = -1


@RULES.handles(Depthwise)
@RULES.handles(Convolution)
def _convolution(builder: CpuBuilder, node: Operation[Convolution]) -> None:
    x, weights, bias = node.inputs
    is_matrix = type(node.operator) is Convolution and is_pointwise(node)
    is_prepared_on_each_run = weights.data is None or bias.data is None
    is_hybrid = Arithmetic.of(x, weights) is Arithmetic.HYBRID  # Its scale comes from the whole image.
    if is_matrix or is_prepared_on_each_run or is_hybrid:
        _at_once(builder, node)
    else:
        _by_lines(builder, node)


@RULES.handles(Pool)
def _pool(builder: CpuBuilder, node: Operation[Pool]) -> None:
    pool = node.operator
    is_padded = np.any(pool.windows.padding(node.inputs[0].shape, pool.size))
    if pool.reduction is Reduction.MEAN and is_padded:  # Its divisor then differs from line to line.
        _at_once(builder, node)
    else:
        _by_lines(builder, node)


def _at_once(builder: CpuBuilder, node: Node) -> None:
    rule = WHOLE_IMAGES.find(node.operator)
    assert rule
    rule(builder, node)


def _by_lines(builder: CpuBuilder, node: Node) -> None:
    """As a chain of one link."""
    batch, lines, width, _ = node.output.shape
    if batch * lines == 1 or not node.inputs[0].size:
        _at_once(builder, node)
    else:
        chain = Chain(batch * lines * width, (Link(node, ()),))
        _chain(builder, Operation(chain, node.inputs, node.outputs, node.layer))


def _has_windows(link: Link) -> bool:
    return not link.by_rows and isinstance(link.node.operator, Convolution | Pool)


@RULES.handles(Chain)
def _chain(builder: CpuBuilder, node: Operation[Chain]) -> None:
    widths = [link.node.output.shape[2] for link in node.operator.links if _has_windows(link)]

    def prepare(builder: CpuBuilder, link: Link, rows: int) -> Work:
        if _has_windows(link):
            x = link.node.inputs[0]
            image = builder.rows(builder.view(x), math.prod(x.shape[2:]))
            return Work(RowCost(0, 0), functools.partial(_lines, builder, link.node, image))
        return work_of(builder, link, rows)

    def blocks(builder: CpuBuilder, rows: int, cost: RowCost) -> Iterator[Position]:
        most = max(COMPACT_BLOCK_BYTES // cost.bytes, COMPACT_FLOAT_HEIGHT)
        return equal_blocks(builder, rows, math.lcm(*widths) if widths else most)

    run_chain(builder, node, prepare, blocks)


def _lines(builder: CpuBuilder, node: Node, image: View, block: Position, views: Mapping[Operand, View]) -> None:
    """The block is whole lines of the output."""
    x, *parameters = node.inputs
    if applies(node, Pool):
        windows = node.operator.windows
        size = node.operator.size
        fill = node.operator.reduction.identity(x.dtype)
    else:
        assert applies(node, Convolution)
        windows = node.operator.windows
        size = parameters[0].shape[1], parameters[0].shape[2]
        fill = x.dtype.type(x.zero_point)
    _, _, width, channels = x.shape
    _, (left, right) = windows.padding(x.shape, size)
    numbers = _line_numbers(windows, size, x.shape, node.output.shape[1])
    band = x.with_shape((1, size[0], left + width + right, channels))
    result = node.output.with_shape((1, 1, *node.output.shape[2:]))
    results = builder.reshape(views[node.output], (-1, *result.shape))
    count = results.shape[0]
    own = LoopIndex(block.loop, Span(0, count), count) if isinstance(block, LoopIndex) else slice(None)
    with builder.repeat(count) as line:
        builder.call(
            compact.padded_lines,
            image=image,
            numbers=builder.constant(numbers)[own][line],
            fill=fill,
            left=np.int32(left * channels),
            out=builder.reshape(builder.output(band), (size[0], -1)),
        )
        builder.destinations[result] = results[line]
        operator = replace(node.operator, windows=Windows((1, windows.strides[1]), (1, windows.dilation[1])))
        _at_once(builder, Operation(operator, (band, *parameters), (result,), node.layer))
        assert builder.views[result].buffer == results.buffer  # A rule that gave a view would leave the line unwritten.


def _line_numbers(windows: Windows, size: Shape, image: Shape, lines: int) -> Array:
    """For each line of the output, the lines that its windows cover. Both count through the whole batch."""
    batch, height, _, _ = image
    (top, _), _ = windows.padding(image, size)
    in_image = np.add.outer(np.arange(lines) * windows.strides[0], np.arange(size[0]) * windows.dilation[0]) - top
    in_batch = np.add.outer(np.arange(batch) * height, in_image)
    numbers = np.where((in_image >= 0) & (in_image < height), in_batch, _OUTSIDE)
    return numbers.reshape(-1, size[0]).astype(np.int32)
