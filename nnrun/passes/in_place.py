"""Updates a variable where it lies, if a call only reads it to replace a part, and assigns the result."""

import collections
from dataclasses import replace

from nnrun.graph import Graph, Node, Operand, applies
from nnrun.ops.control import nested_operations
from nnrun.ops.indexing import UpdateSlice
from nnrun.ops.lists import SetItem
from nnrun.ops.variables import AssignVariable, ReadVariable, VariableAccess


def updates(graph: Graph) -> dict[Operand, Node]:
    """The operands whose one use is to have a part replaced, each with the operation that does it."""
    readers = collections.Counter([*graph.outputs, *(x for node in graph.operations for x in node.inputs)])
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
    updating = updates(graph) if accesses else {}
    changed: dict[Node, Node] = {}
    for read, *later in accesses.values():
        if applies(read, ReadVariable) and len(later) == 1 and (update := updating.get(read.output)):
            (assign,) = later
            if applies(assign, AssignVariable) and assign.inputs[1] is update.output and assign in graph.operations:
                assert isinstance(update.operator, UpdateSlice | SetItem)
                changed[read] = read.with_operator(replace(read.operator, lends=True))
                changed[update] = update.with_operator(replace(update.operator, in_place=True))
    return graph.with_operations(changed.get(node, node) for node in graph.operations)
