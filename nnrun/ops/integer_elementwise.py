"""Element-wise operators on quantised tensors, in the integer arithmetic of LiteRT's reference kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operand, Operation, Quantization
from nnrun.ops.base import SMALL_INTEGER, Operator, Pointwise, require, require_same_type, require_type, values
from nnrun.ops.elementwise import CLAMPS, Elementwise, stored_range
from nnrun.ops.fixed_point import Integers, Rescale
from nnrun.ops.quantization import dequantize, limits, quantize, require_quantized


class IntegerArithmetic(Pointwise):
    slots = "left right"
    types = SMALL_INTEGER
    FUNCTIONS = ("add", "subtract", "multiply", "squared_difference")

    def __init__(self, function: str, activation: str) -> None:
        self.function, self.activation = function, activation

    def check(self, node: Operation) -> None:
        require_type(node.output, self.types, "output")
        require_same_type(*node.inputs)
        require_quantized(*node.inputs, node.output)
        require(self.activation in CLAMPS, "only floats take its activation")
        self.on_integers(node, Integers, 0, 0)  # Refuses scales that fixed point cannot hold.

    def on_integers(self, node: Operation, xp: Any, *stored: Any) -> Any:
        (left, right), out = node.inputs, node.output
        a, b = (xp.wide(x) - like.zero_point for x, like in zip(stored, node.inputs, strict=True))
        if self.function == "multiply":
            with np.errstate(all="ignore"):
                total, factor = a * b, float(np.float32(left.scale) * np.float32(right.scale) / np.float32(out.scale))
        else:
            # Both sides go to a common scale, with as many extra bits as the result leaves room for.
            squares, wide = self.function == "squared_difference", left.dtype == np.int16
            headroom = 2 ** ((0 if wide else 7) if squares else 15 if wide else 20)
            common = 2 * max(left.scale, right.scale)
            a, b = (xp.rescale(x * headroom, Rescale.of(like.scale / common)) for x, like in ((a, left), (b, right)))
            total, step = a + b if self.function == "add" else a - b, common / headroom
            total, factor = (total * total, step**2 / out.scale) if squares else (total, step / out.scale)
        return xp.clip(xp.rescale(total, Rescale.of(factor)) + out.zero_point, *stored_range(self.activation, out))

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [self.on_integers(node, Integers, *values(node))]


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

    def on_integers(self, node: Operation, xp: Any, *stored: Any) -> Any:
        shifts = self.shifts(node.inputs, node.output)
        assert shifts
        a, b = (xp.shift_right(xp.wide(x), bits) for x, bits in zip(stored, shifts, strict=True))
        return xp.clip(a + b if self.function == "add" else a - b, *stored_range(self.activation, node.output))


class IntegerPrelu(IntegerArithmetic):
    """Its slopes may be of a narrower type than its input."""

    def check(self, node: Operation) -> None:
        require_same_type(node.inputs[0], node.output)
        require_type(node.inputs[1], self.types, "slope")
        require_quantized(*node.inputs, node.output)
        self.on_integers(node, Integers, 0, 0)

    def on_integers(self, node: Operation, xp: Any, *stored: Any) -> Any:
        x, slope = (xp.wide(x) - like.zero_point for x, like in zip(stored, node.inputs, strict=True))
        x_scale, slope_scale, out_scale = (np.float32(like.scale) for like in (*node.inputs, node.output))
        with np.errstate(all="ignore"):
            rising, leaking = (Rescale.of(float(scale / out_scale)) for scale in (x_scale, x_scale * slope_scale))
        # One of the two terms is always zero.
        total = xp.rescale(xp.clip(x, 0, 2**16), rising) + xp.rescale(xp.clip(x, -(2**16), 0) * slope, leaking)
        return xp.clip(total + node.output.zero_point, *stored_range(self.activation, node.output))


class LookUp(Operator):
    """A function of one quantised argument, as a table of its value for every stored integer."""

    types = SMALL_INTEGER

    def __init__(self, function: Elementwise) -> None:
        self.function = function
        self._tables: dict[tuple[Quantization | None, ...], Array] = {}

    def check(self, node: Operation) -> None:
        require_type(node.output, self.types, "output")
        require_quantized(*node.inputs, node.output)

    def table(self, node: Operation) -> Array:
        """Indexed by the input's bits."""
        x: Operand = node.inputs[0]
        key = x.quantization, node.output.quantization
        if key not in self._tables:
            stored = np.arange(256**x.dtype.itemsize).astype(x.dtype)
            real = dequantize(stored, x)
            if self.function.function == "log":
                real = np.maximum(real, 0)  # As in LiteRT, what has no logarithm gets the lowest value.
            with np.errstate(all="ignore"):
                self._tables[key] = quantize(self.function.apply(real), node.output)
        return self._tables[key]

    def may_leave_domain(self, node: Operation) -> bool:
        """Integers have no NaN to stand for the root of a negative number."""
        x = node.inputs[0]
        return self.function.function in ("sqrt", "rsqrt") and x.zero_point > limits(x.dtype)[0]

    def check_domain(self, node: Operation, stored: Array) -> None:
        require((stored >= node.inputs[0].zero_point).all(), "it takes the root of a negative quantised value")

    def evaluate(self, node: Operation) -> Sequence[Array]:
        if self.may_leave_domain(node):
            self.check_domain(node, node.inputs[0].value)
        return [self.table(node)[node.inputs[0].value]]
