"""Operators that find elements by their order of size."""

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import ranking
from nnrun.expr import functions
from nnrun.graph import Dispatch, Operation
from nnrun.ops.ranking import ArgExtreme, TopK

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(ArgExtreme)
def _arg_extreme(builder: CpuBuilder, node: Operation[ArgExtreme]) -> None:
    x = builder.view(node.inputs[0])
    axis = node.operator.axis(node)
    others = [other for other in range(x.ndim) if other != axis]
    rows = builder.reshape(x.transpose([*others, axis]), (-1, x.shape[axis]))
    kernel = ranking.first_extreme(functions.greater if node.operator.largest else functions.less)
    if x.dtype.kind in "iu" and rows.has_dense_rows:
        kernel = ranking.first_extreme_integer(functions.maximum if node.operator.largest else functions.minimum)
    builder.call(kernel, x=rows, out=builder.reshape(builder.output(node.output), (-1,)))


@RULES.handles(TopK)
def _top_k(builder: CpuBuilder, node: Operation[TopK]) -> None:
    views = builder.view(node.inputs[0]), *map(builder.output, node.outputs)
    x, values, indices = (builder.rows(view, view.shape[-1]) for view in views)
    builder.call(ranking.top_k, x=x, values=values, indices=indices)
