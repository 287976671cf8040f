"""Resizing, from tables that say where each row and column comes from."""

import numpy as np

from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation
from nnrun.ops.resizing import ResizeBilinear, ResizeNearest


@lowers(ResizeBilinear)
def bilinear(builder: Builder, node: Operation) -> None:
    x, out = builder.with_dense_rows(builder.view(node.inputs[0])), builder.output(node.output)
    (rows, row_weights), (columns, column_weights) = (
        map(View.of, node.operator.neighbours(node, axis)) for axis in (1, 2)
    )
    with builder.repeat(len(x)) as image:
        builder.call(
            "resizing.bilinear",
            x=x[image],
            rows=rows,
            row_weights=row_weights,
            columns=columns,
            column_weights=column_weights,
            out=out[image],
            half=None if x.dtype.kind == "f" else np.float64(0.5),
        )


@lowers(ResizeNearest)
def nearest(builder: Builder, node: Operation) -> None:
    x = builder.view(node.inputs[0]).as_bits()
    (batch, height, width, depth), (_, new_height, new_width, _) = x.shape, node.output.shape
    rows, columns = (View.of(node.operator.sources(node, axis)) for axis in (1, 2))
    table = builder.reshape(x, (batch * height, width, depth))
    widened = builder.empty((batch * height, new_width, depth), x.dtype)
    builder.call("indexing.gather", table=table, indices=columns, out=widened)
    out = builder.reshape(builder.output(node.output), (batch, new_height, -1)).as_bits()
    builder.call("indexing.gather", table=builder.reshape(widened, (batch, height, -1)), indices=rows, out=out)
