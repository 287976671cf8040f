"""Operators that find elements by their order of size."""

from nnrun.graph import Operation
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.ops.ranking import ArgExtreme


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
