"""Wraps a graph so that it takes and gives real values, and the backend does the scaling."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnrun.graph import Graph, Layer, Node, Operand, Operation, Tensor, tensor
from nnrun.ops.quantization import DequantizeOutput, QuantizeInput

LAYER = Layer(0, 0, "scaling")


class Scaling(NamedTuple):
    # For each input that comes as floats and may be clipped: its position, and the quantised tensor that it becomes.
    inputs: tuple[tuple[int, Operand], ...] = ()
    outputs: bool = False  # Whether quantised outputs become real values.


def scaled(graph: Graph, scaling: Scaling, has_state: bool) -> Graph:
    """After the graph's own outputs comes a count of clipped values for each of `scaling.inputs`.

    With state, clipping ends the run before that moves, because its warning may be an error.
    """
    inputs = list(graph.inputs)
    before: list[Node] = []
    for position, stored in scaling.inputs:
        like = graph.inputs[position]
        if like is stored:
            inputs[position] = _real(like)
        else:  # The model quantises it itself, so only the count is used.
            stored = stored.fresh()
        operator = QuantizeInput(refuses_nan=like.is_quantized, refuses_clipping=has_state)
        before.append(Operation(operator, (inputs[position],), (stored, tensor(np.int32)), LAYER))
    reals: Mapping[Operand, Operand] = {x: _real(x) for x in graph.outputs if scaling.outputs and x.is_quantized}
    after = [Operation(DequantizeOutput(x.quantization), (x,), (reals[x],), LAYER) for x in reals if x.quantization]
    outputs = [*(reals.get(x, x) for x in graph.outputs), *(node.outputs[1] for node in before)]
    return Graph(tuple(inputs), tuple(outputs), (*before, *graph.operations, *after))


def _real(like: Operand) -> Operand:
    return Operand(Tensor(np.dtype(np.float32), like.shape, open_axes=like.open_axes), name=like.name)
