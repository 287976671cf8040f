"""FULLY_CONNECTED and BATCH_MATMUL, on the same tiles."""

import functools
from collections.abc import Callable

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.lowering.arithmetics import linear_for
from nnrun.backends.cpu.lowering.integer_linear import BlockwiseLinear, IntegerLinear
from nnrun.backends.cpu.lowering.linear import DecodingLinear, Epilogue, Linear
from nnrun.backends.cpu.weights import Panels
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Dispatch, Node, Operand, Operation, correct_dimensions
from nnrun.graph.symbols import alike, estimate
from nnrun.ops.matrix import BatchMatmul, EncodedFullyConnected, FullyConnected, swap_last_axes
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(FullyConnected)
def _fully_connected(builder: CpuBuilder, node: Operation[FullyConnected]) -> None:
    x, weights = node.inputs[:2]
    units, depth = weights.shape
    linear, epilogue = dense_layer(builder, node)
    rows = builder.rows(builder.view(x), depth)
    linear.apply(rows, builder.rows(builder.output(node.output), units), epilogue, source=x)


def dense_layer(builder: CpuBuilder, node: Operation[FullyConnected]) -> tuple[Linear, Epilogue]:
    x, weights, bias = node.inputs[:3]
    rows = x.size // weights.shape[1]
    epilogue = Epilogue.of(x, weights, node.output, node.operator.activation)
    if not isinstance(node.operator, EncodedFullyConnected):
        return linear_for(builder, x, weights, bias, rows, node.operator.asymmetric), epilogue
    if scales := node.inputs[3]:
        return BlockwiseLinear(builder, weights, bias, scales, rows), epilogue
    return DecodingLinear(builder, weights, bias, rows), epilogue


@RULES.handles(BatchMatmul)
def _batch_matmul(builder: CpuBuilder, node: Operation[BatchMatmul]) -> None:
    left, right = node.inputs
    x, y = map(builder.view, node.inputs)
    out = builder.output(node.output)
    if not left.size:
        builder.copy(out, out.dtype.type(node.output.zero_point))
        return
    x, y, out = _as_stacks(builder, node.operator, x, y, out)
    batches = out.shape[:-2]
    quantization = None if out.dtype == np.int32 else right.quantization  # A raw product ignores zero points.
    cycles = out.size * x.shape[-1] // parallelism.FLOAT_MULTIPLY_ADDS
    # Batches that share a matrix go innermost, so that it is packed once for them.
    shared = [axis for axis in range(len(batches)) if alike(y.strides[axis], 0)]
    own = [axis for axis in range(len(batches)) if axis not in shared]
    x, y, out = (view.transpose([*own, *shared, -2, -1])[None] for view in (x, y, out))
    outer_rank = 1 + len(own)  # With the new axis, there is an outer one even if all batches share a matrix.
    axis = max(range(outer_rank), key=lambda axis: estimate(out.shape[axis]))
    x, y, out = (view.swapaxes(0, axis) for view in (x, y, out))
    has_many_matrices = not all(alike(extent, 1) for extent in out.shape[:outer_rank])
    for share in builder.shares(out.shape[0], cycles):
        with builder.each(out[share].shape[:outer_rank]) as outer:
            matrix = y[share][outer][(0,) * len(shared)]
            # A share of just one matrix would be a constant, whose kernel sums in another order.
            weights = builder.operand_for(matrix, right, quantization, varies=has_many_matrices)
            multiply = _product(builder, node, weights, x.shape[-2])
            with builder.each(out.shape[outer_rank:-2]) as inner:
                multiply(x[share][outer][inner], out[share][outer][inner])


def _as_stacks(builder: CpuBuilder, operator: BatchMatmul, x: View, y: View, out: View) -> tuple[View, View, View]:
    """[batches..., rows, depth], [batches..., columns, depth] and [batches..., rows, columns]"""
    x = builder.with_dense_rows(swap_last_axes(x) if operator.adjoint_left else x)
    y = y if operator.adjoint_right else swap_last_axes(y)
    if builder.context.dim_correction:
        x, y, out = (builder.reshape(view, correct_dimensions(view.shape, 2)) for view in (x, y, out))
    if y.ndim == 2:  # All batches share one matrix, so their rows form one product.
        x, out = (builder.rows(view, view.shape[-1]) for view in (x, out))
    x, y = (view.broadcast_to(out.shape[:-2] + view.shape[-2:]) for view in (x, y))
    return x, y, out


def _product(builder: CpuBuilder, node: Node, weights: Operand, rows: int) -> Callable[[View, View], None]:
    left = node.inputs[0]
    if left.dtype == np.int32:
        dot = dots.for_any_integers(builder.target)
        panels = builder.prepared(Panels(width=dot.panel), [weights])
        return lambda x, out: tiles.multiply(builder, dot, tiles.Rows(x), panels, out)
    if node.output.dtype == np.int32:
        return IntegerLinear(builder, [weights], [], rows, left.dtype, 0).apply
    epilogue = Epilogue.of(left, weights, node.output, Activation.NONE)
    return functools.partial(linear_for(builder, left, weights, ABSENT, rows).apply, epilogue=epilogue)
