"""The plain functions that formulas are made of, named as in `nnrun.ops.elementwise`.

All vectorise, but for `power`, `floor_modulo`, `magnitude` and the trigonometric ones, which call libm.
"""

import math
import operator
from typing import Any

from numpy import float32, float64, int32, int64
from numpy import floor as wide_floor

from nnrun.backends.cpu.kernels.language import (
    CPU,
    bits_of,
    by_kind,
    clamp_by_builtins,
    exact,
    float_builtin,
)

ONE, HALF = float32(1), float32(0.5)
sqrt, floor, ceil, nearest_whole, sin, cos = map(float_builtin, ("sqrt", "floor", "ceil", "rint", "sin", "cos"))

add, subtract, multiply, floor_modulo = operator.add, operator.sub, operator.mul, operator.mod
equal, not_equal, less, less_equal = operator.eq, operator.ne, operator.lt, operator.le
greater, greater_equal = operator.gt, operator.ge
logical_and, logical_or, logical_not = operator.and_, operator.or_, operator.not_
bitwise_xor, bitwise_shift = operator.xor, operator.rshift
negate, absolute, magnitude, atan2 = operator.neg, abs, abs, math.atan2


@exact
def same(x: Any) -> Any:
    return x


@exact
def replace(old: Any, new: Any) -> Any:
    return new


@exact
def real_part(x: Any) -> Any:
    return x.real


@exact
def imaginary_part(x: Any) -> Any:
    return x.imag


@exact
def _quotient(a: Any, b: Any) -> Any:
    return a / b


@exact
def _integer_quotient(a: Any, b: Any) -> Any:
    return _integer_floor_of_quotient(a, b) + ((a % b != 0) & ((a < 0) != (b < 0)))  # Towards zero.


@exact
def _floor_of_quotient(a: Any, b: Any) -> Any:
    return float32(wide_floor(float64(a) / float64(b)))


@exact
def _integer_floor_of_quotient(a: Any, b: Any) -> Any:
    return -a if b == -1 else a // b  # numba gives 0 where the quotient overflows.


@exact
def _real_power(base: Any, exponent: Any) -> Any:
    return base**exponent


@exact
def _integer_power(base: Any, exponent: Any) -> Any:
    """By repeated squaring. The exponent is not negative."""
    result, factor, bits = int64(1), int64(base), int64(exponent)
    while bits > 0:
        result *= factor if bits & 1 else 1
        factor *= factor
        bits >>= 1
    return result


power = by_kind(floats=_real_power, integers=_integer_power)
divide = by_kind(floats=_quotient, integers=_integer_quotient)
floor_divide = by_kind(floats=_floor_of_quotient, integers=_integer_floor_of_quotient)


@exact
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


@exact
def minimum(a: Any, b: Any) -> Any:
    return a if (a < b) | (a != a) else b


@exact
def maximum(a: Any, b: Any) -> Any:
    return a if (a > b) | (a != a) else b


@exact
def _clamp_by_comparing(x: Any, low: Any, high: Any) -> Any:
    x = low if x < low else x
    return high if x > high else x


@exact
def _clamp_by_builtins(x: Any, low: Any, high: Any) -> Any:
    return clamp_by_builtins(x, low, high)


# Each form keeps NaN, and is two instructions on its own architecture but more on the other.
clamp = by_kind(_clamp_by_builtins, _clamp_by_comparing) if CPU.is_arm else _clamp_by_comparing


@exact
def bounded(x: Any, low: Any, high: Any) -> Any:
    if low is None:
        return x
    return clamp(x, low, high)


@exact
def rounded_quotient(a: Any, b: Any) -> Any:
    """Of integers, with ties away from zero. `b` is positive."""
    return _integer_quotient(a + b // 2 if a > 0 else a - b // 2, b)


@exact
def square(x: Any) -> Any:
    return x * x


@exact
def squared_difference(a: Any, b: Any) -> Any:
    return (a - b) * (a - b)


@exact
def rsqrt(x: Any) -> Any:
    return ONE / sqrt(x)


@exact
def prelu(x: Any, slope: Any) -> Any:
    return x if x >= float32(0) else x * slope


@exact
def hard_swish(x: Any) -> Any:
    return x * clamp(x * float32(1 / 6) + HALF, float32(0), ONE)


@exact
def sign(x: Any) -> Any:
    return ONE if x > 0 else -ONE if x < 0 else float32(x)


@exact
def sign_bit(x: Any) -> Any:
    return ONE if bits_of(x) < 0 else float32(0)


@exact
def in_order(bits: Any) -> Any:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
