"""FULLY_CONNECTED and BATCH_MATMUL, on the same tiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Operation, correct_dimensions
from nnrun.native.cpu import PANEL
from nnrun.native.formula import compute
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.native.lowering.elementwise import activate
from nnrun.native.lowering.linear import Linear, multiply, pack, round_up
from nnrun.ops.elementwise import CLAMPS, clamp_range
from nnrun.ops.matrix import BatchMatmul, FullyConnected, swap_last_axes


@lowers(FullyConnected)
def fully_connected(builder: Builder, node: Operation) -> None:
    x, weights, bias = node.inputs
    (units, depth), activation = weights.shape, node.operator.activation
    linear = Linear(builder, [weights], [bias], units)
    rows = builder.rows(builder.view(x), depth)
    out = builder.rows(builder.output(node.output), units)
    linear.apply(rows, out, bounds=clamp_range(activation, out.dtype))
    if activation not in CLAMPS:
        compute(builder, (out, activate(activation, out)))


def _pack_batches(xp: Any, tensors: Sequence[Any], adjoint: bool) -> Any:
    """Constant right operands, each matrix packed as a layer's weights are."""
    right = tensors[0] if adjoint else swap_last_axes(tensors[0])
    *batches, columns, depth = right.shape
    packed = xp.empty((*batches, round_up(columns, PANEL) // PANEL, depth * PANEL), right.dtype)
    for index in np.ndindex(*batches):
        packed[index] = pack(xp, [right[index]], columns)
    return packed


@lowers(BatchMatmul)
def batch_matmul(builder: Builder, node: Operation) -> None:
    operator, (left, right) = node.operator, node.inputs
    x = builder.view(left)
    x = builder.with_dense_rows(swap_last_axes(x) if operator.adjoint_left else x)
    out = builder.output(node.output)
    if right.data is not None:
        y = builder.prepared(_pack_batches, [right], operator.adjoint_right)
    else:
        y = builder.view(right) if operator.adjoint_right else swap_last_axes(builder.view(right))
    if builder.context.dim_correction:
        x, y, out = (builder.reshape(view, correct_dimensions(view.shape, 2)) for view in (x, y, out))
    if y.ndim == 2 and x.shape[-1]:  # All batches share one matrix, so their rows form one product.
        x, out = builder.rows(x, x.shape[-1]), builder.rows(out, out.shape[-1])
    batches = out.shape[:-2]
    x, y = (view.broadcast_to(batches + view.shape[-2:]) for view in (x, y))
    with builder.each(batches) as index:
        panels = y[index] if right.data is not None else pack(builder, [y[index]], 0)
        multiply(builder, x[index], panels, out[index])
