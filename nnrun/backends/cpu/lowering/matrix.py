"""FULLY_CONNECTED and BATCH_MATMUL, on the same tiles."""

import numpy as np

from nnrun.backends.cpu import dots
from nnrun.backends.cpu.formula import compute
from nnrun.backends.cpu.lowering import tiles
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.elementwise import finish_activation
from nnrun.backends.cpu.lowering.linear import IntegerLinear, Layer, dense_layer
from nnrun.graph import ABSENT, Operand, Operation, correct_dimensions
from nnrun.ops.matrix import BatchMatmul, FullyConnected, swap_last_axes


@lowers(FullyConnected)
def fully_connected(builder: Builder, node: Operation) -> None:
    operator, (x, weights, bias) = node.operator, node.inputs
    layer = dense_layer(
        builder, x, weights, bias, node.output, x.size // weights.shape[1], operator.activation, operator.asymmetric
    )
    rows = builder.rows(builder.view(x), weights.shape[1])
    out = builder.rows(builder.output(node.output), weights.shape[0])
    layer(rows, out)
    finish_activation(builder, operator.activation, out)


@lowers(BatchMatmul)
def batch_matmul(builder: Builder, node: Operation) -> None:
    operator, (left, right) = node.operator, node.inputs
    x, y, out = builder.view(left), builder.view(right), builder.output(node.output)
    if not left.size:
        builder.copy(out, out.dtype.type(node.output.zero_point))
        return
    x = builder.with_dense_rows(swap_last_axes(x) if operator.adjoint_left else x)
    y = y if operator.adjoint_right else swap_last_axes(y)
    if builder.context.dim_correction:
        x, y, out = (builder.reshape(view, correct_dimensions(view.shape, 2)) for view in (x, y, out))
    if y.ndim == 2:  # All batches share one matrix, so their rows form one product.
        x, out = builder.rows(x, x.shape[-1]), builder.rows(out, out.shape[-1])
    batches = out.shape[:-2]
    x, y = (view.broadcast_to(batches + view.shape[-2:]) for view in (x, y))
    for share in builder.shares(batches[0] if batches else 1, out.size * x.shape[-1] / 16):
        with builder.each(out[share].shape[:-2]) as index:
            weights = builder.operand_for(y[share][index], right, right.quantization)
            _product(builder, node, weights, x.shape[-2])(x[share][index], out[share][index])


def _product(builder: Builder, node: Operation, weights: Operand, height: int) -> Layer:
    left, out = node.inputs[0], node.output
    if out.dtype != np.int32:
        return dense_layer(builder, left, weights, ABSENT, out, height, "none", asymmetric=True)
    raw = builder.operand_for(builder.view(weights), weights, None)
    if left.dtype == np.int32:
        panels = builder.prepared(tiles.pack, [raw], 1)
        return lambda rows, target: tiles.multiply(builder, dots.PORTABLE, rows, panels, target)
    linear = IntegerLinear(builder, [raw], [], height, left.dtype, 0)
    return lambda rows, target: compute(builder, (target, linear.sums(rows)))
