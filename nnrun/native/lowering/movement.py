"""Operators that move data: views where possible, else copies."""

from nnrun.graph import Array, Layer, Operation
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.native.program import Program
from nnrun.native.view import View
from nnrun.ops.base import Refusal
from nnrun.ops.indexing import Gather, check_indices
from nnrun.ops.joins import Concatenate, Pack
from nnrun.ops.reference import failure
from nnrun.ops.views import Rearrange, along


@lowers(Rearrange)
def rearrange(builder: Builder, node: Operation) -> None:
    views = node.operator.arrange(node, builder.view(node.inputs[0]), builder)
    builder.views.update(zip(node.outputs, views, strict=True))


@lowers(Concatenate, Pack)
def join(builder: Builder, node: Operation) -> None:
    axis = node.operator.axis % node.output.rank
    parts = [builder.view(operand) for operand in node.inputs]
    if isinstance(node.operator, Pack):
        parts = [part[(*[slice(None)] * axis, None)] for part in parts]
    if len(parts) == 1:
        builder.views[node.output] = parts[0]
        return
    out, start = builder.output(node.output), 0
    for part in parts:
        builder.copy(out[along(axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]


def guard_indices(builder: Builder, indices: View, extent: int, layer: Layer) -> None:
    """Stop the program, with the reference's own words, unless all indices are within `extent`."""
    shape = indices.shape

    def complain(_: Program, found: Array) -> None:
        try:
            check_indices(found.reshape(shape), extent)
        except Refusal as refusal:
            raise failure(layer, refusal) from None

    builder.call("indexing.in_range", on_stop=complain, indices=builder.reshape(indices, (-1,)), extent=extent)


@lowers(Gather)
def gather(builder: Builder, node: Operation) -> None:
    table_shape, indices_shape = node.operator.folded_shapes(node)
    table, indices = map(builder.view, node.inputs)
    if node.inputs[1].data is None:
        guard_indices(builder, indices, table_shape[2], node.layer)
    bits = f"i{table.dtype.itemsize}"
    table, indices = (
        builder.reshape(table, table_shape).as_type(bits),
        builder.reshape(indices, indices_shape),
    )
    out = builder.reshape(builder.output(node.output), (*table_shape[:2], indices_shape[1], table_shape[3]))
    with builder.repeat(len(table)) as batch:
        builder.call("indexing.gather", table=table[batch], indices=indices[batch], out=out[batch].as_type(bits))
