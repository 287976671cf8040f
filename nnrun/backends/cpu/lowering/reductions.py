"""Reductions, softmax and local response normalisation."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import quantized, reductions
from nnrun.expr import Function, Load, functions
from nnrun.graph import Dispatch, Node, Operation, Shape
from nnrun.graph.symbols import alike, is_symbolic
from nnrun.ops.normalisation import IntegerSoftmax, LocalResponse, Softmax
from nnrun.ops.quantization import QuantizeInput
from nnrun.ops.reductions import IntegerSum, Reduce, Reduction, RunningSum
from nnrun.schedule.lowering.movement import framed
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


def _fold(
    builder: CpuBuilder,
    combine: Function,
    x: View,
    reduced: Sequence[int],
    out: View,
    start: np.generic,
    divisor: np.generic | None = None,
) -> None:
    """The input is read in the order in which it lies."""
    out = builder.reshape(out, [1 if axis in reduced else extent for axis, extent in enumerate(x.shape)])
    order = x.memory_order
    x = x.transpose(order)
    out = out.transpose(order)
    is_reduced = [axis in reduced for axis in order]
    first, *others = _runs(x.shape, is_reduced) or [[]]
    if others and x.size:  # The kernels take one run of axes.
        partial = builder.empty(tuple(1 if axis in first else n for axis, n in enumerate(x.shape)), start.dtype)
        _fold_axes(builder, combine, x, first, partial, start, None)
        x = partial
    _fold_axes(builder, combine, x, list(itertools.compress(range(x.ndim), is_reduced)), out, start, divisor)


def _runs(shape: Shape, is_reduced: Sequence[bool]) -> list[list[int]]:
    """Of neighbouring reduced axes."""
    long_axes = [axis for axis, extent in enumerate(shape) if not alike(extent, 1)]
    return [list(run) for reduces, run in itertools.groupby(long_axes, is_reduced.__getitem__) if reduces]


def _fold_axes(
    builder: CpuBuilder,
    combine: Function,
    x: View,
    axes: Sequence[int],
    out: View,
    start: np.generic,
    divisor: np.generic | None,
) -> None:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    last = max((axis for axis in axes if not alike(x.shape[axis], 1)), default=-1)
    # Kept axes behind the last reduced one stay innermost, to be vectorised, if the output can hold the totals.
    inner = [axis for axis in kept if axis > last and start.dtype == out.dtype]
    outer = [axis for axis in kept if axis not in inner]
    height, count, width = (math.prod(x.shape[axis] for axis in group) for group in (outer, axes, inner))
    x = builder.reshape(x.transpose([*outer, *axes, *inner]), (height, count, width))
    dense = out if out.is_dense else builder.empty(out.shape, out.dtype)
    totals = builder.reshape(dense, (height, width))
    kernel = reductions.along_columns(combine)
    if width == 1:
        # Floats are summed in an order that depends on their stride, and in a chain of layers they are always dense.
        x = builder.with_dense_rows(x[..., 0]) if x.dtype.kind == "f" else x[..., 0]
        totals = totals[..., 0]
        is_extreme = combine in (functions.minimum, functions.maximum) and x.dtype.kind == "f"
        kernel = (reductions.extreme_of_rows if is_extreme else reductions.along_rows)(combine)
    for share in builder.shares(height, x.size // parallelism.REDUCED_ELEMENTS):
        builder.call(kernel, x=x[share], out=totals[share], start=start, divisor=divisor)
    if dense is not out:
        builder.copy(out, dense)


@RULES.handles(Reduce)
def _reduce(builder: CpuBuilder, node: Operation[Reduce]) -> None:
    x = builder.view(node.inputs[0])
    reduce_into(builder, node, x, node.operator.reduced_axes(node), builder.output(node.output))


def reduce_into(builder: CpuBuilder, node: Operation[Reduce], x: View, axes: Sequence[int], out: View) -> None:
    reduction = node.operator.reduction
    fold = functools.partial(_fold, builder, reduction.combine, x, axes)
    count = node.operator.count(node)
    if isinstance(node.operator, IntegerSum):
        totals = builder.empty(out.shape, np.int32)
        fold(totals, np.int32(0))
        builder.compute((out, node.operator.scaled(node, Load(totals))))
    elif reduction is Reduction.MEAN and is_symbolic(count) and out.dtype.kind == "f":
        fold(out, np.float32(0))
        builder.compute((out, Load(out) / Load(builder.numbers([count], out.dtype)[0])))
    elif reduction is Reduction.MEAN:
        total = np.float32 if out.dtype.kind == "f" else np.int64  # A mean fits its type even where the sum does not.
        fold(out, total(0), total(count))
    else:
        fold(out, reduction.identity(out.dtype))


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
    if builder.target.compact and node.inputs[0].dtype.itemsize > 1:
        high_powers, powers = map(builder.constant, softmax.powers_by_byte(node))
    else:
        high_powers = None
        powers = builder.constant(softmax.powers(node))
    step = np.float64(softmax.exponent_step(node)) if softmax.logarithm else None
    for x, out in _shares_of_rows(builder, node):
        picked = builder.empty(x.shape[1:], powers.dtype)
        builder.call(
            quantized.softmax, powers=powers, high_powers=high_powers, x=x, picked=picked, out=out, exponent_step=step
        )


@RULES.handles(LocalResponse)
def _local_response(builder: CpuBuilder, node: Operation[LocalResponse]) -> None:
    response = node.operator
    x = builder.rows(builder.view(node.inputs[0]), node.output.shape[-1])
    rows, channels = x.shape
    radius = min(response.radius, channels - 1)
    squares, inside = framed(builder, x.shape, ((0, 0), (radius, radius)), np.float32(0))
    builder.compute((inside, functions.square(Load(x))))
    windows = squares.restrided((rows, 2 * radius + 1, channels), (squares.strides[0], 1, 1))
    energy = builder.empty(x.shape)
    builder.call(reductions.along_columns(functions.add), x=windows, out=energy, start=np.float32(0), divisor=None)
    base = Load(energy) * np.float32(response.alpha) + np.float32(response.bias)
    out = builder.rows(builder.output(node.output), channels)
    builder.compute((out, Load(x) * functions.power(base, np.float32(-response.beta))))
