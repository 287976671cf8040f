"""Removes what no output needs, and fuses chains of element-wise operations."""

from collections.abc import Sequence

from nnrun.graph import Graph, Operand, Operation, Shape
from nnrun.ops.base import Operator, Pointwise

LONGEST_CHAIN = 16  # Longer ones run out of registers.


class Chain(Operator):
    """Element-wise operations of one shape, to be run in one pass over memory."""

    def __init__(self, members: Sequence[Operation]) -> None:
        self.members = members


def tidy(graph: Graph) -> Graph:
    return fuse_chains(prune(graph))


def prune(graph: Graph) -> Graph:
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.operations):
        if node.operator.has_effects or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return Graph(graph.inputs, graph.outputs, tuple(reversed(kept)))


def fuse_chains(graph: Graph) -> Graph:
    """Hold element-wise operations back, a chain for each shape, until something else reads one."""
    ordered: list[Operation | list[Operation]] = []
    chains: dict[Shape, list[Operation]] = {}
    held: dict[Operand, Shape] = {}

    def release(shape: Shape) -> None:
        ordered.append(members := chains.pop(shape))
        for member in members:
            del held[member.output]

    for node in graph.operations:
        fuses = isinstance(node.operator, Pointwise) and not node.output.dynamic and node.operator.fuses(node)
        shape = node.output.shape if fuses else None
        for operand in node.inputs:
            if held.get(operand, shape) != shape:
                release(held[operand])
        if shape is None:
            ordered.append(node)
            continue
        chains.setdefault(shape, []).append(node)
        held[node.output] = shape
        if len(chains[shape]) == LONGEST_CHAIN:
            release(shape)
    ordered += chains.values()

    needed, fused = set(graph.outputs), []
    for item in reversed(ordered):
        node = item if isinstance(item, Operation) else _chain(item, needed)
        needed.update(node.inputs)
        fused.append(node)
    return Graph(graph.inputs, graph.outputs, tuple(reversed(fused)))


def _chain(members: list[Operation], needed: set[Operand]) -> Operation:
    made = [member.output for member in members]
    inputs = dict.fromkeys(operand for member in members for operand in member.inputs if operand not in made)
    return Operation(Chain(members), tuple(inputs), tuple(filter(needed.__contains__, made)), members[0].layer)
