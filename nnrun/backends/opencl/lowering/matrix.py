"""FULLY_CONNECTED and BATCH_MATMUL."""

from nnrun.backends.opencl.builder import OpenClBuilder, Padded
from nnrun.backends.opencl.lowering.linear import Linear, rounded_rows
from nnrun.graph import Dispatch, Operand, Operation, correct_dimensions
from nnrun.ops.matrix import BatchMatmul, EncodedFullyConnected, FullyConnected, swap_last_axes
from nnrun.schedule.view import View

RULES = Dispatch[OpenClBuilder, None]()


@RULES.handles(FullyConnected)
def _fully_connected(builder: OpenClBuilder, node: Operation[FullyConnected]) -> None:
    x, weights, bias = node.inputs[:3]
    units, depth = weights.shape
    rows = builder.view(x)
    if rows.shape[-1:] != (depth,):
        rows = builder.reshape(rows, (-1, depth))
    out = builder.reshape(builder.output(node.output), (*rows.shape[:-1], units))
    if isinstance(node.operator, EncodedFullyConnected):
        weights = _decoded(builder, weights, node.inputs[3])
        rows = rounded_rows(builder, rows) if node.inputs[3] else rows
    sums = Linear(builder, [weights], [bias], node.operator.asymmetric)(rows, out)
    builder.store(out, node.operator.activation(sums))


def _decoded(builder: OpenClBuilder, weights: Operand, block_scales: Operand) -> Operand:
    key = EncodedFullyConnected, weights.quantization
    constants = weights, block_scales
    real = builder.precomputed(key, lambda _: EncodedFullyConnected.real_weights(*constants), constants)
    return builder.operand_for(real, weights, None)


@RULES.handles(BatchMatmul)
def _batch_matmul(builder: OpenClBuilder, node: Operation[BatchMatmul]) -> None:
    left, right = map(builder.view, node.inputs)
    out = builder.output(node.output)
    left = swap_last_axes(left) if node.operator.adjoint_left else left
    right = swap_last_axes(right) if node.operator.adjoint_right else right
    right = builder.reshape(right, correct_dimensions(right.shape, 2))
    batches = out.shape[:-2]
    # Where all batches share one matrix, their rows form one product.
    own_batches = batches if right.ndim > 2 else ()

    def multiply(x: View, weights: View, sums: View) -> None:
        rows = Padded(x.broadcast_to(batches + x.shape[-2:]))
        builder.product(rows, weights.broadcast_to(own_batches + weights.shape[-2:]), sums, len(own_batches))

    builder.store(out, Linear(builder, node.inputs[1:], weights=right).apply(left, left.ndim - 1, out, multiply))
