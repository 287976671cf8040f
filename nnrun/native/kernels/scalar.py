"""The functions that formulas are made of, named as in `nnrun.ops.elementwise`.

None has a branch or calls libm, either of which would stop a loop from vectorising; `power`,
`floor_modulo`, `magnitude` and the trigonometric ones are the exceptions. NaN in gives NaN out.
Coefficients are minimax fits, good to a few units in the last place.
"""

import math
import operator
from typing import Any

from numpy import float32, int32, int64, rint

from nnrun.native.kernels.language import (
    CPU,
    bits_of,
    by_kind,
    clamp_by_builtins,
    exact,
    float_builtin,
    float_from_bits,
    fused,
    int32_instruction,
    polynomial,
)

ONE, HALF = float32(1), float32(0.5)
INFINITY, NAN = float32(math.inf), float32(math.nan)
sqrt, floor, ceil, nearest_whole, sin, cos = map(float_builtin, ("sqrt", "floor", "ceil", "rint", "sin", "cos"))
_shl, _ashr = int32_instruction("shl"), int32_instruction("ashr")

add, subtract, multiply, floor_modulo, power = operator.add, operator.sub, operator.mul, operator.mod, operator.pow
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
    return floor(a / b)


@exact
def _integer_floor_of_quotient(a: Any, b: Any) -> Any:
    return -a if b == -1 else a // b  # numba gives 0 where the quotient overflows.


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


_ROUNDER = float32(1.5 * 2**23 + 126)  # Adding it leaves a rounded number, plus 126, in the low bits.
_LOG2_E, _LN2_HIGH, _LN2_LOW = (
    float32(1 / math.log(2)),
    float32(0.693359375),
    float32(math.log(2) - 0.693359375),
)
_twice_exp = polynomial(*(2 * c for c in (1, 0.999999707, 0.499991493, 0.166676369, 0.0418979637, 0.00829026918)))


@fused
def exp(x: Any) -> Any:
    """2**(n-1) * 2 exp(rest). At the ends of the clamp these factors are exactly zero and infinity."""
    x = clamp(x, float32(-87.3), float32(89))
    shifted = x * _LOG2_E + _ROUNDER
    n = shifted - _ROUNDER
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    return _twice_exp(rest) * float_from_bits(int32(bits_of(shifted) << 23))


_LN2, _ROOT_HALF, _ROOT_HALF_BITS = float32(math.log(2)), float32(math.sqrt(0.5)), 0x3F3504F3
_twice_atanh_over_x = polynomial(*(2 * c for c in (1, 0.333333881, 0.199887803, 0.149356666)))


@fused
def log(x: Any) -> Any:
    """x is 2**n * m with m near 1, and log m = 2 atanh((m-1)/(m+1))."""
    n = int32(int32(bits_of(x) - _ROOT_HALF_BITS) >> 23)
    m = float_from_bits(int32(bits_of(x) - (n << 23)))
    ratio = (m - ONE) / (m + ONE)
    result = float32(n) * _LN2 + ratio * _twice_atanh_over_x(ratio * ratio)
    result = result if x < INFINITY else x
    result = -INFINITY if x == float32(0) else result
    return NAN if x < float32(0) else result


@fused
def logistic(x: Any) -> Any:
    return ONE / (ONE + exp(-x))


@fused
def elu(x: Any) -> Any:
    return exp(x) - ONE if x < float32(0) else x


_tanh_above = polynomial(1, 0.133839701, 0.00349898396, 2.06610607e-05, 1.34195375e-08)
_tanh_below = polynomial(1, 0.467172916, 0.0258901604, 0.000329101845, 7.80461398e-07)


@fused
def tanh(x: Any) -> Any:
    x = clamp(x, float32(-10), float32(10))
    return clamp(x * _tanh_above(x * x) / _tanh_below(x * x), -ONE, ONE)


_erf_above = polynomial(
    *(2 / math.sqrt(math.pi) * c for c in (1, 0.169263604, 0.0467939888, 0.00335337987, 0.000251751964, 1.79853976e-06))
)
_erf_below = polynomial(1, 0.502596504, 0.114328882, 0.0150069415, 0.0011646842, 3.78357607e-05)


@fused
def _erf(x: Any) -> Any:
    x = clamp(x, float32(-4.2), float32(4.2))
    return clamp(x * _erf_above(x * x) / _erf_below(x * x), -ONE, ONE)


@fused
def gelu(x: Any) -> Any:
    return HALF * x * (ONE + _erf(x * _ROOT_HALF))


@fused
def gelu_tanh(x: Any) -> Any:
    return HALF * x * (ONE + tanh(float32(math.sqrt(2 / math.pi)) * (x + float32(0.044715) * x * x * x)))


_HALF_REBIAS = float32(2.0**-112)  # The exponents' biases are 15 and 127.


@exact
def widen_half(bits: Any) -> Any:
    """A float16, given as its bits. Its denormals are normal in float32, so none may be flushed."""
    magnitude = int32(bits & 0x7FFF)
    value = float_from_bits(int32((magnitude << 13) + (224 << 23)))
    value = value if magnitude >= 0x7C00 else value * _HALF_REBIAS
    value = float32(magnitude) * float32(2.0**-24) if magnitude < 0x400 else value
    return -value if bits & 0x8000 else value


@exact
def narrow_to_half(x: Any) -> Any:
    """The bits of the nearest float16; ties go to even."""
    magnitude = int32(bits_of(x) & 0x7FFFFFFF)
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    tiny = bits_of(float_from_bits(magnitude) + HALF) - bits_of(HALF)  # The sum rounds at a denormal's last place.
    bits = tiny if magnitude < (113 << 23) else clamp(normal, 0, 0x7C00)
    return (0x7E00 if x != x else bits) | ((bits_of(x) >> 16) & 0x8000)


@exact
def in_order(bits: Any) -> Any:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@exact
def round_away(x: Any, low: Any, high: Any) -> Any:
    """The nearest int32 within whole bounds, with ties away from zero. NaN gives zero."""
    x = clamp(x, low, high) if x == x else float32(0)
    # Just under a half, so that the sum's own rounding cannot carry the float before a tie across.
    return int32(x + float_from_bits(int32(bits_of(x) & -(2**31) | 0x3EFFFFFF)))


@exact
def round_to_even(x: Any) -> Any:
    return int32(rint(x))


@exact
def shift_right(x: Any, bits: Any) -> Any:
    """Rounds ties away from zero."""
    mask = int32(_shl(int32(1), bits) - 1)
    return int32(_ashr(x, bits) + (int32(x & mask) > int32((mask >> 1) + (x < 0))))


@exact
def _high_product(x: Any, multiplier: Any, left: Any) -> Any:
    return int32((int64(_shl(x, left)) * multiplier + 2**30) >> 31)


@exact
def rescale(x: Any, multiplier: Any, left: Any, right: Any) -> Any:
    return shift_right(_high_product(x, multiplier, left), right)


@exact
def rescale_ties_up(x: Any, multiplier: Any, left: Any, right: Any) -> Any:
    return (_high_product(x, multiplier, left) + (1 << right >> 1)) >> right


@exact
def halve(x: Any) -> Any:
    return x - (x >> 1)
