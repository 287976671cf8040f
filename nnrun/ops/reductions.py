"""Operators that combine the elements along axes."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import INDEX, Operator, axis_of, integers, require, require_type


class Reduce(Operator):
    slots = "input axes"

    def __init__(self, function: str, keep_dims: bool) -> None:
        self.function, self.keep_dims = function, keep_dims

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
        return [x.sum(axes, np.float64, keepdims=self.keep_dims) / math.prod(x.shape[axis] for axis in axes)]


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
