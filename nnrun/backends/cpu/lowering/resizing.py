"""Resizing, from tables that say where each row and column comes from."""

import numpy as np

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import indexing, resizing
from nnrun.graph import Dispatch, Operation
from nnrun.ops.resizing import ResizeBilinear, ResizeNearest

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(ResizeBilinear)
def _bilinear(builder: CpuBuilder, node: Operation[ResizeBilinear]) -> None:
    x = builder.with_dense_rows(builder.view(node.inputs[0]))
    out = builder.output(node.output)
    rows, row_weights = map(builder.constant, node.operator.neighbours(node, 1))
    columns, column_weights = map(builder.constant, node.operator.neighbours(node, 2))
    with builder.repeat(x.shape[0]) as image:
        builder.call(
            resizing.bilinear,
            x=x[image],
            rows=rows,
            row_weights=row_weights,
            columns=columns,
            column_weights=column_weights,
            out=out[image],
            half=None if x.dtype.kind == "f" else np.float64(0.5),
        )


@RULES.handles(ResizeNearest)
def _nearest(builder: CpuBuilder, node: Operation[ResizeNearest]) -> None:
    x = builder.view(node.inputs[0]).as_bits()
    batch, height, width, depth = x.shape
    _, new_height, new_width, _ = node.output.shape
    rows, columns = (builder.constant(node.operator.sources(node, axis)) for axis in (1, 2))
    table = builder.reshape(x, (batch * height, width, depth))
    widened = builder.empty((batch * height, new_width, depth), x.dtype)
    builder.call(indexing.gather, table=table, indices=columns, out=widened)
    out = builder.reshape(builder.output(node.output), (batch, new_height, -1)).as_bits()
    builder.call(indexing.gather, table=builder.reshape(widened, (batch, height, -1)), indices=rows, out=out)
