"""The functions of the element-wise operators. A new operator of that kind is a function here."""

import math

import numpy as np

from nnrun.expr.expression import (
    Expr,
    Literal,
    Primitive,
    bitcast,
    cast,
    clamp,
    function,
    imaginary_part,
    real_part,
    select,
)
from nnrun.graph.types import ANY_ELEMENT, ARITHMETIC, BOOL, COMPLEX, FLOAT, INTEGER


@function(FLOAT)
def identity(x: Expr) -> Expr:
    return x


@function(ANY_ELEMENT)
def second(a: Expr, b: Expr) -> Expr:
    return b


# Arithmetic.


@function(ARITHMETIC)
def add(a: Expr, b: Expr) -> Expr:
    return a + b


@function(ARITHMETIC)
def subtract(a: Expr, b: Expr) -> Expr:
    return a - b


@function(ARITHMETIC)
def multiply(a: Expr, b: Expr) -> Expr:
    return a * b


@function(ARITHMETIC, fused=True)
def multiply_add(a: Expr, b: Expr, c: Expr) -> Expr:
    return a * b + c


@function(ARITHMETIC)
def divide(a: Expr, b: Expr) -> Expr:
    return a / b


def _rounds_up(remainder: Expr, divisor: Expr) -> Expr:
    """Whether a quotient that was rounded towards zero lies above the true one."""
    return remainder.differs_from(0) & ((remainder < 0) ^ (divisor < 0))


@function(ARITHMETIC)
def floor_divide(a: Expr, b: Expr) -> Expr:
    if a.dtype.kind == "f":  # In float32, 1 / 0.1 would round up to 10.
        return cast(Primitive.FLOOR(cast(a, np.float64) / cast(b, np.float64)), a.dtype)
    return a / b - cast(_rounds_up(Primitive.REMAINDER(a, b), b), a.dtype)


@function(ARITHMETIC)
def floor_modulo(a: Expr, b: Expr) -> Expr:
    remainder = Primitive.REMAINDER(a, b)
    return select(_rounds_up(remainder, b), remainder + b, remainder)


@function(ARITHMETIC)
def power(base: Expr, exponent: Expr) -> Expr:
    """An integer exponent is not negative."""
    if base.dtype.kind == "f":
        return Primitive.POWER(base, exponent)
    result: Expr = Literal(1, base.dtype)
    # From the top bit down. LLVM would multiply out a chain of the base's own squares, and never finish.
    for bit in reversed(range(8 * base.dtype.itemsize)):
        squared = result * result
        result = select(((exponent >> bit) & 1).equals(1), squared * base, squared)
    return result


@function(ARITHMETIC)
def maximum(a: Expr, b: Expr) -> Expr:
    return Primitive.MAXIMUM(a, b)


@function(ARITHMETIC)
def minimum(a: Expr, b: Expr) -> Expr:
    return Primitive.MINIMUM(a, b)


@function(ARITHMETIC)
def clip(x: Expr, low: Expr, high: Expr) -> Expr:
    return clamp(x, low, high)


@function(ARITHMETIC)
def negate(x: Expr) -> Expr:
    return -x


@function(ARITHMETIC)
def absolute(x: Expr) -> Expr:
    return abs(x)


@function((*ARITHMETIC, "float64"))
def sign(x: Expr) -> Expr:
    one = Literal(1, x.dtype)
    return select(x > 0, one, select(x < 0, -one, x))


@function(ARITHMETIC)
def square(x: Expr) -> Expr:
    return x * x


@function(ARITHMETIC)
def squared_difference(a: Expr, b: Expr) -> Expr:
    return square(a - b)


# Comparisons and logic.


@function(ARITHMETIC + BOOL)
def equal(a: Expr, b: Expr) -> Expr:
    return a.equals(b)


@function(ARITHMETIC + BOOL)
def not_equal(a: Expr, b: Expr) -> Expr:
    return a.differs_from(b)


@function(ARITHMETIC)
def less(a: Expr, b: Expr) -> Expr:
    return a < b


@function(ARITHMETIC)
def less_equal(a: Expr, b: Expr) -> Expr:
    return a <= b


@function(ARITHMETIC)
def greater(a: Expr, b: Expr) -> Expr:
    return a > b


@function(ARITHMETIC)
def greater_equal(a: Expr, b: Expr) -> Expr:
    return a >= b


@function(BOOL)
def logical_and(a: Expr, b: Expr) -> Expr:
    return a & b


@function(BOOL)
def logical_or(a: Expr, b: Expr) -> Expr:
    return a | b


@function(BOOL)
def logical_not(x: Expr) -> Expr:
    return ~x


@function(INTEGER)
def bitwise_xor(a: Expr, b: Expr) -> Expr:
    return a ^ b


@function(INTEGER)
def right_shift(x: Expr, bits: Expr) -> Expr:
    return x >> clamp(bits, 0, 8 * x.dtype.itemsize - 1)


# Functions of real numbers.


@function(FLOAT)
def floor(x: Expr) -> Expr:
    return Primitive.FLOOR(x)


@function(FLOAT)
def ceil(x: Expr) -> Expr:
    return Primitive.CEIL(x)


@function(FLOAT)
def round_to_even(x: Expr) -> Expr:
    return Primitive.ROUND_TO_EVEN(x)


@function(FLOAT)
def sqrt(x: Expr) -> Expr:
    return Primitive.SQRT(x)


@function(FLOAT)
def rsqrt(x: Expr) -> Expr:
    return 1 / sqrt(x)


@function(FLOAT)
def exp(x: Expr) -> Expr:
    return Primitive.EXP(x)


@function(FLOAT)
def log(x: Expr) -> Expr:
    return Primitive.LOG(x)


@function(FLOAT)
def sin(x: Expr) -> Expr:
    return Primitive.SIN(x)


@function(FLOAT)
def cos(x: Expr) -> Expr:
    return Primitive.COS(x)


@function((*FLOAT, "float64"))
def atan2(y: Expr, x: Expr) -> Expr:
    return Primitive.ATAN2(y, x)


@function(COMPLEX)
def real(z: Expr) -> Expr:
    return real_part(z)


@function(COMPLEX)
def imaginary(z: Expr) -> Expr:
    return imaginary_part(z)


@function(COMPLEX)
def magnitude(z: Expr) -> Expr:
    """In float64 no square overflows."""
    x, y = (cast(part, np.float64) for part in (real_part(z), imaginary_part(z)))
    return cast(sqrt(x * x + y * y), np.float32)


# Activations.


@function(FLOAT)
def tanh(x: Expr) -> Expr:
    return Primitive.TANH(x)


@function(FLOAT, fused=True)
def logistic(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


@function(FLOAT)
def elu(x: Expr) -> Expr:
    return select(x < 0, Primitive.EXPM1(x), x)


@function(FLOAT, fused=True)
def hard_swish(x: Expr) -> Expr:
    return x * (clamp(x + 3, 0, 6) / 6)


@function(FLOAT)
def prelu(x: Expr, slope: Expr) -> Expr:
    return select(x >= 0, x, x * slope)


@function(FLOAT)
def sign_bit(x: Expr) -> Expr:
    return cast(bitcast(x, np.int32) < 0, x.dtype)


@function(FLOAT, fused=True)
def gelu(x: Expr) -> Expr:
    return 0.5 * x * Primitive.ERFC(x / -math.sqrt(2))


@function(FLOAT, fused=True)
def gelu_tanh(x: Expr) -> Expr:
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
