"""Runs a graph on its operators' NumPy definitions."""

from collections.abc import Sequence

import numpy as np

from nnrun.errors import RunError
from nnrun.graph import Graph, Layer, Operand, Operation
from nnrun.ops.base import Refusal
from nnrun.ops.state import Effect, State


def evaluate(node: Operation) -> list[Operand]:
    """The constant outputs of an operation whose inputs are constants and whose shapes are derived."""
    with np.errstate(all="ignore"):  # Infinity and NaN are results like any other.
        arrays = [
            np.asarray(array, like.dtype)
            for array, like in zip(node.operator.evaluate(node), node.outputs, strict=True)
        ]
    assert [array.shape for array in arrays] == [like.shape for like in node.outputs], node.layer
    return list(map(Operand.holding, node.outputs, arrays))


def failure(layer: Layer, refusal: Refusal) -> RunError:
    return RunError(f"In {layer}, {refusal}.")


class Reference:
    def __init__(self, state: State) -> None:
        self.state = state

    def run(self, graph: Graph, inputs: Sequence[Operand]) -> list[Operand]:
        known = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.operations:
            outputs = self.apply(node, [known.get(operand, operand) for operand in node.inputs])
            known.update(zip(node.outputs, outputs, strict=True))
        return [known.get(operand, operand) for operand in graph.outputs]

    def apply(self, node: Operation, inputs: Sequence[Operand]) -> Sequence[Operand]:
        """Run one operation on constants."""
        operator = node.operator
        node = Operation(operator, tuple(inputs), node.outputs, node.layer)
        try:
            if isinstance(operator, Effect):
                return operator.execute(node, self)
            return evaluate(operator.derived(node))
        except Refusal as refusal:
            raise failure(node.layer, refusal) from None
