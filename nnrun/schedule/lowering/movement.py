"""Operators that move data: views where possible, else copies."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Dispatch, Operation, Shape
from nnrun.graph.symbols import alike
from nnrun.ops.arranging import along
from nnrun.ops.checks import integers
from nnrun.ops.diagonals import SetDiagonal
from nnrun.ops.framing import Frames
from nnrun.ops.joins import Join, Pack
from nnrun.ops.padding import MirrorPad, Pad
from nnrun.ops.shapes import Range
from nnrun.ops.views import Bitcast, Rearrange
from nnrun.ops.windows import Pair
from nnrun.schedule.builder import Builder
from nnrun.schedule.view import Span, View, dense_strides

RULES = Dispatch[Builder, None]()


@RULES.handles(Rearrange)
def _rearrange(builder: Builder, node: Operation[Rearrange]) -> None:
    views = node.operator.arrange(node, builder.view(node.inputs[0]), builder)
    builder.views.update(zip(node.outputs, views, strict=True))


@RULES.handles(Bitcast)
def _bitcast(builder: Builder, node: Operation[Bitcast]) -> None:
    x = builder.view(node.inputs[0])
    out = node.output
    if x.itemsize == out.dtype.itemsize:
        builder.views[out] = x.view(out.dtype)
    else:  # Only a whole buffer is sure to be dense and aligned.
        builder.views[out] = View(builder.clone(x).buffer, out.dtype, out.shape, dense_strides(out.shape))


@RULES.handles(Frames)
def _frames(builder: Builder, node: Operation[Frames]) -> None:
    x = builder.view(node.inputs[0])
    *outer, stride = x.strides
    builder.views[node.output] = x.restrided(node.output.shape, (*outer, node.operator.step * stride, stride))


@RULES.handles(Range)
def _range(builder: Builder, node: Operation[Range]) -> None:
    """One that is neither folded nor dynamic counts up to a symbolic size."""
    start, _, step = (integers(operand)[0] for operand in node.inputs)
    builder.views[node.output] = builder.grid(node.output.shape, (step,), start, node.output.dtype)


@RULES.handles(SetDiagonal)
def _set_diagonal(builder: Builder, node: Operation[SetDiagonal]) -> None:
    diagonal, matrices = node.inputs
    out = builder.output(node.output)
    builder.copy(out, builder.view(matrices) if matrices else out.dtype.type(node.output.zero_point))
    builder.copy(out.restrided(diagonal.shape, (*out.strides[:-2], sum(out.strides[-2:]))), builder.view(diagonal))


@RULES.handles(Join)
def _join(builder: Builder, node: Operation[Join]) -> None:
    axis = node.operator.axis % node.output.rank
    parts = [builder.view(operand) for operand in node.inputs]
    if isinstance(node.operator, Pack):
        parts = [part[along(axis, None)] for part in parts]
    if len(parts) == 1:
        builder.views[node.output] = parts[0]
        return
    out = builder.output(node.output)
    start = 0
    for part in parts:
        builder.copy(out[along(axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]


def framed(builder: Builder, shape: Shape, widths: Sequence[Pair], fill: View | np.generic) -> tuple[View, View]:
    """A padded tensor whose border is filled, and the view of its inside, which is not."""
    padded_shape = tuple(extent + sum(width) for extent, width in zip(shape, widths, strict=True))
    whole = inside = builder.empty(padded_shape, fill.dtype)
    for axis, (extent, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        if before or after:
            builder.copy(inside[along(axis, slice(before))], fill)
            builder.copy(inside[along(axis, slice(before + extent, None))], fill)
        # Symbolic widths may be 0 only at the sizes at hand. The inside has exactly `shape` all the same.
        inside = inside[(*[slice(None)] * axis, Span(before, extent))]
    return whole, inside


@RULES.handles(Pad)
def _pad(builder: Builder, node: Operation[Pad]) -> None:
    x, _, value = node.inputs
    if all(alike(pair, (0, 0)) for pair in map(tuple, node.operator.widths(node))):
        builder.views[node.output] = builder.view(x)
        return
    fill = builder.reshape(builder.view(value), ()) if value else x.dtype.type(node.output.zero_point)
    builder.views[node.output], inside = framed(builder, x.shape, node.operator.widths(node), fill)
    builder.copy(inside, builder.view(x))


@RULES.handles(MirrorPad)
def _mirror_pad(builder: Builder, node: Operation[MirrorPad]) -> None:
    x = builder.view(node.inputs[0])
    out = builder.output(node.output)
    widths = node.operator.widths(node)
    inside = [slice(before, before + extent) for extent, (before, _) in zip(x.shape, widths, strict=True)]
    builder.copy(out[tuple(inside)], x)
    skipped = 0 if node.operator.repeats_edge else 1
    for axis, (before, after) in enumerate(widths):
        # The earlier axes are padded by now, so the corners are mirrored twice.
        lines = out[(..., *inside[axis + 1 :])]
        for direction, width in ((1, before), (-1, after)):
            side = lines[along(axis, slice(None, None, direction))]
            source = side[along(axis, slice(width + skipped, 2 * width + skipped))]
            builder.copy(side[along(axis, slice(width))], source[along(axis, slice(None, None, -1))])
