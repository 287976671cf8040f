"""Operators that combine the elements along axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import INDEX, Operator, axis_of, integers, require, require_type
from nnrun.ops.elementwise import FUNCTIONS, clamp_range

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
            total = FUNCTIONS["divide"].reference(total, math.prod(x.shape[axis] for axis in axes))
        return [np.asarray(total).astype(x.dtype)]


class Softmax(Operator):
    def __init__(self, beta: float) -> None:
        self.beta = beta

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require(node.inputs[0].rank, "its input is a scalar")
        return super().shapes(node)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        powers = np.exp(self.beta * (x - x.max(-1, keepdims=True, initial=-np.inf)))
        return [powers / powers.sum(-1, keepdims=True)]
