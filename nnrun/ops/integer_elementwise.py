"""Element-wise operators on quantised tensors, in the integer arithmetic of LiteRT's reference kernels."""

import functools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nnrun.expr import Expr, Function, Load, evaluate, functions, select
from nnrun.expr.activations import Activation
from nnrun.expr.expression import placeholders
from nnrun.expr.fixed_point import Rescale, multiply_and_shift, multiply_in_halves, rescale, shift_right
from nnrun.graph import Array, Axes, Node, Operand, Type, require
from nnrun.graph.types import SMALL_INTEGER, integer_range
from nnrun.ops.axes import each_element
from nnrun.ops.base import Pointwise, TensorOperator
from nnrun.ops.checks import require_same_type, require_type
from nnrun.ops.conditions import Condition
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.quantization import dequantize, less_zero_point, most_steps, quantize, require_quantized, to_stored
from nnrun.records import frozen


@frozen()
class IntegerArithmetic(Pointwise):
    function: Function
    activation: Activation

    FUNCTIONS: ClassVar = functions.add, functions.subtract, functions.multiply, functions.squared_difference
    input_names = "left right"
    elements = SMALL_INTEGER

    def check(self, node: Node) -> None:
        self.check_types(node)
        require_quantized(*node.inputs, node.output)
        require(self.activation.is_clamp, "only floats take its activation")
        self.expression(node, *placeholders(*(x.dtype for x in node.inputs)))  # Refuses unusable scales.

    def check_types(self, node: Node) -> None:
        require_type(node.output, self.elements, "output")
        require_same_type(*node.inputs)

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        steps = self.steps(node, *map(less_zero_point, inputs, node.inputs))
        return to_stored(steps, node.output, self.activation)

    def steps(self, node: Node, a: Expr, b: Expr) -> Expr:
        """From steps of the inputs' scales to steps of the output's."""
        left, right = node.inputs
        if self.function is functions.multiply:
            factor = Rescale.of_product(left.scale, right.scale, node.output.scale)
            return rescale(a * b, factor, most_steps(left) * most_steps(right))
        squares = self.function is functions.squared_difference
        # Both sides go to a common scale, with as many extra bits as the result leaves room for.
        bits_for_bytes, bits_for_words = (7, 0) if squares else (20, 15)
        headroom = 2 ** (bits_for_words if left.dtype == np.int16 else bits_for_bytes)
        common = 2 * max(left.scale, right.scale)
        largest = headroom * max(map(most_steps, node.inputs))
        a = rescale(a * headroom, Rescale.of(left.scale / common), largest)
        b = rescale(b * headroom, Rescale.of(right.scale / common), largest)
        step = (common / headroom) ** (2 if squares else 1)
        return rescale(self.function(a, b), Rescale.of(step / node.output.scale))


class OnStoredValues(Elementwise):
    """The minimum or maximum of tensors that have their output's scale."""

    needs_real_values = False


class ShiftedSum(IntegerArithmetic):
    """An int16 sum or difference in which one side has the output's scale, and the other a power of two less."""

    @staticmethod
    def shifts(operands: Sequence[Operand], out: Operand) -> list[int] | None:
        """How far to the right each side moves, if the scales allow this form."""
        if any(x.dtype != np.int16 or not x.is_quantized or x.zero_point for x in (*operands, out)):
            return None
        fractions, exponents = zip(*(math.frexp(x.scale) for x in (*operands, out)), strict=True)
        shifts = [exponents[-1] - exponent for exponent in exponents[:-1]]
        return shifts if set(fractions) == {0.5} and min(shifts) == 0 and max(shifts) < 31 else None

    def steps(self, node: Node, a: Expr, b: Expr) -> Expr:
        shifts = self.shifts(node.inputs, node.output)
        assert shifts
        return self.function(*map(shift_right, (a, b), map(np.int32, shifts)))


class IntegerPrelu(IntegerArithmetic):
    """Its slopes may be of a narrower type than its input."""

    def check_types(self, node: Node) -> None:
        require_same_type(node.inputs[0], node.output)
        require_type(node.inputs[1], self.elements, "slope")

    def steps(self, node: Node, a: Expr, b: Expr) -> Expr:
        x, slope = node.inputs
        leaking, rising = (Rescale.of_product(x.scale, scale, node.output.scale) for scale in (slope.scale, 1))
        below, above = (factor.in_halves(most_steps(x) * most_steps(slope)) for factor in (leaking, rising))
        function = multiply_in_halves
        if not (below and above):
            function = multiply_and_shift
            below = leaking.parameters
            above = rising.parameters
        leaks = a < 0
        return function(select(leaks, a * b, a), *(select(leaks, *pair) for pair in zip(below, above, strict=True)))


@frozen()
class LookUp(TensorOperator):
    """A function of one quantised argument, as a table of its value for every stored integer."""

    function: Function
    activation: Activation

    elements = SMALL_INTEGER

    def check(self, node: Node) -> None:
        require_type(node.output, self.elements, "output")
        require_quantized(*node.inputs, node.output)

    def axes(self, node: Node) -> Axes:
        return each_element(node)

    def table(self, node: Node) -> Array:
        """Indexed by the input's bits."""
        return _table(self, node.inputs[0].type.with_shape(()), node.output.type.with_shape(()))

    def condition(self, node: Node) -> Condition | None:
        """Integers have no NaN to stand for the root of a negative number."""
        x = node.inputs[0]
        if self.function in (functions.sqrt, functions.rsqrt) and x.zero_point > integer_range(x.dtype)[0]:
            return Condition(x.zero_point, complaint="it takes the root of a negative quantised value")
        return None

    def evaluate(self, node: Node) -> Sequence[Array]:
        stored = node.inputs[0].value
        if condition := self.condition(node):
            condition.verify(stored)
        return [self.table(node)[stored]]


@functools.lru_cache(256)
def _table(operator: LookUp, argument: Type, result: Type) -> Array:
    stored = np.arange(256**argument.dtype.itemsize).astype(argument.dtype)
    real: Expr = Load(dequantize(stored, Operand(argument)))
    if operator.function is functions.log:
        real = functions.maximum(real, 0)  # As in LiteRT, what has no logarithm gets the lowest value.
    return quantize(evaluate(operator.activation(operator.function(real))), Operand(result))
