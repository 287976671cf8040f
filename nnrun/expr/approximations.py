"""What compiled code has in place of the primitives that would call a library, which stops a loop from vectorising.

NaN in gives NaN out. Coefficients are minimax fits for float32, good to a few units in the last place.
"""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.expr.expression import Expr, Function, Literal, Primitive, bitcast, cast, clamp, function, select

_FRACTION_BITS = 23


def _polynomial(x: Expr, coefficients: Sequence[float], factor: float = 1) -> Expr:
    """By Horner's rule. The constant comes first."""
    total: Expr = Literal(factor * coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + factor * coefficient
    return total


_ROUNDER = 1.5 * 2**_FRACTION_BITS + 126  # Adding it leaves a rounded number, plus 126, in the low bits.
_LN2_HIGH = 0.693359375  # So short that its multiples are exact.
_EXP = 1, 0.999999707, 0.499991493, 0.166676369, 0.0418979637, 0.00829026918
_EXP_RANGE = -87.3, 89


def _exp(x: Expr, ln2_parts: Sequence[float]) -> Expr:
    """2**(n-1) * 2 exp(rest). At the ends of the range these factors are exactly zero and infinity."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    n = shifted - _ROUNDER
    for part in ln2_parts:
        x -= n * part
    return _polynomial(x, _EXP, 2) * bitcast(bitcast(shifted, np.int32) << _FRACTION_BITS, np.float32)


@function(fused=True)
def exp(x: Expr) -> Expr:
    return _exp(clamp(x, *_EXP_RANGE), (_LN2_HIGH, math.log(2) - _LN2_HIGH))


@function(fused=True)
def exp_of_negative(x: Expr) -> Expr:
    """For a softmax, whose argument is a difference, and so has an error of its own that grows with its size."""
    return _exp(select(x < _EXP_RANGE[0], _EXP_RANGE[0], x), (math.log(2),))


@function(fused=True)
def expm1(x: Expr) -> Expr:
    return exp(x) - 1


_ROOT_HALF_BITS = 0x3F3504F3
_ATANH_OVER_X = 1, 0.333333881, 0.199887803, 0.149356666


@function(fused=True)
def log(x: Expr) -> Expr:
    """x is 2**n * m with m near 1, and log m = 2 atanh((m-1)/(m+1))."""
    bits = bitcast(x, np.int32)
    n = (bits - _ROOT_HALF_BITS) >> _FRACTION_BITS
    m = bitcast(bits - (n << _FRACTION_BITS), np.float32)
    ratio = (m - 1) / (m + 1)
    result = cast(n, np.float32) * math.log(2) + ratio * _polynomial(ratio * ratio, _ATANH_OVER_X, 2)
    result = select(x < math.inf, result, x)
    result = select(x.equals(0), -math.inf, result)
    return select(x < 0, math.nan, result)


_TANH_ABOVE = 1, 0.133839701, 0.00349898396, 2.06610607e-05, 1.34195375e-08
_TANH_BELOW = 1, 0.467172916, 0.0258901604, 0.000329101845, 7.80461398e-07


@function(fused=True)
def tanh(x: Expr) -> Expr:
    x = clamp(x, -10, 10)
    square = x * x
    return clamp(x * _polynomial(square, _TANH_ABOVE) / _polynomial(square, _TANH_BELOW), -1, 1)


_ERF_ABOVE = 1, 0.169263604, 0.0467939888, 0.00335337987, 0.000251751964, 1.79853976e-06
_ERF_BELOW = 1, 0.502596504, 0.114328882, 0.0150069415, 0.0011646842, 3.78357607e-05


@function(fused=True)
def erfc(x: Expr) -> Expr:
    x = clamp(x, -4.2, 4.2)
    square = x * x
    erf = x * _polynomial(square, _ERF_ABOVE, 2 / math.sqrt(math.pi)) / _polynomial(square, _ERF_BELOW)
    return 1 - clamp(erf, -1, 1)


_TURN_DIGITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410  # The first 192 bits of 1 / (2 pi).
_PIECE_BITS = 29  # A float32 times such a piece is exact in float64.
_TURN_PIECES = [
    math.ldexp(_TURN_DIGITS >> 192 - end & (1 << _PIECE_BITS) - 1, -end) for end in range(31, 192, _PIECE_BITS)
]
_SINE_OVER_TURNS = [(-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]


def _fraction(x: Expr) -> Expr:
    return x - Primitive.ROUND_TO_EVEN(x)


def _turns(x: Expr) -> Expr:
    """The angle as a float64 from -1/2 to 1/2. Whole turns leave each product exactly, so no angle is too large."""
    *products, last = (cast(x, np.float64) * piece for piece in _TURN_PIECES)
    return _fraction(sum(map(_fraction, reversed(products)), last))


def _sine_of_turns(turns: Expr) -> Expr:
    """From -1/4 to 1/4, by Taylor's series."""
    turns = cast(turns, np.float32)
    return clamp(turns * _polynomial(turns * turns, _SINE_OVER_TURNS), -1, 1)


@function(fused=True)
def sin(x: Expr) -> Expr:
    turns = _turns(x)
    return _sine_of_turns(2 * clamp(turns, -0.25, 0.25) - turns)


@function(fused=True)
def cos(x: Expr) -> Expr:
    return _sine_of_turns(0.25 - abs(_turns(x)))


_HALF_SIGN = 0x8000
_HALF_INFINITY = 0x7C00
_HALF_NAN = 0x7E00
_HALF_LEAST_NORMAL = 0x400
_SPARE_BITS = 13  # That float32's fraction has beyond float16's.
_REBIAS = 127 - 15


@function()
def widen_half(x: Expr) -> Expr:
    """float16's denormals are normal in float32, so none may be flushed."""
    bits = cast(bitcast(x, np.uint16), np.int32)
    magnitude = bits & ~_HALF_SIGN
    # With twice the difference in bias, the highest exponent becomes float32's highest.
    value = bitcast((magnitude << _SPARE_BITS) + (2 * _REBIAS << _FRACTION_BITS), np.float32)
    value = select(magnitude >= _HALF_INFINITY, value, value * 2.0**-_REBIAS)
    value = select(magnitude < _HALF_LEAST_NORMAL, cast(magnitude, np.float32) * 2.0**-24, value)
    return select((bits & _HALF_SIGN).equals(0), value, -value)


@function()
def narrow_to_half(x: Expr) -> Expr:
    """Ties go to even."""
    magnitude = bitcast(abs(x), np.int32)
    rounding = (2 ** (_SPARE_BITS - 1) - 1) + ((magnitude >> _SPARE_BITS) & 1)
    normal = clamp((magnitude - (_REBIAS << _FRACTION_BITS) + rounding) >> _SPARE_BITS, 0, _HALF_INFINITY)
    half = Literal(0.5, x.dtype)
    denormal = bitcast(abs(x) + half, np.int32) - bitcast(half, np.int32)  # The sum rounds at a denormal's last place.
    bits = select(magnitude < (_REBIAS + 1 << _FRACTION_BITS), denormal, normal)
    bits = select(x.equals(x), bits, _HALF_NAN) | ((bitcast(x, np.int32) >> 16) & _HALF_SIGN)
    return bitcast(cast(bits, np.uint16), np.float16)


_TRANSCENDENTAL = {
    Primitive.EXP: exp,
    Primitive.EXPM1: expm1,
    Primitive.LOG: log,
    Primitive.TANH: tanh,
    Primitive.ERFC: erfc,
    Primitive.SIN: sin,
    Primitive.COS: cos,
}


def substitute(primitive: Primitive) -> Function | None:
    return _TRANSCENDENTAL.get(primitive)
