"""FULLY_CONNECTED and BATCH_MATMUL, on the same tiles."""

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.lowering.arithmetics import linear_for
from nnrun.backends.cpu.lowering.integer_linear import BlockwiseLinear, IntegerLinear
from nnrun.backends.cpu.lowering.linear import DecodingLinear, Epilogue, Linear
from nnrun.backends.cpu.weights import Panels
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Dispatch, Node, Operand, Operation, correct_dimensions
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
    x = builder.with_dense_rows(swap_last_axes(x) if node.operator.adjoint_left else x)
    y = y if node.operator.adjoint_right else swap_last_axes(y)
    if builder.context.dim_correction:
        x, y, out = (builder.reshape(view, correct_dimensions(view.shape, 2)) for view in (x, y, out))
    if y.ndim == 2:  # All batches share one matrix, so their rows form one product.
        x, out = (builder.rows(view, view.shape[-1]) for view in (x, out))
    batches = out.shape[:-2]
    x, y = (view.broadcast_to(batches + view.shape[-2:]) for view in (x, y))
    quantization = None if out.dtype == np.int32 else right.quantization  # A raw product ignores zero points.
    cycles = out.size * x.shape[-1] // parallelism.FLOAT_MULTIPLY_ADDS
    for share in builder.shares(batches[0], cycles) if batches else [WHOLE]:
        with builder.each(out[share].shape[:-2]) as index:
            weights = builder.operand_for(y[share][index], right, quantization)
            _product(builder, node, x[share][index], weights, out[share][index])


def _product(builder: CpuBuilder, node: Node, rows: View, weights: Operand, out: View) -> None:
    left = node.inputs[0]
    if left.dtype == np.int32:
        tiles.multiply(builder, dots.PORTABLE, tiles.Rows(rows), builder.prepared(Panels(), [weights]), out)
    elif out.dtype == np.int32:
        IntegerLinear(builder, [weights], [], rows.shape[0], left.dtype, 0).apply(rows, out)
    else:
        epilogue = Epilogue.of(left, weights, node.output, Activation.NONE)
        linear_for(builder, left, weights, ABSENT, rows.shape[0]).apply(rows, out, epilogue)
