"""Does once what a graph does twice, and at once what an unrolled layer does a step at a time."""

import collections
from collections.abc import Hashable, Sequence

from nnrun.graph import Graph, Node, Operand, Operation, applies, constant, integers_operand
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.base import Pointwise
from nnrun.ops.effects import Effect
from nnrun.ops.elementwise import Fused
from nnrun.ops.joins import Concatenate
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.views import Rearrange, Reshape, Slice
from nnrun.passes.rewriter import Rewriter

_LARGEST_COMPARED = 64  # Elements of a constant. Larger ones are equal only if they are the same.
_LEAST_STEPS = 4
_MOST_ROWS_IN_STEP = 16  # More keep a core busy by themselves.


def _identity(x: Operand) -> Hashable:
    if x.data is None or not x.is_tensor or x.size > _LARGEST_COMPARED:
        return x
    return x.type, x.value.tobytes()


def without_repeats(graph: Graph) -> Graph:
    """Converters spell out a mask or a table of angles again in every layer."""
    earlier: dict[Hashable, Operand] = {}
    same: dict[Operand, Operand] = {}
    # The graphs inside a loop or a branch name their outer operands themselves, as the members of a fused chain do.
    pinned = {*graph.outputs, *(x for node in graph.operations if not _is_plain(node) for x in node.inputs)}
    operations = []
    for node in graph.operations:
        if not same.keys().isdisjoint(node.inputs):
            node = node.with_inputs([same.get(x, x) for x in node.inputs])
        is_cheap = isinstance(node.operator, Pointwise | Rearrange | Concatenate) and len(node.outputs) == 1
        if is_cheap and not node.is_dynamic and not is_symbolic(*node.output.shape):
            key = node.operator, node.output.type, *map(_identity, node.inputs)
            if earlier.setdefault(key, node.output) is not node.output and node.output not in pinned:
                same[node.output] = earlier[key]
                continue
        operations.append(node)
    return graph.with_operations(operations)


def _is_plain(node: Node) -> bool:
    return not isinstance(node.operator, Effect | Fused)


def with_steps_batched(rewriter: Rewriter, graph: Graph) -> Graph:
    """Dense layers with the same weights become one, as far as none of them waits for another."""
    layers: dict[Hashable, list[Node]] = collections.defaultdict(list)
    for node in graph.operations:
        if applies(node, FullyConnected) and _is_step(node):
            x, *parameters = node.inputs
            layers[node.operator, x.type, node.output.type, *map(_identity, parameters)].append(node)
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
        has_late_effect |= waits and is_effect
        (after if waits else free if node in steps else before).append(node)
        if waits or node in steps:
            waiting.update(node.outputs)
    if len(free) < _LEAST_STEPS:
        return operations
    first = free[0]
    units, depth = first.inputs[1].shape
    rows = first.output.size // units
    rewriter.operations = before
    inputs = [rewriter.reshape(node.layer, node.inputs[0], (rows, depth)) for node in free]
    (products,) = rewriter.add(
        first.with_inputs([rewriter.derive(first.layer, Concatenate(0), *inputs), *first.inputs[1:]])
    )
    for step, node in enumerate(free):
        own = rewriter.derive(node.layer, Slice(), products, constant([step * rows, 0]), constant([rows, units]))
        rewriter.append(Operation(Reshape(), (own, integers_operand(node.output.shape)), node.outputs, node.layer))
    return [*rewriter.operations, *after]
