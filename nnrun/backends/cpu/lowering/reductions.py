"""Reductions and softmax."""

import math
from collections.abc import Iterator

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import quantized, reductions
from nnrun.expr import Load
from nnrun.graph import Dispatch, Node, Operation
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.normalisation import IntegerSoftmax, Softmax
from nnrun.ops.quantization import QuantizeInput
from nnrun.ops.reductions import IntegerSum, Reduce, Reduction, RunningSum
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


def _fold(
    builder: CpuBuilder, node: Operation[Reduce], out: View, start: np.generic, divisor: np.generic | None
) -> None:
    x = builder.view(node.inputs[0])
    axes = node.operator.reduced_axes(node)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    # Kept axes behind the last reduced one stay innermost, to be vectorised, if the output can hold the totals.
    inner = [axis for axis in kept if axis > max(axes, default=-1) and start.dtype == out.dtype]
    outer = [axis for axis in kept if axis not in inner]
    width = math.prod(x.shape[axis] for axis in inner)
    height = out.size // width
    x = builder.reshape(x.transpose([*outer, *axes, *inner]), (height, node.operator.count(node), width))
    out = builder.reshape(out, (height, width))
    kernel = reductions.along_columns(node.operator.reduction.combine)
    if width == 1:
        x = x[..., 0]
        out = out[..., 0]
        kernel = reductions.along_rows(node.operator.reduction.combine)
    for share in builder.shares(height, x.size // parallelism.REDUCED_ELEMENTS):
        builder.call(kernel, x=x[share], out=out[share], start=start, divisor=divisor)


@RULES.handles(Reduce)
def _reduce(builder: CpuBuilder, node: Operation[Reduce]) -> None:
    reduction = node.operator.reduction
    out = builder.output(node.output)
    count = node.operator.count(node)
    if reduction is Reduction.MEAN and is_symbolic(count) and out.dtype.kind == "f":
        _fold(builder, node, out, np.float32(0), None)
        builder.compute((out, Load(out) / Load(builder.numbers([count], out.dtype)[0])))
    elif reduction is Reduction.MEAN:
        total = np.float32 if out.dtype.kind == "f" else np.int64  # A mean fits its type even where the sum does not.
        _fold(builder, node, out, total(0), total(count))
    else:
        _fold(builder, node, out, reduction.identity(out.dtype), None)


@RULES.handles(IntegerSum)
def _integer_sum(builder: CpuBuilder, node: Operation[IntegerSum]) -> None:
    totals = builder.empty(node.output.shape, np.int32)
    _fold(builder, node, totals, np.int32(0), None)
    builder.compute((builder.output(node.output), node.operator.scaled(node, Load(totals))))


@RULES.handles(QuantizeInput)
def _quantize_input(builder: CpuBuilder, node: Operation[QuantizeInput]) -> None:
    x = builder.reshape(builder.view(node.inputs[0]), (1, node.output.size))
    stored = builder.reshape(builder.output(node.output), x.shape)
    flags = builder.empty(x.shape, np.int8)
    builder.compute(*zip((stored, flags), node.operator.expressions(node, Load(x)), strict=True))
    builder.check(node.layer, node.operator.condition, flags)
    builder.views[node.outputs[1]] = builder.row_sums(flags, np.int32)[0]


@RULES.handles(RunningSum)
def _running_sum(builder: CpuBuilder, node: Operation[RunningSum]) -> None:
    operator = node.operator
    views = builder.view(node.inputs[0]), builder.output(node.output)
    x, out = (builder.reshape(view, operator.folded_shape(node))[:, :: operator.step] for view in views)
    if operator.exclusive:
        builder.copy(out[:, 0], out.dtype.type(0))
        x = x[:, :-1]
        out = out[:, 1:]
    builder.call(reductions.running_sum, x=x, out=out)


def _shares_of_rows(builder: CpuBuilder, node: Node) -> Iterator[tuple[View, View]]:
    width = node.output.shape[-1]
    x = builder.rows(builder.view(node.inputs[0]), width)
    out = builder.rows(builder.output(node.output), width)
    for share in builder.shares(x.shape[0], x.size // parallelism.SOFTMAX_ELEMENTS):
        yield x[share], out[share]


@RULES.handles(Softmax)
def _softmax(builder: CpuBuilder, node: Operation[Softmax]) -> None:
    for x, out in _shares_of_rows(builder, node):
        builder.call(reductions.softmax, x=x, out=out, beta=np.float32(node.operator.beta))


@RULES.handles(IntegerSoftmax)
def _integer_softmax(builder: CpuBuilder, node: Operation[IntegerSoftmax]) -> None:
    softmax = node.operator
    powers = builder.constant(softmax.powers(node))
    step = np.float64(softmax.exponent_step(node)) if softmax.logarithm else None
    for x, out in _shares_of_rows(builder, node):
        builder.call(quantized.softmax, powers=powers, x=x, out=out, exponent_step=step)
