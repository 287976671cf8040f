"""Builds a graph of fixed shapes, operation by operation, folding and simplifying as it goes."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from nnrun.graph import ABSENT, Layer, Network, NotConstantError, Operand, Operation, Shape, constant
from nnrun.ops import reference
from nnrun.ops.base import Operator
from nnrun.ops.views import Reshape


class FoldedWeights:
    """Folds that depend on no input shape, shared by all of a model's plans."""

    def __init__(self, network: Network) -> None:
        self._results: dict[object, Sequence[Operand]] = {}
        operands = (operand for graph in network.graphs for node in graph.operations for operand in node.inputs)
        self._operators = {node.operator for graph in network.graphs for node in graph.operations}
        self._lasting = {operand for operand in operands if operand.data is not None}

    def find(self, node: Operation) -> Sequence[Operand] | None:
        return self._results.get((node.operator, node.inputs, node.outputs))

    def keep(self, node: Operation, results: Sequence[Operand]) -> Sequence[Operand]:
        if node.operator in self._operators and self._lasting.issuperset(node.inputs):
            results = self._results.setdefault((node.operator, node.inputs, node.outputs), results)
            self._lasting.update(results)
        return results


# A rule gets an operation whose outputs are not yet derived. It adds something simpler and returns the
# outputs of that, or it returns None.
Rule = Callable[["Rewriter", Operation], Sequence[Operand] | None]


class Rewriter:
    def __init__(self, weights: FoldedWeights, rules: Mapping[type, Rule]) -> None:
        self.weights, self.rules = weights, rules
        self.operations: list[Operation] = []
        self.producers: dict[Operand, Operation] = {}

    def add(self, node: Operation) -> Sequence[Operand]:
        """Add an operation on operands of this graph, and return what stands for its outputs."""
        operator, known = node.operator, True
        rule = self.rules.get(type(operator))
        try:
            if rule and (replaced := rule(self, node)) is not None:
                return replaced
            for operand in node.inputs:
                if operand.dynamic:
                    return self.leave_dynamic(node)
                known = known and operand.data is not None
            if known and (folded := self.weights.find(node)):
                return folded
            derived = operator.derived(node)
        except NotConstantError:
            return self.leave_dynamic(node)
        if known or operator.reads_only_shapes:
            return self.weights.keep(node, reference.evaluate(derived))
        return node.inputs[:1] if _changes_nothing(derived) else self.append(derived)

    def append(self, node: Operation) -> Sequence[Operand]:
        """Add an operation as it is."""
        self.operations.append(node)
        for operand in node.outputs:
            self.producers[operand] = node
        return node.outputs

    def leave_dynamic(self, node: Operation) -> Sequence[Operand]:
        """Keep an operation whose output shapes only its data can tell."""
        outputs = tuple(dataclasses.replace(operand, data=None, dynamic=True) for operand in node.outputs)
        return self.append(Operation(node.operator, node.inputs, outputs, node.layer))

    def derive(self, layer: Layer, operator: Operator, *inputs: Operand, like: Operand = ABSENT) -> Operand:
        return self.add(Operation(operator, inputs, (like or inputs[0],), layer))[0]

    def reshape(self, layer: Layer, x: Operand, shape: Shape) -> Operand:
        return x if x.shape == shape else self.derive(layer, Reshape(), x, constant(shape))


def _changes_nothing(node: Operation) -> bool:
    if not node.operator.keeps_order:
        return False
    x, y = node.inputs[0], node.output
    return (x.shape, x.dtype, x.quantization) == (y.shape, y.dtype, y.quantization)
