"""Operators that move data: views where possible, else copies."""

from nnrun.backends.cpu.formula import Term, compute
from nnrun.backends.cpu.lowering.builder import Builder, NoKernelError, lowers
from nnrun.backends.cpu.view import View
from nnrun.graph import Layer, Operation
from nnrun.ops.diagonals import SetDiagonal
from nnrun.ops.indexing import Gather, OneHot, check_indices
from nnrun.ops.joins import Concatenate, Pack
from nnrun.ops.lists import SetItem
from nnrun.ops.mirroring import MirrorPad
from nnrun.ops.views import Bitcast, Rearrange, along


@lowers(Rearrange)
def rearrange(builder: Builder, node: Operation) -> None:
    views = node.operator.arrange(node, builder.view(node.inputs[0]), builder)
    builder.views.update(zip(node.outputs, views, strict=True))


@lowers(Bitcast)
def bitcast(builder: Builder, node: Operation) -> None:
    if node.inputs[0].dtype.itemsize != node.output.dtype.itemsize:
        raise NoKernelError("its types differ in size")
    builder.views[node.output] = builder.view(node.inputs[0]).as_type(node.output.dtype)


@lowers(SetDiagonal)
def set_diagonal(builder: Builder, node: Operation) -> None:
    (diagonal, matrices), out = node.inputs, builder.output(node.output)
    builder.copy(out, builder.view(matrices) if matrices else out.dtype.type(node.output.zero_point))
    builder.copy(out.restrided(diagonal.shape, (*out.strides[:-2], sum(out.strides[-2:]))), builder.view(diagonal))


@lowers(Concatenate, Pack)
def join(builder: Builder, node: Operation) -> None:
    axis = node.operator.axis % node.output.rank
    parts = [builder.view(operand) for operand in node.inputs]
    if isinstance(node.operator, Pack):
        parts = [part[along(axis, None)] for part in parts]
    if len(parts) == 1:
        builder.views[node.output] = parts[0]
        return
    out, start = builder.output(node.output), 0
    for part in parts:
        builder.copy(out[along(axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]


@lowers(MirrorPad)
def mirror_pad(builder: Builder, node: Operation) -> None:
    x, out, widths = builder.view(node.inputs[0]), builder.output(node.output), node.operator.widths(node)
    inside = [slice(before, before + extent) for extent, (before, _) in zip(x.shape, widths, strict=True)]
    builder.copy(out[tuple(inside)], x)
    skipped = int(not node.operator.repeats_edge)
    for axis, (before, after) in enumerate(widths):
        # The earlier axes are padded by now, so the corners are mirrored twice.
        lines = out[(..., *inside[axis + 1 :])]
        for direction, width in ((1, before), (-1, after)):
            side = lines[along(axis, slice(None, None, direction))]
            source = side[along(axis, slice(width + skipped, 2 * width + skipped))]
            builder.copy(side[along(axis, slice(width))], source[along(axis, slice(None, None, -1))])


def guard_indices(builder: Builder, indices: View, extent: int, layer: Layer) -> None:
    """Stop the program, with the reference's own words, unless all indices are within `extent`."""
    flat = builder.reshape(indices, (-1,))
    builder.guard(
        "indexing.in_range",
        layer,
        lambda found: check_indices(found.reshape(indices.shape), extent),
        flat,
        extent=extent,
    )


@lowers(Gather)
def gather(builder: Builder, node: Operation) -> None:
    table_shape, indices_shape = node.operator.folded_shapes(node)
    table, indices = map(builder.view, node.inputs)
    if node.inputs[1].data is None:
        guard_indices(builder, indices, table_shape[2], node.layer)
    table, indices = (builder.reshape(table, table_shape).as_bits(), builder.reshape(indices, indices_shape))
    out = builder.reshape(builder.output(node.output), (*table_shape[:2], indices_shape[1], table_shape[3]))
    with builder.repeat(len(table)) as batch:
        builder.call("indexing.gather", table=table[batch], indices=indices[batch], out=out[batch].as_bits())


@lowers(SetItem)
def set_item(builder: Builder, node: Operation) -> None:
    items, index, item = map(builder.view, node.inputs)
    items = builder.views[node.output] = items if node.operator.in_place else builder.clone(items)
    guard_indices(builder, index, len(items), node.layer)
    table, row = (builder.reshape(items, (len(items), item.size)).as_bits(), builder.reshape(item, (-1,)).as_bits())
    builder.call("indexing.put", table=table, index=builder.reshape(index, (1,)), row=row)


@lowers(OneHot)
def one_hot(builder: Builder, node: Operation) -> None:
    axis, classes = node.operator.classes(node)
    on, off = (builder.reshape(builder.view(operand), ()) for operand in node.inputs[2:])
    chosen = Term("equal", builder.view(node.inputs[0])[along(axis, None)], View.of(classes), dtype=bool)
    compute(builder, (builder.output(node.output), Term("select", chosen, on, off, dtype=on.dtype)))
