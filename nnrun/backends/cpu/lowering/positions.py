"""Operators that read or write at positions which may come from data."""

import math

import numpy as np

from nnrun.backends.cpu.formula import Term, Value, compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.movement import guard_indices
from nnrun.backends.cpu.view import View, dense_strides
from nnrun.graph import Layer, Operation, Shape
from nnrun.ops.indexing import GatherNd, ReversePrefixes
from nnrun.ops.scatter import Scatter


def _flat_offsets(builder: Builder, indices: View, extents: Shape, layer: Layer) -> View:
    """The twin of `ops.indexing.flat_offsets`."""
    positions = builder.reshape(indices, (indices.size // len(extents), len(extents)))
    for axis, extent in enumerate(extents):
        guard_indices(builder, positions[:, axis], extent, layer)
    if len(extents) == 1:
        return positions[:, 0]
    total: Value = np.int64(0)
    for axis, stride in enumerate(dense_strides(extents)):
        total = Term("same", positions[:, axis], dtype=np.int64) * stride + total
    offsets = builder.empty((len(positions),), np.int64)
    compute(builder, (offsets, total))
    return offsets


@lowers(GatherNd)
def gather_nd(builder: Builder, node: Operation) -> None:
    x, indices = map(builder.view, node.inputs)
    extents, width = x.shape[: indices.shape[-1]], math.prod(x.shape[indices.shape[-1] :])
    offsets = _flat_offsets(builder, indices, extents, node.layer)
    table = builder.reshape(x, (1, math.prod(extents), width))
    out = builder.reshape(builder.output(node.output), (1, len(offsets), width))
    builder.call("indexing.gather", table=table.as_bits(), indices=offsets, out=out.as_bits())


@lowers(Scatter)
def scatter(builder: Builder, node: Operation) -> None:
    operator, (values, indices) = node.operator, map(builder.view, node.inputs[:2])
    extents, rows = operator.layout(node)
    if operator.drops_negative_indices:
        offsets, checked = builder.reshape(indices, rows[:1]), builder.empty(rows[:1], indices.dtype)
        compute(builder, (checked, Term("maximum", offsets, indices.dtype.type(0))))
        guard_indices(builder, checked, extents[0], node.layer)
    else:
        offsets = _flat_offsets(builder, indices, extents, node.layer)
    values = builder.reshape(values, rows) if values.size == math.prod(rows) else values.broadcast_to(rows)
    out = builder.reshape(builder.output(node.output), (math.prod(extents), rows[1]))
    builder.copy(out, builder.reshape(builder.view(operator.background(node)), ()))
    builder.call("indexing.scatter", operator.function, values=values, offsets=offsets, out=out)


@lowers(ReversePrefixes)
def reverse_prefixes(builder: Builder, node: Operation) -> None:
    (x, lengths), order = map(builder.view, node.inputs), node.operator.order(node)
    x = x.transpose(order)
    guard_indices(builder, lengths, x.shape[1] + 1, node.layer)
    out, folded = builder.empty(x.shape, x.dtype), (*x.shape[:2], -1)
    x, rows = (builder.reshape(view, folded).as_bits() for view in (x, out))
    builder.call("indexing.reverse_prefixes", x=x, lengths=lengths, out=rows)
    builder.views[node.output] = out.transpose(np.argsort(order).tolist())
