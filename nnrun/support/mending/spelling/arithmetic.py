"""Element-wise functions, reductions and products."""

from collections.abc import Sequence

from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Node, Operation, require
from nnrun.ops import matrix, reductions
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.reductions import Reduction
from nnrun.support.mending import formulas
from nnrun.support.mending.spelling.speller import NO_TWIN, Rules, Speller

RULES = Rules()
_REDUCTIONS = {Reduction.MEAN: "MEAN", Reduction.SUM: "SUM", Reduction.PRODUCT: "REDUCE_PROD"}


@RULES.handles(Elementwise)
def _elementwise(speller: Speller, node: Operation[Elementwise]) -> Sequence[Tensor]:
    require(type(node.operator) is Elementwise, NO_TWIN)
    return [formulas.applied(speller.draft, node.operator, speller.inputs(node))]


@RULES.handles(Cast)
def _cast(speller: Speller, node: Node) -> Sequence[Tensor]:
    return [speller.draft.cast(speller.inputs(node)[0], node.output.dtype.name)]


@RULES.handles(reductions.Reduce)
def _reduce(speller: Speller, node: Operation[reductions.Reduce]) -> Sequence[Tensor]:
    reduction = node.operator.reduction
    return speller.emit(_REDUCTIONS.get(reduction, f"REDUCE_{reduction.name}"), node, keep_dims=node.operator.keep_dims)


@RULES.handles(matrix.BatchMatmul)
def _product(speller: Speller, node: Operation[matrix.BatchMatmul]) -> Sequence[Tensor]:
    """With constant weights, FULLY_CONNECTED is what every delegate and quantiser knows."""
    operator = node.operator
    x, weights = speller.inputs(node)
    value = speller.facts.value(node.inputs[1])
    if value is None or value.ndim != 2 or speller.rank(node.inputs[0]) != 2 or operator.adjoint_left:
        return speller.emit("BATCH_MATMUL", node, x, weights, adj_x=operator.adjoint_left, adj_y=operator.adjoint_right)
    by_output = value if operator.adjoint_right else value.T
    return speller.emit("FULLY_CONNECTED", node, x, by_output.astype(x.dtype), None)
