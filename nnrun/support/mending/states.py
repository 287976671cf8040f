"""Layers whose state is a tensor of their subgraph, such as a fused LSTM."""

from collections.abc import Sequence

from nnrun.errors import UnsupportedError
from nnrun.formats.tflite.document import Document, Subgraph, Tensor
from nnrun.formats.tflite.document.parts import with_called
from nnrun.graph import Shape, applies
from nnrun.ops.variables import ReadVariable
from nnrun.support.mending.facts import Facts


def are_in(graphs: Sequence[Subgraph]) -> bool:
    """Or in those that they call."""
    return any(x.is_variable for graph in with_called(graphs) for x in graph.tensors())


def resize_for(facts: Facts, sequence: Tensor, shape: Shape) -> None:
    """The layers that read `sequence` must store a state for the batch size of its new shape."""
    for operation in (step for graph in facts.graphs for step in graph.operations if sequence in step.inputs[:1]):
        reads = (node.operator for node in facts.nodes(operation) if applies(node, ReadVariable) and node.inputs[1])
        if (read := next(reads, None)) and (batch := shape[read.batch_axis]) != read.stored_batch:
            for state in (x for x in operation.inputs if x and x.is_variable):
                state.shape = batch, facts.operand(state).size // read.stored_batch
                state.stored_shape = None


def require_undivided(document: Document) -> None:
    """Each copy of a subgraph would get a state of its own."""
    homes: dict[Tensor, Subgraph] = {}
    for graph in document.graphs():
        for operation in graph.operations:
            if any(homes.setdefault(x, graph) is not graph for x in operation.inputs if x and x.is_variable):
                raise UnsupportedError(
                    f"Cannot mend {operation.origin}: its state would be divided among copies of its subgraph."
                )
