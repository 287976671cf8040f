"""Operators that work on each element alone, with broadcasting."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array, Operation, Shape
from nnrun.ops.base import (
    ANY_TYPE,
    FLOAT,
    NUMBER,
    Operator,
    Types,
    broadcast,
    require,
    require_same_type,
    require_type,
    values,
)


class Function(NamedTuple):
    reference: Callable[..., Any]
    arity: int = 1
    types: Types = FLOAT


def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Array) -> Array:
    return 0.5 * x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2))


def _gelu_tanh(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


# The kernels' scalar functions have the same names.
FUNCTIONS = {
    "add": Function(np.add, 2, NUMBER),
    "subtract": Function(np.subtract, 2, NUMBER),
    "multiply": Function(np.multiply, 2, NUMBER),
    "maximum": Function(np.maximum, 2, NUMBER),
    "power": Function(np.power, 2),
    "squared_difference": Function(lambda a, b: np.square(a - b), 2, NUMBER),
    "square": Function(np.square, 1, NUMBER),
    "sqrt": Function(np.sqrt),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x)),
    "log": Function(np.log),
    "logistic": Function(logistic),
    "tanh": Function(np.tanh),
    "sign_bit": Function(lambda x: np.signbit(x).astype(x.dtype)),
    "gelu": Function(_gelu),
    "gelu_tanh": Function(_gelu_tanh),
}

# The activations that only clamp. The others are in FUNCTIONS.
CLAMPS = {"none": (-math.inf, math.inf), "relu": (0, math.inf), "relu6": (0, 6), "relu_n1_to_1": (-1, 1)}


def clamp_range(activation: str, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The bounds that an activation sets on stored values."""
    low, high = CLAMPS.get(activation, CLAMPS["none"])
    if dtype.kind != "f":
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
    return dtype.type(low), dtype.type(high)


def activate(activation: str, x: Array) -> Any:
    if activation == "none":
        return x
    return np.clip(x, *clamp_range(activation, x.dtype)) if activation in CLAMPS else FUNCTIONS[activation].reference(x)


class Pointwise(Operator):
    """Each output element depends on the inputs' elements at its own position, so chains can fuse."""

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [broadcast([operand.shape for operand in node.inputs])]


class Elementwise(Pointwise):
    slots = "inputs*"

    def __init__(self, function: str, activation: str = "none") -> None:
        self.function, self.activation = function, activation
        self.types = FUNCTIONS[function].types

    def check(self, node: Operation) -> None:
        arity = FUNCTIONS[self.function].arity
        require(len(node.inputs) == arity, f"it has {len(node.inputs)} inputs but takes {arity}")
        require_type(node.inputs[0], self.types)
        require_same_type(*node.inputs, node.output)
        require(self.activation in CLAMPS or node.output.dtype.kind == "f", "only floats take that activation")

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [activate(self.activation, FUNCTIONS[self.function].reference(*values(node)))]


class Cast(Pointwise):
    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, self.types, "output")

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [node.inputs[0].value.astype(node.output.dtype)]


class Dequantize(Cast):
    types = ("float16", "float32")
