"""Fixes every shape for given input shapes, and folds what is then constant.

This is the one derivation behind both running a model and reporting on it.
"""

import dataclasses
from collections.abc import Sequence

from nnrun.errors import UnsupportedError
from nnrun.graph import Graph, Layer, Network, NotConstantError, Operand, Operation
from nnrun.ops import reference
from nnrun.ops.base import Refusal
from nnrun.ops.elementwise import Cast
from nnrun.ops.state import AssignVariable, Effect, ReadVariable
from nnrun.ops.views import Reshape


class FoldedWeights:
    """Folds that depend on no input shape, shared by all of a model's plans."""

    def __init__(self, network: Network) -> None:
        self._results: dict[tuple[Operation, tuple[Operand, ...]], Sequence[Operand]] = {}
        operands = (operand for graph in network.graphs for node in graph.operations for operand in node.inputs)
        self._lasting = {operand for operand in operands if operand.data is not None}

    def fold(self, source: Operation, node: Operation) -> Sequence[Operand]:
        key = source, node.inputs
        results = self._results.get(key)
        if results is None:
            results = reference.evaluate(node)
            if self._lasting.issuperset(node.inputs):
                results = self._results.setdefault(key, results)
                self._lasting.update(results)
        return results


class Specialiser:
    def __init__(self, network: Network, weights: FoldedWeights) -> None:
        self.network, self.weights = network, weights
        self.refusals: dict[Layer, str] = {}
        self.resolved: dict[Operand, Operand] = {}  # What each of the file's operands last became.
        self.visited: dict[Layer, list[Operation]] = {}

    def specialise(self, graph: Graph, inputs: Sequence[Operand]) -> Graph:
        operations: list[Operation] = []
        outputs = self.inline(graph, inputs, operations)
        return Graph(tuple(inputs), outputs, tuple(operations))

    def raise_refusals(self) -> None:
        for layer, reason in self.refusals.items():
            others = f", and {len(self.refusals) - 1} more layers" if len(self.refusals) > 1 else ""
            raise UnsupportedError(f"Cannot run {layer}{others}: {reason}. `nnrun validate` reports on every layer.")

    def inline(self, graph: Graph, inputs: Sequence[Operand], operations: list[Operation]) -> tuple[Operand, ...]:
        """Append the graph's specialised operations, and return its outputs."""
        known = dict(zip(graph.inputs, inputs, strict=True))
        for source in graph.operations:
            given = tuple([known.get(operand, operand) for operand in source.inputs])
            node = Operation(source.operator, given, source.outputs, source.layer)
            self.visited.setdefault(node.layer, []).append(node)
            try:
                outputs = self._apply(source, node, operations)
            except Refusal as refusal:
                # Go on with unknown shapes, so that one refusal neither hides nor causes others.
                self.refusals.setdefault(node.layer, str(refusal))
                outputs = self.leave_dynamic(node, operations)
            known.update(zip(source.outputs, outputs, strict=True))
        self.resolved.update(known)
        return tuple([known.get(operand, operand) for operand in graph.outputs])

    def _apply(self, source: Operation, node: Operation, operations: list[Operation]) -> Sequence[Operand]:
        operator = node.operator
        if any(operand.dynamic for operand in node.inputs):
            return self.leave_dynamic(node, operations)
        try:
            if isinstance(operator, ReadVariable):
                outputs: tuple[Operand, ...] = (operator.content(node, self.network.variables),)
            else:
                outputs = () if isinstance(operator, AssignVariable) else operator.results(node)
        except NotConstantError:
            return self.leave_dynamic(node, operations)
        node = Operation(operator, node.inputs, outputs, node.layer)
        if _changes_nothing(node):
            return node.inputs[:1]
        if not isinstance(operator, Effect) and all(operand.data is not None for operand in node.inputs):
            return self.weights.fold(source, node)
        operations.append(node)
        return outputs

    @staticmethod
    def leave_dynamic(node: Operation, operations: list[Operation]) -> Sequence[Operand]:
        """Keep an operation whose output shapes only its data can tell."""
        outputs = tuple(dataclasses.replace(operand, data=None, dynamic=True) for operand in node.outputs)
        operations.append(Operation(node.operator, node.inputs, outputs, node.layer))
        return outputs


def _changes_nothing(node: Operation) -> bool:
    if not isinstance(node.operator, Reshape | Cast):
        return False
    x, y = node.inputs[0], node.output
    return (x.shape, x.dtype, x.quantization) == (y.shape, y.dtype, y.quantization)
