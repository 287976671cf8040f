"""Scatters, updated slices, reversed prefixes and tables, whose positions come from data."""

import math
import operator

import numpy as np

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import indexing
from nnrun.expr import Expr, Load, cast, clamp, functions
from nnrun.graph import Dispatch, Operation, integers_operand
from nnrun.graph.symbols import alike
from nnrun.ops.conditions import indices_within
from nnrun.ops.indexing import ReversePrefixes, UpdateSlice
from nnrun.ops.scatter import Scatter
from nnrun.passes.tables import Tabulated
from nnrun.schedule.lowering.indexing import flat_offsets
from nnrun.schedule.view import coalesce

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(Scatter)
def _scatter(builder: CpuBuilder, node: Operation[Scatter]) -> None:
    scatter = node.operator
    values, indices = map(builder.view, node.inputs[:2])
    extents, rows = scatter.layout(node)
    if scatter.drops_negative_indices:
        offsets = builder.reshape(indices, rows[:1])
        builder.check(node.layer, indices_within(extents[0]), builder.materialise(functions.maximum(Load(offsets), 0)))
    else:
        offsets = flat_offsets(builder, indices, extents, node.layer)
    values = builder.reshape(values, rows) if values.size == math.prod(rows) else values.broadcast_to(rows)
    out = builder.reshape(builder.output(node.output), (math.prod(extents), rows[1]))
    background = builder.view(scatter.background(node))
    builder.copy(out, builder.reshape(background, () if alike(background.size, 1) else out.shape))
    reduction = scatter.combination(node)
    kernel = indexing.scatter(reduction.combine if reduction else functions.second)
    builder.call(kernel, values=values, offsets=offsets, out=out)


@RULES.handles(ReversePrefixes)
def _reverse_prefixes(builder: CpuBuilder, node: Operation[ReversePrefixes]) -> None:
    x, lengths = map(builder.view, node.inputs)
    order = node.operator.order(node)
    x = x.transpose(order)
    builder.check(node.layer, indices_within(x.shape[1] + 1), lengths)
    out = builder.empty(x.shape, x.dtype)
    sequences, reversed_ones = (builder.reshape(view, (*x.shape[:2], -1)).as_bits() for view in (x, out))
    builder.call(indexing.reverse_prefixes, x=sequences, lengths=lengths, out=reversed_ones)
    builder.views[node.output] = out.transpose(np.argsort(order).tolist())


@RULES.handles(UpdateSlice)
def _update_slice(builder: CpuBuilder, node: Operation[UpdateSlice]) -> None:
    x, update, start = map(builder.view, node.inputs)
    out = builder.views[node.output] = x if node.operator.in_place else builder.clone(x)
    if 0 in update.shape:
        return
    start = builder.reshape(start, (x.ndim, 1))
    room = [extent - taken for extent, taken in zip(x.shape, update.shape, strict=True)]
    bounds = builder.view(integers_operand([room, out.strides], np.int64))
    offset: Expr = Load(builder.constant(np.zeros(1, np.int64)))
    for axis in range(x.ndim):
        if not alike(room[axis], 0):
            most, stride = (Load(bounds[row, axis : axis + 1]) for row in range(2))
            offset += clamp(cast(Load(start[axis]), np.int64), 0, most) * stride
    offsets = builder.materialise(offset)
    extents, (block_strides, out_strides) = coalesce(update.shape, [update.strides, out.strides])
    width = step = 1  # Of the kernel's rows, which must be dense in the output.
    if out_strides and alike(out_strides[-1], 1):
        width = extents.pop()
        step = block_strides.pop()
    block = update.restrided((1, *extents, width), (0, *block_strides, step)).as_bits()
    reach = width + sum(map(operator.mul, room, out.strides))
    rows = out.restrided((1, *extents, reach), (0, *out_strides[: len(extents)], 1)).as_bits()
    with builder.each(block.shape[:-2]) as index:
        builder.call(indexing.put_block, block=block[index], offset=offsets, out=rows[index])


@RULES.handles(Tabulated)
def _tabulated(builder: CpuBuilder, node: Operation[Tabulated]) -> None:
    builder.views[node.output] = builder.look_up(node.operator.table(), builder.view(node.inputs[0]))
