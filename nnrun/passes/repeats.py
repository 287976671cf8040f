"""Does once what a graph does twice."""

from collections.abc import Hashable

from nnrun.graph import Graph, Node, Operand
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.base import Pointwise
from nnrun.ops.effects import Effect
from nnrun.ops.elementwise import Fused
from nnrun.ops.joins import Concatenate
from nnrun.ops.views import Rearrange
from nnrun.passes.queries import operands_read

_LARGEST_COMPARED = 64  # Elements of a constant. Larger ones are equal only if they are the same.


def identity_of(x: Operand) -> Hashable:
    """Operands with equal identities have the same value."""
    if x.data is None or not x.is_tensor or x.size > _LARGEST_COMPARED:
        return x
    return x.type, x.value.tobytes()


def without_repeats(graph: Graph) -> Graph:
    """Converters spell out a mask or a table of angles again in every layer."""
    earlier: dict[Hashable, Operand] = {}
    same: dict[Operand, Operand] = {}
    # The graphs inside a loop or a branch name their outer operands themselves, as the members of a fused chain do.
    pinned = {*graph.outputs, *operands_read(filter(_pins_inputs, graph.operations))}
    operations = []
    for node in graph.operations:
        if not same.keys().isdisjoint(node.inputs):
            node = node.with_inputs([same.get(x, x) for x in node.inputs])
        is_cheap = isinstance(node.operator, Pointwise | Rearrange | Concatenate) and len(node.outputs) == 1
        if is_cheap and not node.is_dynamic and not is_symbolic(*node.output.shape):
            key = node.operator, node.output.type, *map(identity_of, node.inputs)
            if earlier.setdefault(key, node.output) is not node.output and node.output not in pinned:
                same[node.output] = earlier[key]
                continue
        operations.append(node)
    return graph.with_operations(operations)


def _pins_inputs(node: Node) -> bool:
    return isinstance(node.operator, Effect | Fused)
