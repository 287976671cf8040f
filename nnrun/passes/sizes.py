"""Folds arithmetic on symbolic shapes, as constant folding does for numbers."""

import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nnrun.expr import Function, functions
from nnrun.expr.activations import Activation
from nnrun.graph import Array, Node, Operand, applies, constant, integers_operand
from nnrun.graph.symbols import is_symbolic, maximum, minimum
from nnrun.graph.types import INDEX, integer_range
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.indexing import Gather
from nnrun.ops.joins import Join
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.views import Rearrange

MOST_SIZES = 64  # In one operand.
_FUNCTIONS: Mapping[Function, Callable[[int, int], int]] = {
    functions.add: operator.add,
    functions.subtract: operator.sub,
    functions.multiply: operator.mul,
    functions.floor_divide: operator.floordiv,
    functions.floor_modulo: operator.mod,
    functions.minimum: minimum,
    functions.maximum: maximum,
    functions.equal: operator.eq,
    functions.not_equal: operator.ne,
    functions.less: operator.lt,
    functions.less_equal: operator.le,
    functions.greater: operator.gt,
    functions.greater_equal: operator.ge,
}


def fold_sizes(node: Node) -> Sequence[Operand] | None:
    """The outputs of an operation whose shapes are derived, if they follow from shapes and are a few integers."""
    if not node.operator.reads_only_shapes and any(x.known is None for x in node.inputs):
        return None
    for x in node.outputs:
        if x.dtype.name not in (*INDEX, "bool") or x.quantization or is_symbolic(*x.shape) or x.size > MOST_SIZES:
            return None
    if isinstance(node.operator, Rearrange | Gather) and any(x.data is None for x in node.inputs[1:]):
        return None  # NumPy cannot index by a symbol.
    results = _evaluate(node.with_inputs(Operand(x.type, x.known) for x in node.inputs))
    if results is None:
        return None
    outputs = []
    for values, like in zip(map(np.asarray, results), node.outputs, strict=True):
        if like.dtype.kind == "b":
            outputs.append(constant(values, bool))
            continue
        lowest, highest = integer_range(like.dtype)
        if not all(lowest <= value <= highest for value in values.flat):  # It would wrap.
            return None
        outputs.append(integers_operand(values, like.dtype))
    return outputs


def _evaluate(node: Node) -> Sequence[Array] | None:
    """On arrays of objects."""
    if node.operator.reads_only_shapes or isinstance(node.operator, Rearrange | Join | Gather):
        return node.operator.evaluate(node)
    values = [x.value for x in node.inputs]
    if applies(node, Cast):
        return values
    if applies(node, Elementwise) and node.operator.activation is Activation.NONE:
        function = _FUNCTIONS.get(node.operator.function)
        is_defined = not node.operator.conditions(node) or all(values[1].flat)
        return [np.frompyfunc(function, 2, 1)(*values)] if function and is_defined else None
    if applies(node, Reduce) and node.operator.reduction in (Reduction.SUM, Reduction.PRODUCT):
        totals = node.operator.reduction.ufunc.reduce(values[0], node.operator.reduced_axes(node))
        return [np.reshape(totals, node.output.shape)]
    return None
