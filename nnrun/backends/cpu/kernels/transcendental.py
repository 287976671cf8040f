"""Functions for formulas that would otherwise call libm, which stops a loop from vectorising.

NaN in gives NaN out. Coefficients are minimax fits, good to a few units in the last place.
"""

import math
from typing import Any

from numpy import float32, int32

from nnrun.backends.cpu.kernels.language import bits_of, float_from_bits, fused, polynomial
from nnrun.backends.cpu.kernels.scalar import HALF, ONE, clamp

INFINITY, NAN = float32(math.inf), float32(math.nan)
_ROUNDER = float32(1.5 * 2**23 + 126)  # Adding it leaves a rounded number, plus 126, in the low bits.
_LOG2_E, _LN2_HIGH, _LN2_LOW = (float32(1 / math.log(2)), float32(0.693359375), float32(math.log(2) - 0.693359375))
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
