"""Changes to a graph that save a compact target memory."""

from dataclasses import replace

import numpy as np

from nnrun.graph import Graph, Node, Operand, Operation, Tensor, applies
from nnrun.ops.arranging import ArrayArranger
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.lstm import Lstm
from nnrun.ops.products import Arithmetic
from nnrun.ops.views import Rearrange
from nnrun.passes.rewriter import Rewriter


def without_spreading(_: Rewriter, graph: Graph) -> Graph:
    """A depthwise layer on one channel would copy that for each output. It is a plain convolution too."""
    return graph.with_operations(
        _as_convolution(node) if applies(node, Depthwise) else node for node in graph.operations
    )


def _as_convolution(node: Operation[Depthwise]) -> Node:
    x, weights, bias = node.inputs
    if (
        x.shape[3] != 1
        or weights.shape[3] == 1
        or weights.data is None
        or Arithmetic.of(x, weights) is Arithmetic.HYBRID
    ):
        return node
    filters = np.ascontiguousarray(weights.value.swapaxes(0, 3))
    quantization = weights.quantization and replace(weights.quantization, axis=0)
    inputs = x, Operand(Tensor(filters.dtype, filters.shape, quantization), filters), bias
    return node.with_inputs(inputs).with_operator(Convolution(node.operator.windows, node.operator.activation))


def read_at_their_end(graph: Graph) -> set[Operand]:
    """The LSTMs' sequences of which only the last step is read."""
    readers: dict[Operand, list[Node]] = {}
    for node in graph.operations:
        for x in node.inputs:
            readers.setdefault(x, []).append(node)

    def shows_earlier_steps(x: Operand, is_earlier: np.ndarray) -> bool:
        if not is_earlier.any():
            return False
        for node in readers.get(x, ()):
            if not applies(node, Rearrange) or x in node.inputs[1:]:
                return True
            if any(map(shows_earlier_steps, node.outputs, node.operator.arrange(node, is_earlier, ArrayArranger()))):
                return True
        return x in graph.outputs

    found = set()
    for node in graph.operations:
        if applies(node, Lstm) and node.output.size:
            is_earlier = np.ones(node.output.shape, bool)
            node.operator.layout.to_time_major(is_earlier)[-1] = False
            if not shows_earlier_steps(node.output, is_earlier):
                found.add(node.output)
    return found
