"""Where a graph lets a compact target save memory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nnrun.backends.cpu.lowering.chains import Chain
from nnrun.backends.cpu.lowering.tiles import COMPACT_BLOCK_BYTES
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


def saves_memory(chain: Operation[Chain]) -> bool:
    """A chain holds its inputs and outputs throughout, and a block of all else."""
    held = _bytes_of([*chain.inputs, *chain.outputs]) + COMPACT_BLOCK_BYTES
    return held < _peak_bytes(chain.operator.nodes, chain.outputs)


def _bytes_of(operands: Iterable[Operand]) -> int:
    return sum(x.size * x.dtype.itemsize for x in operands if x.data is None)


def _peak_bytes(nodes: Sequence[Node], outputs: Iterable[Operand]) -> int:
    """The most that is held at once, if the layers run one after another."""
    alive = set(outputs)
    peak = 0
    for node in reversed(nodes):
        alive.update(node.inputs)
        if not applies(node, Rearrange):
            peak = max(peak, _bytes_of(alive.union(node.outputs)))
        alive.difference_update(node.outputs)
    return peak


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
