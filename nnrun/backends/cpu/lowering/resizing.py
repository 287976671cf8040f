"""Bilinear resizing, from tables that say where each row and column comes from."""

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import resizing
from nnrun.graph import Dispatch, Operation
from nnrun.ops.resizing import ResizeBilinear

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(ResizeBilinear)
def _bilinear(builder: CpuBuilder, node: Operation[ResizeBilinear]) -> None:
    x = builder.with_dense_rows(builder.view(node.inputs[0]))
    out = builder.output(node.output)
    rows, row_weights = map(builder.constant, node.operator.neighbours(node, 1))
    columns, column_weights = map(builder.constant, node.operator.neighbours(node, 2))
    cycles = out.size // parallelism.INTERPOLATED_ELEMENTS
    for share in builder.shares(out.shape[1], cycles):
        with builder.repeat(x.shape[0]) as image:
            builder.call(
                resizing.bilinear,
                x=x[image],
                rows=rows[share],
                row_weights=row_weights[share],
                columns=columns,
                column_weights=column_weights,
                out=out[image, share],
                half=None if x.dtype.kind == "f" else np.float64(0.5),
            )
