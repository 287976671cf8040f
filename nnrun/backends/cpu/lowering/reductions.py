"""Reductions and softmax."""

import math
from collections.abc import Iterator

import numpy as np

from nnrun.backends.cpu.formula import compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.integers import Terms
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation
from nnrun.ops.reductions import COMBINERS, IntegerSoftmax, IntegerSum, Reduce, RunningSum, Softmax


def mean_of_rows(builder: Builder, x: View) -> View:
    """A column of the means of a matrix's rows."""
    out = builder.empty((len(x),))
    builder.call("reductions.along_rows", "add", x=x, out=out, start=np.float32(0), divisor=np.float32(x.shape[1]))
    return out[:, None]


def _reduce(builder: Builder, node: Operation, out: View, start: np.generic, divisor: np.generic | None) -> None:
    x, axes = builder.view(node.inputs[0]), node.operator.axes(node)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    # Kept axes behind the last reduced one stay innermost, to be vectorised, if the output can hold the totals.
    inner = [axis for axis in kept if axis > max(axes, default=-1) and start.dtype == out.dtype]
    width = math.prod(x.shape[axis] for axis in inner)
    shape = out.size // width, node.operator.count(node), width
    x = builder.reshape(x.transpose([*kept[: len(kept) - len(inner)], *axes, *inner]), shape)
    out, function = builder.reshape(out, (shape[0], width)), COMBINERS[node.operator.function]
    for share in builder.shares(len(x), x.size / 4):
        rows, totals = (x[share, :, 0], out[share, 0]) if width == 1 else (x[share], out[share])
        kernel = "reductions.along_rows" if width == 1 else "reductions.along_columns"
        builder.call(kernel, function, x=rows, out=totals, start=start, divisor=divisor)


@lowers(Reduce)
def reduce(builder: Builder, node: Operation) -> None:
    operator, out = node.operator, builder.output(node.output)
    if operator.function != "mean":
        _reduce(builder, node, out, operator.identity(out.dtype), None)
    elif out.dtype.kind == "f":
        _reduce(builder, node, out, np.float32(0), np.float32(operator.count(node)))
    else:  # The mean fits the type even where the sum does not.
        _reduce(builder, node, out, np.int64(0), np.int64(operator.count(node)))


@lowers(IntegerSum)
def integer_sum(builder: Builder, node: Operation) -> None:
    totals = builder.empty(node.output.shape, np.int32)
    _reduce(builder, node, totals, np.int32(0), None)
    compute(builder, (builder.output(node.output), node.operator.scaled(node, Terms(builder, totals.shape), totals)))


@lowers(RunningSum)
def running_sum(builder: Builder, node: Operation) -> None:
    operator, views = node.operator, (builder.view(node.inputs[0]), builder.output(node.output))
    x, out = (builder.reshape(view, operator.folded_shape(node))[:, :: operator.step] for view in views)
    if operator.exclusive:
        builder.copy(out[:, 0], out.dtype.type(0))
        x, out = x[:, :-1], out[:, 1:]
    builder.call("reductions.running_sum", x=x, out=out)


def _shares_of_rows(builder: Builder, node: Operation) -> Iterator[tuple[View, View]]:
    width = node.output.shape[-1]
    x, out = builder.rows(builder.view(node.inputs[0]), width), builder.rows(builder.output(node.output), width)
    for share in builder.shares(len(x), x.size):
        yield x[share], out[share]


@lowers(Softmax)
def softmax(builder: Builder, node: Operation) -> None:
    for x, out in _shares_of_rows(builder, node):
        builder.call("reductions.softmax", x=x, out=out, beta=np.float32(node.operator.beta))


@lowers(IntegerSoftmax)
def integer_softmax(builder: Builder, node: Operation) -> None:
    operator = node.operator
    powers = View.of(operator.powers(node))
    step = np.float64(operator.exponent_step(node)) if operator.logarithm else None
    for x, out in _shares_of_rows(builder, node):
        builder.call("quantized.softmax", powers=powers, x=x, out=out, exponent_step=step)
