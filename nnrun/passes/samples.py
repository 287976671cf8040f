"""Turns a graph for one sample into one for several, each from fresh state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnrun.graph import Graph, Layer, Node, Operand, Operation, Variable, applies, constant, integers_operand, tensor
from nnrun.ops import lists
from nnrun.ops.fixed_control import Scan, enclosing
from nnrun.ops.shapes import Range
from nnrun.ops.state import fresh_value
from nnrun.ops.variables import AssignVariable, ReadVariable
from nnrun.ops.views import BroadcastTo
from nnrun.passes.batched_loops import batched_loop
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.fusion import fuse
from nnrun.passes.hoisting import hoist
from nnrun.passes.inliner import REWRITES
from nnrun.passes.queries import reaches_variables
from nnrun.passes.rewriter import Rewriter
from nnrun.passes.specialise import Specialised


def for_samples(model: Specialised, source: Graph, count: int, large_rows: bool = False) -> Graph | None:
    """Inputs and outputs gain a leading axis of `count`. None if the graph has no such form.

    The samples are a loop that carries no state, so hoisting runs most layers on all of them at once.
    """
    graph = _without_state(source, model.network.variables)
    if graph is None or not source.operations or any(x.dynamic or x.is_text for x in (*graph.inputs, *graph.outputs)):
        return None
    rewriter = Rewriter(model.weights, REWRITES)
    inputs = {row: row.with_shape((count, *row.shape)) for row in graph.inputs}
    body = replace(remove_dead_code(graph), inputs=())
    body, sequences = hoist(rewriter, body, inputs, count, batched_loop, large_rows)
    if pending := [output for output in dict.fromkeys(graph.outputs) if output not in sequences]:
        layer = source.operations[0].layer
        sequences |= _collect(rewriter, layer, replace(body, outputs=tuple(pending)), list(sequences.values()), count)
    outputs = [sequences[output] for output in graph.outputs]
    return Graph(tuple(inputs.values()), tuple(outputs), tuple(rewriter.operations))


def _collect(
    rewriter: Rewriter, layer: Layer, body: Graph, sequences: Sequence[Operand], count: int
) -> dict[Operand, Operand]:
    """Add a loop that runs the body on each row of the sequences. Returns the sequence of each of its outputs."""
    index = tensor(np.int32)
    before, after, final = ([x.with_shape((count, *x.shape)) for x in body.outputs] for _ in range(3))
    writes = [
        Operation(lists.SetItem(in_place=True), (collected, index, row), (updated,), layer)
        for collected, row, updated in zip(before, body.outputs, after, strict=True)
    ]
    collecting = fuse(Graph((*before, *body.inputs, index), tuple(after), (*body.operations, *writes)))
    numbers = rewriter.derive(layer, Range(), *map(integers_operand, (0, count, 1)))
    inputs = [*(rewriter.zeros(layer, x.shape, x) for x in before), *sequences, numbers]
    rewriter.append(enclosing(Scan(collecting, count), inputs, final, layer))
    return dict(zip(body.outputs, final, strict=True))


def _without_state(graph: Graph, variables: Mapping[str, Variable]) -> Graph | None:
    """Reads give the initial values and assignments go, if no read can see an assignment or a new seed."""
    operations: list[Node] = []
    assigned = set()
    for node in graph.operations:
        if applies(node, AssignVariable):
            assigned.add(node.operator.variable(node))
        elif applies(node, ReadVariable):
            name = node.operator.variable(node)
            out = node.output
            if name in assigned or out.dynamic or variables[name].is_unseeded:
                return None
            value = constant(fresh_value(variables[name].initial, out.shape, out.dtype), out.dtype)
            operations.append(Operation(BroadcastTo(), (value, integers_operand(out.shape)), node.outputs, node.layer))
        elif reaches_variables(node):
            return None
        else:
            operations.append(node)
    return graph.with_operations(operations)
