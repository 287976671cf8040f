"""Turns a graph for one sample into one for several, each from fresh state."""

from collections.abc import Mapping

import numpy as np

from nnrun.graph import Graph, Operand, Operation, Variable, constant
from nnrun.ops import lists
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.state import AssignVariable, ReadVariable, VariableAccess, fresh_value
from nnrun.ops.views import BroadcastTo
from nnrun.passes.blocks import Scan, block
from nnrun.passes.hoisting import hoist
from nnrun.passes.rewriter import Rewriter
from nnrun.passes.tidy import fuse_chains, prune


def for_samples(rewriter: Rewriter, graph: Graph, variables: Mapping[str, Variable], count: int) -> Graph | None:
    """Inputs and outputs gain a leading axis of `count`. None if the graph has no such form.

    The samples are a loop that carries no state, so hoisting runs most layers on all of them at once.
    """
    stateless = _without_state(graph, variables)
    if stateless is None or not graph.operations or any(output.dynamic for output in graph.outputs):
        return None
    rewriter.operations, layer = [], graph.operations[0].layer
    inputs = {row: row.with_shape((count, *row.shape)) for row in graph.inputs}
    number = Operand(np.dtype(np.int32), ())
    body, sequences = hoist(rewriter, Graph((), graph.outputs, prune(stateless).operations), inputs, count)
    sequences[number] = constant(np.arange(count))

    pending = [output for output in dict.fromkeys(graph.outputs) if output not in sequences]
    before, after, final = ([x.with_shape((count, *x.shape)) for x in pending] for _ in range(3))
    writes = [
        Operation(lists.SetItem(in_place=True), (collected, number, row), (updated,), layer)
        for collected, row, updated in zip(before, pending, after, strict=True)
    ]
    if pending:
        body = fuse_chains(Graph((*before, *sequences), tuple(after), (*body.operations, *writes)))
        initial = [lists.zeros(x.shape, x) for x in before]
        rewriter.append(block(Scan(body, count), [*initial, *sequences.values()], final, layer))
    outputs = sequences | dict(zip(pending, final, strict=True))
    return Graph(tuple(inputs.values()), tuple(map(outputs.__getitem__, graph.outputs)), tuple(rewriter.operations))


def _without_state(graph: Graph, variables: Mapping[str, Variable]) -> Graph | None:
    """Reads give the initial values and assignments go, if no read can see an assignment."""
    operations, assigned = [], set()
    for node in graph.operations:
        operator = node.operator
        if isinstance(operator, AssignVariable):
            assigned.add(operator.name(node))
        elif isinstance(operator, ReadVariable):
            name = operator.name(node)
            if name in assigned or node.output.dynamic:
                return None
            value = constant(fresh_value(variables[name].initial, node.output), node.output.dtype)
            operations.append(Operation(BroadcastTo(), (value, constant(node.output.shape)), node.outputs, node.layer))
        elif isinstance(operator, Control) and any(
            isinstance(x.operator, VariableAccess) for x in nested_operations(operator.graphs)
        ):
            return None
        else:
            operations.append(node)
    return Graph(graph.inputs, graph.outputs, tuple(operations))
