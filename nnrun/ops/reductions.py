"""Operators that combine the elements along axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import INDEX, Operator, axis_of, integers, require, require_same_type, require_type
from nnrun.ops.elementwise import FUNCTIONS, clamp_range
from nnrun.ops.fixed_point import Integers, Rescale
from nnrun.ops.quantization import limits, require_quantized

COMBINERS = {
    "sum": "add",
    "mean": "add",
    "product": "multiply",
    "max": "maximum",
    "min": "minimum",
    "any": "logical_or",
    "all": "logical_and",
}


class Reduce(Operator):
    slots = "input axes"
    needs_real_values = True

    def __init__(self, function: str, keep_dims: bool) -> None:
        self.function, self.keep_dims = function, keep_dims
        self.types = FUNCTIONS[COMBINERS[function]].types

    def identity(self, dtype: np.dtype[Any]) -> Any:
        """The result for no elements."""
        if self.function in ("max", "min"):
            lowest, highest = clamp_range("none", dtype)
            return lowest if self.function == "max" else highest
        return dtype.type(self.function in ("product", "all"))

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "axes")

    def axes(self, node: Operation) -> tuple[int, ...]:
        x, axes = node.inputs
        return tuple(sorted({axis_of(axis, x.rank) for axis in integers(axes)})) if x.rank else ()

    def count(self, node: Operation) -> int:
        return math.prod(node.inputs[0].shape[axis] for axis in self.axes(node))

    def shapes(self, node: Operation) -> Sequence[Shape]:
        axes, shape = self.axes(node), node.inputs[0].shape
        return [tuple(1 if axis in axes else n for axis, n in enumerate(shape) if self.keep_dims or axis not in axes)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, axes = node.inputs[0].value, self.axes(node)
        combine: Any = FUNCTIONS[COMBINERS[self.function]].reference
        total = combine.reduce(
            x, axes, float if x.dtype.kind == "f" else None, keepdims=self.keep_dims, initial=self.identity(x.dtype)
        )
        if self.function == "mean":
            total = FUNCTIONS["divide"].reference(total, self.count(node))
        return [np.asarray(total).astype(x.dtype)]


class IntegerSum(Reduce):
    """The sum or mean of a quantised tensor."""

    needs_real_values = False

    def check(self, node: Operation) -> None:
        require_same_type(node.inputs[0], node.output)
        require_quantized(node.inputs[0], node.output)
        require_type(node.inputs[1], INDEX, "axes")
        Rescale.of(node.inputs[0].scale / node.output.scale)

    def scaled(self, node: Operation, xp: Any, total: Any) -> Any:
        x, out, count = node.inputs[0], node.output, self.count(node)
        multiplier, shift = Rescale.of(x.scale / out.scale)
        if self.function == "mean" and count:
            bits = min(count.bit_length() - 1, 31 + shift)
            multiplier, shift = (multiplier << bits) // count, shift - bits
        total = xp.rescale(xp.wide(total) - xp.wide(np.int64(x.zero_point * count)), Rescale(multiplier, shift))
        return xp.clip(total + out.zero_point, *limits(out.dtype))

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [
            self.scaled(node, Integers, node.inputs[0].value.sum(self.axes(node), np.int64, keepdims=self.keep_dims))
        ]


class Softmax(Operator):
    needs_real_values = True

    def __init__(self, beta: float) -> None:
        self.beta = beta

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require(node.inputs[0].rank, "its input is a scalar")
        return super().shapes(node)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        powers = np.exp(self.beta * (x - x.max(-1, keepdims=True, initial=-np.inf)))
        return [powers / powers.sum(-1, keepdims=True)]
