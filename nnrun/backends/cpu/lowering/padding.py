"""Padding, for PAD and for the layers that slide a window."""

from collections.abc import Sequence

import numpy as np

from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation, Shape
from nnrun.ops.padding import Pad


def framed(
    builder: Builder, shape: Shape, widths: Sequence[tuple[int, int]], fill: View | np.generic
) -> tuple[View, View]:
    """A padded tensor whose border is filled, and the view of its inside, which is not."""
    whole = inside = builder.empty(
        tuple(extent + sum(width) for extent, width in zip(shape, widths, strict=True)), fill.dtype
    )
    for axis, (extent, (before, _)) in enumerate(zip(shape, widths, strict=True)):
        leading = (slice(None),) * axis
        builder.copy(inside[(*leading, slice(before))], fill)
        builder.copy(inside[(*leading, slice(before + extent, None))], fill)
        inside = inside[(*leading, slice(before, before + extent))]
    return whole, inside


@lowers(Pad)
def pad(builder: Builder, node: Operation) -> None:
    x, _, value = node.inputs
    fill = builder.reshape(builder.view(value), ()) if value else x.dtype.type(node.output.zero_point)
    builder.views[node.output], inside = framed(builder, x.shape, node.operator.widths(node), fill)
    builder.copy(inside, builder.view(x))
