"""Does at once what an unrolled layer does a step at a time."""

import collections
from collections.abc import Hashable, Sequence

from nnrun.graph import Graph, Node, Operand, Operation, applies, constant, integers_operand
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.effects import Effect
from nnrun.ops.joins import Concatenate
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.views import Reshape, Slice
from nnrun.passes.repeats import identity_of
from nnrun.passes.rewriter import Rewriter

_LEAST_STEPS = 4
_MOST_ROWS_IN_STEP = 16  # More keep a core busy by themselves.


def with_steps_batched(rewriter: Rewriter, graph: Graph) -> Graph:
    """Dense layers with the same weights become one, as far as none of them waits for another."""
    layers: dict[Hashable, list[Node]] = collections.defaultdict(list)
    for node in graph.operations:
        if applies(node, FullyConnected) and _is_step(node):
            x, *parameters = node.inputs
            layers[node.operator, x.type, node.output.type, *map(identity_of, parameters)].append(node)
    operations: Sequence[Node] = graph.operations
    for steps in layers.values():
        if len(steps) >= _LEAST_STEPS:
            operations = _batched(rewriter, operations, set(steps))
    return graph.with_operations(operations)


def _is_step(node: Node) -> bool:
    x, weights, *others = node.inputs
    if node.is_dynamic or is_symbolic(*x.shape) or any(y.data is None for y in (weights, *others)):
        return False
    return 0 < node.output.size <= _MOST_ROWS_IN_STEP * weights.shape[0]


def _batched(rewriter: Rewriter, operations: Sequence[Node], steps: set[Node]) -> Sequence[Node]:
    """All that waits for none of the steps goes before the one product. Effects keep their order."""
    before: list[Node] = []
    free: list[Node] = []
    after: list[Node] = []
    waiting: set[Operand] = set()
    has_late_effect = False
    for node in operations:
        is_effect = isinstance(node.operator, Effect)
        waits = not waiting.isdisjoint(node.inputs) or (is_effect and has_late_effect)
        if waits:
            after.append(node)
            waiting.update(node.outputs)
            has_late_effect |= is_effect
        elif node in steps:
            free.append(node)
            waiting.update(node.outputs)
        else:
            before.append(node)
    if len(free) < _LEAST_STEPS:
        return operations
    first = free[0]
    units, depth = first.inputs[1].shape
    rows = first.output.size // units
    rewriter.operations = before
    inputs = [rewriter.reshape(node.layer, node.inputs[0], (rows, depth)) for node in free]
    joined = rewriter.derive(first.layer, Concatenate(0), *inputs)
    (products,) = rewriter.add(first.with_inputs([joined, *first.inputs[1:]]))
    for step, node in enumerate(free):
        own = rewriter.derive(node.layer, Slice(), products, constant([step * rows, 0]), constant([rows, units]))
        rewriter.append(Operation(Reshape(), (own, integers_operand(node.output.shape)), node.outputs, node.layer))
    return [*rewriter.operations, *after]
