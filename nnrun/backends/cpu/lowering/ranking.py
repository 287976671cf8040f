"""Operators that find elements by their order of size."""

from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.graph import Operation
from nnrun.ops.ranking import ArgExtreme, TopK


@lowers(ArgExtreme)
def arg_extreme(builder: Builder, node: Operation) -> None:
    x, axis = builder.view(node.inputs[0]), node.operator.axis(node)
    others = [other for other in range(x.ndim) if other != axis]
    builder.call(
        "ranking.first_extreme",
        "greater" if node.operator.largest else "less",
        x=builder.reshape(x.transpose([*others, axis]), (-1, x.shape[axis])),
        out=builder.reshape(builder.output(node.output), (-1,)),
    )


@lowers(TopK)
def top_k(builder: Builder, node: Operation) -> None:
    views = builder.view(node.inputs[0]), *map(builder.output, node.outputs)
    x, values, indices = (builder.rows(view, view.shape[-1]) for view in views)
    builder.call("ranking.top_k", x=x, values=values, indices=indices)
