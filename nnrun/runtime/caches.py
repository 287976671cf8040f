"""A cache is an input that comes back as an output with only a part replaced, as a decoder's keys and values do.

For a stream it becomes a variable, which a backend can update where it lies.
"""

from collections.abc import Mapping

import numpy as np

from nnrun.graph import ABSENT, Graph, Layer, Operand, Operation, Variable
from nnrun.ops.control import nested_operations
from nnrun.ops.indexing import UpdateSlice
from nnrun.ops.variables import AssignVariable, ReadVariable, handle_of
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.in_place import updates
from nnrun.runtime.analysis import Analysis

Caches = tuple[tuple[int, int], ...]  # The positions of each one's input and output.
_LAYER = Layer(0, 0, "the stream's caches")


def find_caches(analysis: Analysis) -> Caches:
    declared = analysis.graph
    if not any(isinstance(node.operator, UpdateSlice) for node in nested_operations([declared])):
        return ()
    graph = remove_dead_code(analysis.specialise(analysis.example.shapes).graph)
    updating = updates(graph)
    found = [
        (position, graph.outputs.index(updating[x].output))
        for position, x in enumerate(graph.inputs)
        if x in updating and graph.outputs.count(updating[x].output) == 1
    ]
    return tuple(pair for pair in found if _is_fixed(declared.inputs[pair[0]], declared.outputs[pair[1]]))


def _is_fixed(before: Operand, after: Operand) -> bool:
    return before.type == after.type and not before.open_axes


def variable_name(position: int) -> str:
    """Reading a file's names never gives a lone surrogate, so none of its variables has this one."""
    return f"\udc80cache {position}"


def cache_variables(graph: Graph, caches: Caches) -> Mapping[str, Variable]:
    """Each starts at zero."""
    inputs = {variable_name(position): graph.inputs[position] for position, _ in caches}
    zeros = {name: np.broadcast_to(x.dtype.type(x.zero_point), x.shape) for name, x in inputs.items()}
    return {name: Variable(name, x.holding(zeros[name])) for name, x in inputs.items()}


def with_caches_inside(graph: Graph, caches: Caches) -> Graph:
    handles = [handle_of(variable_name(position)) for position, _ in caches]
    inputs, outputs = zip(*caches, strict=True)
    reads = [
        Operation(ReadVariable(), (handle, ABSENT), (graph.inputs[position],), _LAYER)
        for handle, position in zip(handles, inputs, strict=True)
    ]
    assignments = [
        Operation(AssignVariable(), (handle, graph.outputs[position]), (), _LAYER)
        for handle, position in zip(handles, outputs, strict=True)
    ]
    return Graph(
        tuple(x for position, x in enumerate(graph.inputs) if position not in inputs),
        tuple(x for position, x in enumerate(graph.outputs) if position not in outputs),
        (*reads, *graph.operations, *assignments),
    )
