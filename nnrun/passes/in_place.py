"""Reads a variable where it lies, if nothing needs the old value once it is assigned, and updates a part there."""

from dataclasses import replace

from nnrun.graph import Graph, Node, Operand, applies
from nnrun.ops.control import nested_operations
from nnrun.ops.convolution import Convolution
from nnrun.ops.elementwise import Fused
from nnrun.ops.indexing import UpdateSlice
from nnrun.ops.joins import Join
from nnrun.ops.lists import SetItem
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.variables import AssignVariable, ReadVariable, VariableAccess

_COPYING = Convolution, FullyConnected, Fused  # These never give a view of an input.


def updates(graph: Graph) -> dict[Operand, Node]:
    """The operands whose one use is to have a part replaced, each with the operation that does it."""
    readers = graph.readers()
    return {
        node.inputs[0]: node
        for node in graph.operations
        if isinstance(node.operator, UpdateSlice | SetItem) and readers[node.inputs[0]] == 1 and not node.is_dynamic
    }


def update_in_place(graph: Graph) -> Graph:
    accesses: dict[str, list[Node]] = {}
    for node in nested_operations([graph]):
        if applies(node, VariableAccess):
            if node.inputs[0].data is None:  # It might be any variable.
                return graph
            accesses.setdefault(node.operator.variable(node), []).append(node)
    if not accesses:
        return graph
    updating = updates(graph)
    positions = {node: position for position, node in enumerate(graph.operations)}
    last_uses = _last_uses(graph)
    changed: dict[Node, Node] = {}
    for read, *later in accesses.values():
        assign = later[0] if len(later) == 1 else None
        if not applies(read, ReadVariable) or not applies(assign, AssignVariable) or read.is_dynamic:
            continue
        if read not in positions or assign not in positions:  # It is inside a loop or a branch.
            continue
        update = updating.get(read.output)
        if update and assign.inputs[1] is update.output:
            assert isinstance(update.operator, UpdateSlice | SetItem)
            changed[update] = update.with_operator(replace(update.operator, in_place=True))
        elif last_uses.get(read.output, 0) >= positions[assign]:
            continue
        changed[read] = read.with_operator(replace(read.operator, lends=True))
    return graph.with_operations(changed.get(node, node) for node in graph.operations)


def _last_uses(graph: Graph) -> dict[Operand, int]:
    """The position of the last operation that reads each operand, or anything that may be a view of it."""
    last = dict.fromkeys(graph.outputs, len(graph.operations))
    for position, node in reversed(list(enumerate(graph.operations))):
        copies = isinstance(node.operator, _COPYING) or (applies(node, Join) and len(node.inputs) > 1)
        until = position if copies else max([position, *(last.get(x, 0) for x in node.outputs)])
        last |= {x: max(last.get(x, 0), until) for x in node.inputs}
    return last
