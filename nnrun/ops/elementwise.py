"""Operators that work on each element alone, with broadcasting."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array, Operand, Operation
from nnrun.ops.base import (
    ANY_TYPE,
    ARITHMETIC,
    BOOL,
    COMPLEX,
    FLOAT,
    INTEGER,
    Pointwise,
    Types,
    require,
    require_same_type,
    require_type,
    values,
)
from nnrun.ops.quantization import quantize


class Function(NamedTuple):
    reference: Callable[..., Any]
    arity: int = 1
    types: Types = FLOAT
    result: Types = ()  # Its type, where that is not the arguments'.


def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # Integers round towards zero.


def _floor_divide(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        return a // b
    return np.floor(a.astype(float) / b).astype(a.dtype)  # In float32, 1 / 0.1 would round up to 10.


def check_divisors(divisors: Array) -> None:
    require(divisors.all(), "an integer is divided by zero")


def check_exponents(exponents: Array) -> None:
    require((exponents >= 0).all(), "an integer is raised to a negative power")


def _gelu(x: Array) -> Array:
    return 0.5 * x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2))


def _gelu_tanh(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


# The kernels' scalar functions have the same names.
FUNCTIONS = {
    "add": Function(np.add, 2, ARITHMETIC),
    "subtract": Function(np.subtract, 2, ARITHMETIC),
    "multiply": Function(np.multiply, 2, ARITHMETIC),
    "divide": Function(_divide, 2, ARITHMETIC),
    "floor_divide": Function(_floor_divide, 2, ARITHMETIC),
    "floor_modulo": Function(np.mod, 2, ARITHMETIC),
    "maximum": Function(np.maximum, 2, ARITHMETIC),
    "minimum": Function(np.minimum, 2, ARITHMETIC),
    "equal": Function(np.equal, 2, ARITHMETIC + BOOL, result=BOOL),
    "not_equal": Function(np.not_equal, 2, ARITHMETIC + BOOL, result=BOOL),
    "less": Function(np.less, 2, ARITHMETIC, result=BOOL),
    "less_equal": Function(np.less_equal, 2, ARITHMETIC, result=BOOL),
    "greater": Function(np.greater, 2, ARITHMETIC, result=BOOL),
    "greater_equal": Function(np.greater_equal, 2, ARITHMETIC, result=BOOL),
    "logical_and": Function(np.logical_and, 2, BOOL),
    "logical_or": Function(np.logical_or, 2, BOOL),
    "logical_not": Function(np.logical_not, 1, BOOL),
    "same": Function(lambda x: x),
    "negate": Function(np.negative, 1, ARITHMETIC),
    "absolute": Function(np.abs, 1, ARITHMETIC),
    "exp": Function(np.exp),
    "power": Function(np.power, 2, ARITHMETIC),
    "squared_difference": Function(lambda a, b: np.square(a - b), 2, ARITHMETIC),
    "square": Function(np.square, 1, ARITHMETIC),
    "sqrt": Function(np.sqrt),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x)),
    "log": Function(np.log),
    "logistic": Function(logistic),
    "tanh": Function(np.tanh),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "atan2": Function(np.arctan2, 2),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "nearest_whole": Function(np.rint),
    "sign": Function(np.sign, 1, ARITHMETIC),
    "bitwise_xor": Function(np.bitwise_xor, 2, INTEGER),
    "bitwise_shift": Function(lambda x, bits: x >> np.clip(bits, 0, 8 * x.itemsize - 1), 2, INTEGER),
    "real_part": Function(np.real, 1, COMPLEX, result=FLOAT),
    "imaginary_part": Function(np.imag, 1, COMPLEX, result=FLOAT),
    "magnitude": Function(np.abs, 1, COMPLEX, result=FLOAT),
    "elu": Function(lambda x: np.where(x < 0, np.expm1(x), x)),
    "hard_swish": Function(lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "prelu": Function(lambda x, slope: np.where(x >= 0, x, x * slope), 2),
    "sign_bit": Function(lambda x: np.signbit(x).astype(x.dtype)),
    "gelu": Function(_gelu),
    "gelu_tanh": Function(_gelu_tanh),
}

# The activations that only clamp. The others are in FUNCTIONS.
CLAMPS = {
    "none": (-math.inf, math.inf),
    "relu": (0, math.inf),
    "relu6": (0, 6),
    "relu_n1_to_1": (-1, 1),
    "relu_0_to_1": (0, 1),
}


def clamp_range(activation: str, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    low, high = CLAMPS.get(activation, CLAMPS["none"])
    if dtype.kind != "f":
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
    return dtype.type(low), dtype.type(high)


def stored_range(activation: str, like: Operand) -> tuple[Any, Any]:
    """The bounds that an activation sets on an operand's stored values."""
    if not like.is_quantized:
        return clamp_range(activation, like.dtype)
    low, high = quantize(np.array(CLAMPS[activation]), like).tolist()
    return low, high


def activate(activation: str, x: Array) -> Any:
    if activation == "none":
        return x
    return np.clip(x, *clamp_range(activation, x.dtype)) if activation in CLAMPS else FUNCTIONS[activation].reference(x)


class Elementwise(Pointwise):
    slots = "inputs*"
    needs_real_values = True

    def __init__(self, function: str, activation: str = "none") -> None:
        self.function, self.activation = function, activation
        self.types = FUNCTIONS[function].types

    def check(self, node: Operation) -> None:
        arity = FUNCTIONS[self.function].arity
        require(len(node.inputs) == arity, f"it has {len(node.inputs)} inputs but takes {arity}")
        require_type(node.inputs[0], self.types)
        require_same_type(*node.inputs)
        require_type(node.output, FUNCTIONS[self.function].result or (node.inputs[0].dtype.name,), "output")
        require(self.activation in CLAMPS or node.output.dtype.kind == "f", "only floats take that activation")

    def divides_integers(self, node: Operation) -> bool:
        return self.function in ("divide", "floor_divide", "floor_modulo") and node.inputs[0].dtype.kind != "f"

    def raises_integers(self, node: Operation) -> bool:
        return self.function == "power" and node.inputs[0].dtype.kind != "f"

    def fuses(self, node: Operation) -> bool:
        # Divisors and exponents must be in memory, to be checked.
        return not self.divides_integers(node) and not self.raises_integers(node)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        if self.divides_integers(node) and node.output.size:
            check_divisors(node.inputs[1].value)
        if self.raises_integers(node) and node.output.size:
            check_exponents(node.inputs[1].value)
        return [self.apply(*values(node))]

    def apply(self, *arrays: Array) -> Array:
        return activate(self.activation, FUNCTIONS[self.function].reference(*arrays))


class Select(Pointwise):
    slots = "condition if_true if_false"
    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], BOOL, "condition")
        require_type(node.output, self.types, "output")
        require_same_type(*node.inputs[1:], node.output)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.where(*values(node))]


def truncation_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest float that fits an integer type, and the first above it that does not. Both are exact in float32."""
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max + 1)


class Cast(Pointwise):
    """A float that an integer type cannot hold saturates. NaN becomes the largest integer, as in LiteRT."""

    types = ANY_TYPE
    keeps_order = True

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, self.types, "output")

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, dtype = node.inputs[0].value, node.output.dtype
        if dtype.kind != "c":
            x = x.real
        if x.dtype.kind != "f" or dtype.kind not in "iu":
            return [x.astype(dtype)]
        low, beyond = truncation_range(dtype)
        x = x.astype(float)
        return [np.where(x < beyond, np.maximum(x, low).astype(dtype), np.iinfo(dtype).max)]
