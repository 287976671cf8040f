"""Reductions and softmax."""

import math

import numpy as np

from nnrun.graph import Operation
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.native.view import View
from nnrun.ops.reductions import COMBINERS, Reduce, Softmax


def mean_of_rows(builder: Builder, x: View) -> View:
    """A column of the means of a matrix's rows."""
    out = builder.empty((len(x),))
    builder.call("reductions.along_rows", "add", x=x, out=out, start=np.float32(0), divisor=np.float32(x.shape[1]))
    return out[:, None]


@lowers(Reduce)
def reduce(builder: Builder, node: Operation) -> None:
    x, axes = builder.view(node.inputs[0]), node.operator.axes(node)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    # Kept axes behind the last reduced one stay innermost, to be vectorised. Integers sum in a wide register.
    inner = [axis for axis in kept if axis > max(axes, default=-1) and x.dtype.kind != "i"]
    width = math.prod(x.shape[axis] for axis in inner)
    shape = node.output.size // width, count, width
    x = builder.reshape(x.transpose([*kept[: len(kept) - len(inner)], *axes, *inner]), shape)
    out = builder.reshape(builder.output(node.output), (shape[0], width))
    function, start = COMBINERS[node.operator.function], node.operator.identity(x.dtype)
    divisor = x.dtype.type(count) if node.operator.function == "mean" else None
    if divisor is not None and x.dtype.kind != "f":
        start = np.int64(0)  # The mean fits the type even where the sum does not.
    if width == 1:
        builder.call("reductions.along_rows", function, x=x[..., 0], out=out[:, 0], start=start, divisor=divisor)
    else:
        builder.call("reductions.along_columns", function, x=x, out=out, start=start, divisor=divisor)


@lowers(Softmax)
def softmax(builder: Builder, node: Operation) -> None:
    width = node.output.shape[-1]
    x, out = (
        builder.rows(builder.view(node.inputs[0]), width),
        builder.rows(builder.output(node.output), width),
    )
    builder.call("reductions.softmax", x=x, out=out, beta=np.float32(node.operator.beta))
