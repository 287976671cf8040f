"""Runs a graph on its operators' NumPy definitions."""

from collections.abc import Callable, Sequence

import numpy as np

from nnrun.errors import RunError
from nnrun.graph import Array, Graph, Location, Node, Operand, Refusal
from nnrun.ops.base import SizedByData, with_results
from nnrun.ops.checks import require_within_limits
from nnrun.ops.effects import Effect
from nnrun.ops.state import State


def evaluate(node: Node) -> list[Operand]:
    """The constant outputs of an operation whose inputs are constants and whose shapes are derived."""
    arrays = _arrays(node)
    assert [array.shape for array in arrays] == [like.shape for like in node.outputs], node.layer
    return [Operand(like.type, array, like.name) for like, array in zip(node.outputs, arrays, strict=True)]


def compute(node: Node) -> list[Operand]:
    """As `evaluate`, for an operation whose shapes are yet to be derived."""
    if not isinstance(node.operator, SizedByData):
        return evaluate(with_results(node))
    arrays = _arrays(node)  # Asking for its shapes first would do all the work twice.
    for array in arrays:
        require_within_limits(array.shape, "output")
    return list(map(Operand.holding, node.outputs, arrays))


def _arrays(node: Node) -> list[Array]:
    with np.errstate(all="ignore"):  # Infinity and NaN are results like any other.
        results = node.operator.evaluate(node)
        return [np.asarray(array, like.dtype) for array, like in zip(results, node.outputs, strict=True)]


class LayerError(RunError):
    location: Location


def failure(location: Location, refusal: Refusal) -> RunError:
    error = LayerError(f"In {location}, {refusal}.")
    error.location = location
    return error


# Plans a graph for its inputs' shapes and runs it, or gives None.
Planner = Callable[[Graph, Sequence[Array]], Sequence[Array] | None]


class Reference:
    def __init__(self, state: State, planner: Planner | None = None, around: "Reference | None" = None) -> None:
        self.state = state
        self._planner = planner
        self._around = around
        self._known: dict[Operand, Operand] = {}

    def run(self, graph: Graph, inputs: Sequence[Operand]) -> list[Operand]:
        scope = Reference(self.state, self._planner, self)
        scope._known.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.operations:
            outputs = scope._apply(node.with_inputs(map(scope._value, node.inputs)))
            scope._known.update(zip(node.outputs, outputs, strict=True))
        return list(map(scope._value, graph.outputs))

    def run_segment(self, graph: Graph, inputs: Sequence[Operand]) -> list[Operand]:
        can_plan = all(x.is_tensor for x in (*inputs, *graph.outputs))
        arrays = self._planner(graph, [x.value for x in inputs]) if self._planner and can_plan else None
        return self.run(graph, inputs) if arrays is None else list(map(Operand.holding, graph.outputs, arrays))

    def _value(self, operand: Operand) -> Operand:
        if operand in self._known:
            return self._known[operand]
        return self._around._value(operand) if self._around and operand.data is None else operand

    def _apply(self, node: Node) -> Sequence[Operand]:
        try:
            if isinstance(node.operator, Effect):
                return node.operator.execute(node, self)
            return compute(node)
        except Refusal as refusal:
            raise failure(node.layer.location, refusal) from None
