"""The functions of TensorFlow's element-wise operators that TFLite lacks, or defines otherwise."""

import math

from nnrun.expr import Expr, Primitive, clamp, select
from nnrun.expr.expression import Literal, function
from nnrun.expr.functions import atan2, cos, exp, floor, log, sin, sqrt
from nnrun.graph.types import ARITHMETIC, FLOAT, INDEX, INTEGER

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772
_SERIES_BELOW = 0.125  # Nearer to zero a difference from 1 would cancel, so Taylor's series takes over.
_SQUARE_SWAMPS_ONE = 4096  # From here on, x * x + 1 is x * x in float32.


# Arithmetic.


@function(FLOAT)
def reciprocal(x: Expr) -> Expr:
    return 1 / x


@function(FLOAT)
def floored_quotient(a: Expr, b: Expr) -> Expr:
    """Unlike TFLite's, the quotient is rounded to float32 first."""
    return floor(a / b)


@function(FLOAT)
def truncated_quotient(a: Expr, b: Expr) -> Expr:
    quotient = a / b
    return select(quotient < 0, Primitive.CEIL(quotient), floor(quotient))


@function(FLOAT)
def remainder(a: Expr, b: Expr) -> Expr:
    return Primitive.REMAINDER(a, b)


@function(FLOAT)
def divide_no_nan(a: Expr, b: Expr) -> Expr:
    return select(b.equals(0), 0, a / b)


@function(FLOAT)
def multiply_no_nan(a: Expr, b: Expr) -> Expr:
    return select(b.equals(0), 0, a * b)


@function(FLOAT)
def x_divided_by_y(x: Expr, y: Expr) -> Expr:
    return select(x.equals(0), 0, x / y)


@function(FLOAT)
def x_log_y(x: Expr, y: Expr) -> Expr:
    return select(x.equals(0), 0, x * log(y))


@function(ARITHMETIC)
def clip_by_value(x: Expr, low: Expr, high: Expr) -> Expr:
    """Where the bounds cross, the lower one wins."""
    return Primitive.MAXIMUM(Primitive.MINIMUM(x, high), low)


# Tests and bits.


@function(FLOAT)
def is_nan(x: Expr) -> Expr:
    return ~x.equals(x)


@function(FLOAT)
def is_infinite(x: Expr) -> Expr:
    return abs(x).equals(math.inf)


@function(FLOAT)
def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf


@function(INDEX)
def in_band(row: Expr, column: Expr, below: Expr, above: Expr) -> Expr:
    """A negative number of diagonals means all of them."""
    return ((below < 0) | (row - column <= below)) & ((above < 0) | (column - row <= above))


@function(INTEGER)
def bitwise_and(a: Expr, b: Expr) -> Expr:
    return a & b


@function(INTEGER)
def bitwise_or(a: Expr, b: Expr) -> Expr:
    return a | b


@function(INTEGER)
def bitwise_not(x: Expr) -> Expr:
    return ~x


@function(INTEGER)
def left_shift(x: Expr, bits: Expr) -> Expr:
    return x << clamp(bits, 0, 8 * x.dtype.itemsize - 1)


# Functions of real numbers.


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return select(x < 0, -magnitude, magnitude)


@function(FLOAT)
def log1p(x: Expr) -> Expr:
    """The quotient undoes the rounding of the sum."""
    total = 1 + x
    correction = select(total.equals(x), 1, x / (total - 1))
    return select(total.equals(1), x, log(total) * correction)


@function(FLOAT)
def expm1(x: Expr) -> Expr:
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
    return select(abs(x) < _SERIES_BELOW, series, exp(x) - 1)


@function(FLOAT)
def erfc(x: Expr) -> Expr:
    return Primitive.ERFC(x)


@function(FLOAT)
def erf(x: Expr) -> Expr:
    square = x * x
    series = 2 / math.sqrt(math.pi) * x * (1 + square * (square / 10 - 1 / 3))
    return select(abs(x) < _SERIES_BELOW, series, 1 - erfc(x))


@function(FLOAT)
def tan(x: Expr) -> Expr:
    return sin(x) / cos(x)


def _other_side(x: Expr) -> Expr:
    """Of a right triangle whose longest side is 1."""
    return sqrt((1 - x) * (1 + x))


@function(FLOAT)
def asin(x: Expr) -> Expr:
    return atan2(x, _other_side(x))


@function(FLOAT)
def acos(x: Expr) -> Expr:
    return atan2(_other_side(x), x)


@function(FLOAT)
def atan(x: Expr) -> Expr:
    return atan2(x, Literal(1, x.dtype))


@function(FLOAT)
def sinh(x: Expr) -> Expr:
    """As 2 sinh(x/2) cosh(x/2), since exp(x) overflows before the result does."""
    rising = expm1(x / 2)
    falling = expm1(-x / 2)
    return (rising - falling) * (1 + (rising + falling) / 2)


@function(FLOAT)
def cosh(x: Expr) -> Expr:
    """exp(x) overflows before the result does."""
    root = exp(abs(x) / 2)
    return root / 2 * root + 0.5 / (root * root)


@function(FLOAT)
def asinh(x: Expr) -> Expr:
    size = abs(x)
    near = log1p(size + x * x / (1 + sqrt(1 + x * x)))
    return _with_sign_of(x, select(size > _SQUARE_SWAMPS_ONE, log(size) + math.log(2), near))


@function(FLOAT)
def acosh(x: Expr) -> Expr:
    near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return select(x > _SQUARE_SWAMPS_ONE, log(x) + math.log(2), near)


@function(FLOAT)
def atanh(x: Expr) -> Expr:
    return (log1p(x) - log1p(-x)) / 2


# Activations.


@function(FLOAT)
def softsign(x: Expr) -> Expr:
    return x / (1 + abs(x))


@function(FLOAT)
def softplus(x: Expr) -> Expr:
    return Primitive.MAXIMUM(x, 0) + log1p(exp(-abs(x)))


@function(FLOAT)
def selu(x: Expr) -> Expr:
    return _SELU_SCALE * select(x < 0, _SELU_ALPHA * Primitive.EXPM1(x), x)
