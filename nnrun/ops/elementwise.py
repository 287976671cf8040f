"""Operators that work on each element alone, with broadcasting."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from nnrun.expr import Expr, Function, functions, select
from nnrun.expr.activations import Activation
from nnrun.expr.conversions import saturating_cast
from nnrun.expr.expression import result_type
from nnrun.graph import Array, Node, Operand, Operation, Operator, require
from nnrun.graph.types import ANY_ELEMENT, BOOL
from nnrun.ops import reference
from nnrun.ops.base import Pointwise
from nnrun.ops.checks import require_same_type, require_type
from nnrun.ops.conditions import Condition
from nnrun.records import frozen

_DIVISIONS = functions.divide, functions.floor_divide, functions.floor_modulo
_NONZERO_DIVISOR = Condition(0, 0, inside=False, complaint="an integer is divided by zero")
_NATURAL_EXPONENT = Condition(0, complaint="an integer is raised to a negative power")


@frozen()
class Elementwise(Pointwise):
    """One of `expr.functions`."""

    function: Function
    activation: Activation = Activation.NONE

    input_names = "inputs*"
    needs_real_values: ClassVar[bool] = True

    def check(self, node: Node) -> None:
        arity = self.function.arity
        require(len(node.inputs) == arity, f"it has {len(node.inputs)} inputs but takes {arity}")
        require_type(node.inputs[0], self.function.elements)
        require_same_type(*node.inputs)
        require_type(node.output, (result_type(self.function, *(x.dtype for x in node.inputs)).name,), "output")
        require(self.activation.is_clamp or node.output.dtype.kind == "f", "only floats take that activation")

    def conditions(self, node: Node) -> Mapping[int, Condition]:
        if node.inputs[0].dtype.kind == "f":
            return {}
        if self.function is functions.power:
            return {1: _NATURAL_EXPONENT}
        return {1: _NONZERO_DIVISOR} if self.function in _DIVISIONS else {}

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        if self.function is functions.power and (exponent := node.inputs[1].data) is not None and exponent.size == 1:
            base = inputs[0]
            if exponent == 2:
                return self.activation(base * base)
            if exponent == 3:
                return self.activation(base * base * base)
        return self.activation(self.function(*inputs))


class Select(Pointwise):
    input_names = "condition if_true if_false"
    elements = ANY_ELEMENT

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], BOOL, "condition")
        require_type(node.output, self.elements, "output")
        require_same_type(*node.inputs[1:], node.output)

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        return select(*inputs)


class Cast(Pointwise):
    elements = ANY_ELEMENT
    keeps_order = True

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.output, self.elements, "output")

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        return saturating_cast(inputs[0], node.output.dtype)


@frozen()
class Fused(Operator):
    """Pointwise operations of one shape, to be run in one pass over memory."""

    members: tuple[Operation[Pointwise], ...]

    @property
    def operands(self) -> tuple[Operand, ...]:
        """Its inputs, as the members name them."""
        made = {member.output for member in self.members}
        return tuple(dict.fromkeys(x for member in self.members for x in member.inputs if x not in made))

    def results(self, node: Node) -> tuple[Operand, ...]:
        return node.outputs

    def evaluate(self, node: Node) -> Sequence[Array]:
        known = dict(zip(self.operands, node.inputs, strict=True))
        for member in self.members:
            (known[member.output],) = reference.evaluate(member.with_inputs(known[x] for x in member.inputs))
        return [known[x].value for x in node.outputs]
