"""The kinds of operator that most others derive from, and how an operation is checked."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from nnrun.expr import Expr, Load, evaluate
from nnrun.graph import ABSENT, Array, Axes, Layer, Node, Operand, Operation, Operator, Refusal, Shape
from nnrun.graph.types import FLOAT, Elements
from nnrun.ops.axes import each_element
from nnrun.ops.checks import broadcast, require_same_type, require_type, require_within_limits
from nnrun.ops.conditions import Condition
from nnrun.records import frozen


class TensorOperator(Operator):
    """One whose outputs have the types that the file declares, so that only their shapes are derived."""

    elements: ClassVar[Elements] = FLOAT  # Of the data that it works on.

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_same_type(node.inputs[0], *node.outputs)

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [node.inputs[0].shape]

    def results(self, node: Node) -> tuple[Operand, ...]:
        shapes = self.shapes(node)
        if len(shapes) != len(node.outputs):
            raise Refusal(f"it has {len(node.outputs)} outputs but produces {len(shapes)}")
        return tuple(map(Operand.with_shape, node.outputs, shapes))


class SizedByData(TensorOperator):
    """One whose outputs' shapes are known only by working them out. So `evaluate` does not read those shapes."""

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [array.shape for array in self.evaluate(node)]


class Broadcasting(TensorOperator):
    """One whose output has the shape that its inputs broadcast to."""

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [broadcast([operand.shape for operand in node.inputs])]


class Pointwise(Broadcasting):
    """Each output element is an expression of the inputs' elements at its own position, on every backend."""

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        """Its result is converted to the output's type."""
        raise NotImplementedError

    def conditions(self, node: Node) -> Mapping[int, Condition]:
        """By the slot of the input that must meet each."""
        return {}

    def axes(self, node: Node) -> Axes:
        return each_element(node)

    def evaluate(self, node: Node) -> Sequence[Array]:
        if node.output.size:
            for slot, condition in self.conditions(node).items():
                condition.verify(node.inputs[slot].value)
        result = evaluate(self.expression(node, *map(Load, values(node))))
        return [result if result.shape == node.output.shape else np.broadcast_to(result, node.output.shape)]


@frozen()
class Refused(Operator):
    """Holds the place of a layer that cannot run, so that a report can list every refusal."""

    reason: str

    def results(self, node: Node) -> tuple[Operand, ...]:
        raise Refusal(self.reason)


def operation(operator: Operator, inputs: Sequence[Operand], outputs: Sequence[Operand], layer: Layer) -> Node:
    """A checked operation, with an input for every slot."""
    names = operator.input_names.split()
    if names and names[-1].endswith("*"):
        names += names[-1:] * (len(inputs) - len(names))
    if len(inputs) > len(names):
        raise Refusal(f"it has {len(inputs)} inputs but takes at most {len(names)}")
    inputs = (*inputs, *[ABSENT] * (len(names) - len(inputs)))
    for name, operand in zip(names, inputs, strict=True):
        if not operand and not name.endswith("?"):
            raise Refusal(f"it lacks its {name.rstrip('*').replace('_', ' ')}")
    if operator.output_count not in (None, len(outputs)):
        raise Refusal(f"it has {len(outputs)} outputs but produces {operator.output_count}")
    node = Operation(operator, inputs, tuple(outputs), layer)
    operator.check(node)
    return node


def with_results(node: Node) -> Node:
    """The operation with new outputs of the derived shapes, once those are known to be within the limits."""
    results = node.operator.results(node)
    for result in results:
        require_within_limits(result.shape, "output")
    return node.with_outputs(results)


def values(node: Node) -> list[Array]:
    return [operand.value for operand in node.inputs]


def describe(features: Mapping[str, object]) -> str:
    """The names of those that are present."""
    return ", ".join(name for name, present in features.items() if present)
