"""Operators that read or write at positions which may come from data."""

import math

import numpy as np

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import indexing
from nnrun.expr import Load, functions
from nnrun.graph import Dispatch, Layer, Operation, Shape
from nnrun.ops.conditions import indices_within
from nnrun.ops.indexing import Gather, GatherNd, ReversePrefixes, flat_offset
from nnrun.ops.lists import SetItem
from nnrun.ops.scatter import Scatter
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(Gather)
def _gather(builder: CpuBuilder, node: Operation[Gather]) -> None:
    table_shape, indices_shape = node.operator.folded_shapes(node)
    batches, outer, extent, inner = table_shape
    table, indices = map(builder.view, node.inputs)
    if node.inputs[1].data is None:
        builder.check(node.layer, indices_within(extent), indices)
    table = builder.reshape(table, table_shape).as_bits()
    indices = builder.reshape(indices, indices_shape)
    out = builder.reshape(builder.output(node.output), (batches, outer, indices_shape[1], inner)).as_bits()
    with builder.repeat(batches) as batch:
        builder.call(indexing.gather, table=table[batch], indices=indices[batch], out=out[batch])


@RULES.handles(SetItem)
def _set_item(builder: CpuBuilder, node: Operation[SetItem]) -> None:
    items, index, item = map(builder.view, node.inputs)
    items = builder.views[node.output] = items if node.operator.in_place else builder.clone(items)
    builder.check(node.layer, indices_within(items.shape[0]), index)
    table = builder.reshape(items, (items.shape[0], item.size)).as_bits()
    row = builder.reshape(item, (-1,)).as_bits()
    builder.call(indexing.put, table=table, index=builder.reshape(index, (1,)), row=row)


def _flat_offsets(builder: CpuBuilder, indices: View, extents: Shape, layer: Layer) -> View:
    """Reads the indices as positions on these axes, checks them, and numbers them as one axis."""
    positions = builder.reshape(indices, (indices.size // len(extents), len(extents)))
    columns = [positions[:, axis] for axis in range(len(extents))]
    for column, extent in zip(columns, extents, strict=True):
        builder.check(layer, indices_within(extent), column)
    return builder.materialise(flat_offset(list(map(Load, columns)), extents))


@RULES.handles(GatherNd)
def _gather_nd(builder: CpuBuilder, node: Operation[GatherNd]) -> None:
    x, indices = map(builder.view, node.inputs)
    extents = x.shape[: indices.shape[-1]]
    width = math.prod(x.shape[len(extents) :])
    offsets = _flat_offsets(builder, indices, extents, node.layer)
    table = builder.reshape(x, (1, math.prod(extents), width))
    out = builder.reshape(builder.output(node.output), (1, offsets.shape[0], width))
    builder.call(indexing.gather, table=table.as_bits(), indices=offsets, out=out.as_bits())


@RULES.handles(Scatter)
def _scatter(builder: CpuBuilder, node: Operation[Scatter]) -> None:
    scatter = node.operator
    values, indices = map(builder.view, node.inputs[:2])
    extents, rows = scatter.layout(node)
    if scatter.drops_negative_indices:
        offsets = builder.reshape(indices, rows[:1])
        builder.check(node.layer, indices_within(extents[0]), builder.materialise(functions.maximum(Load(offsets), 0)))
    else:
        offsets = _flat_offsets(builder, indices, extents, node.layer)
    values = builder.reshape(values, rows) if values.size == math.prod(rows) else values.broadcast_to(rows)
    out = builder.reshape(builder.output(node.output), (math.prod(extents), rows[1]))
    builder.copy(out, builder.reshape(builder.view(scatter.background(node)), ()))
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
