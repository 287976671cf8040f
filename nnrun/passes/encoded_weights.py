"""Keeps a dense layer's large weights as the file has them, where a DEQUANTIZE would have made them float32."""

from collections.abc import Iterable

import numpy as np

from nnrun.graph import Graph, Node, Operand, applies
from nnrun.ops.elementwise import Cast
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.quantization import Dequantize

LEAST_WEIGHTS = 1 << 14  # Fewer are in the nearest cache anyway.


def decodes_weights(node: Node | None) -> bool:
    if not (applies(node, Cast) or applies(node, Dequantize)):
        return False
    (stored,) = node.inputs
    if stored.data is None or stored.rank != 2 or stored.size < LEAST_WEIGHTS or node.output.dtype != np.float32:
        return False
    if applies(node, Cast):
        return stored.dtype == np.float16
    scales = stored.quantization
    assert scales
    return stored.dtype == np.int8 and not any(scales.zero_points) and not (scales.per_channel and scales.axis)


def left_encoded(graphs: Iterable[Graph]) -> set[Operand]:
    """The decoded weights that only dense layers on floats read. They are not folded."""
    decoded = set()
    needed: set[Operand] = set()
    for graph in graphs:
        needed.update(graph.outputs)
        for node in graph.operations:
            if decodes_weights(node):
                decoded.add(node.output)
            is_dense = type(node.operator) is FullyConnected
            needed.update(node.inputs[::2] if is_dense else node.inputs)  # Of a dense layer, the input and the bias.
    return decoded - needed
