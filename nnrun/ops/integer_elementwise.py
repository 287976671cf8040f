"""Element-wise operators on quantised tensors, in the integer arithmetic of LiteRT's reference kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operand, Operation, Quantization
from nnrun.ops.base import SMALL_INTEGER, Operator, Pointwise, require, require_same_type, require_type, values
from nnrun.ops.elementwise import CLAMPS, Elementwise, stored_range
from nnrun.ops.fixed_point import Integers, Rescale
from nnrun.ops.quantization import dequantize, quantize, require_quantized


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
            with np.errstate(all="ignore"):
                self._tables[key] = quantize(self.function.apply(dequantize(stored, x)), node.output)
        return self._tables[key]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [self.table(node)[node.inputs[0].value]]
