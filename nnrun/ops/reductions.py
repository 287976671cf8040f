"""Operators that combine the elements along axes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import (
    FLOAT,
    INDEX,
    NUMBER,
    SMALL_INTEGER,
    Operator,
    axis_of,
    integer,
    integers,
    require,
    require_rank,
    require_same_type,
    require_type,
)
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


class RunningSum(Operator):
    slots = "input axis"
    types = NUMBER
    needs_real_values = True

    def __init__(self, exclusive: bool, reverse: bool) -> None:
        self.exclusive, self.step = exclusive, -1 if reverse else 1

    def check(self, node: Operation) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "axis")

    def folded_shape(self, node: Operation) -> Shape:
        """The input as [outer, summed, inner]."""
        shape = node.inputs[0].shape
        axis = axis_of(integer(node.inputs[1], "axis"), len(shape))
        return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])

    def shapes(self, node: Operation) -> Sequence[Shape]:
        self.folded_shape(node)
        return super().shapes(node)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value.reshape(self.folded_shape(node))[:, :: self.step]
        sums = x.cumsum(1, x.dtype)
        if self.exclusive:
            sums = np.concatenate([np.zeros_like(x[:, :1]), sums[:, :-1]], 1)
        return [sums[:, :: self.step].reshape(node.output.shape)]


class LocalResponse(Operator):
    """Divides each element by a power of the energy in the channels around it."""

    needs_real_values = True
    works_on_each_image = True

    def __init__(self, radius: int, bias: float, alpha: float, beta: float) -> None:
        require(radius >= 0, "its radius is negative")
        self.radius, self.bias, self.alpha, self.beta = radius, bias, alpha, beta

    def shapes(self, node: Operation) -> Sequence[Shape]:
        require_rank(node.inputs[0], 4, 4)
        return super().shapes(node)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        squares, energy = np.square(x), np.square(x)
        for distance in range(1, min(self.radius + 1, x.shape[-1])):
            energy[..., distance:] += squares[..., :-distance]
            energy[..., :-distance] += squares[..., distance:]
        return [x * (self.bias + self.alpha * energy) ** -self.beta]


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


class IntegerSoftmax(Softmax):
    """From a quantised tensor to real probabilities, or to their logarithms.

    The powers come from a table and are added in order, so that the result rounds alike on every backend.
    """

    types = SMALL_INTEGER
    needs_real_values = False

    def __init__(self, beta: float, logarithm: bool = False) -> None:
        super().__init__(beta)
        self.logarithm = logarithm

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_quantized(node.inputs[0])
        require_type(node.output, FLOAT, "output")

    def exponent_step(self, node: Operation) -> float:
        """What each stored step below a row's largest value adds to the exponent."""
        return -self.beta * node.inputs[0].scale

    def powers(self, node: Operation) -> Array:
        return _powers(self.exponent_step(node), 256 ** node.inputs[0].dtype.itemsize)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value.astype(np.int32)
        distances = x.max(-1, keepdims=True, initial=np.iinfo(np.int16).min) - x
        powers = self.powers(node)[distances]
        totals = powers.cumsum(-1)[..., -1:]
        return [distances * self.exponent_step(node) - np.log(totals) if self.logarithm else powers * (1 / totals)]


@functools.lru_cache(64)
def _powers(step: float, count: int) -> Array:
    with np.errstate(all="ignore"):
        return np.exp(step * np.arange(count))
