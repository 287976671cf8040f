"""Between floats and integers."""

from typing import NamedTuple

import numpy as np

from nnrun.expr.expression import Expr, Literal, Primitive, bitcast, cast, clamp, function, select
from nnrun.graph import DType
from nnrun.graph.types import FLOAT, INTEGER, integer_range

_SIGN_BIT = -(2**31)
# Just under a half, so that a sum's own rounding cannot carry the float before a tie across.
_ALMOST_HALF_BITS = 0x3EFFFFFF


def saturating_cast(x: Expr, dtype: DType) -> Expr:
    """A float that an integer type cannot hold saturates. NaN becomes the largest integer, as in LiteRT."""
    if x.dtype.kind not in "fc" or dtype.kind not in "iu":
        return cast(x, dtype)
    if x.dtype != np.float64:
        x = cast(x, np.float32)
    lowest, highest = integer_range(dtype)
    beyond = highest + 1  # Unlike `highest`, it is exact as a float.
    largest_below = np.nextafter(x.dtype.type(beyond), x.dtype.type(0))
    return select(x < beyond, cast(clamp(x, lowest, float(largest_below)), dtype), Literal(highest, dtype))


@function(FLOAT)
def round_away(x: Expr, low: Expr, high: Expr) -> Expr:
    """The nearest int32 within whole bounds, with ties away from zero. NaN gives zero."""
    x = select(x.equals(x), clamp(x, low, high), 0)
    half = bitcast(bitcast(x, np.int32) & _SIGN_BIT | _ALMOST_HALF_BITS, np.float32)
    return cast(x + half, np.int32)


def _half_further(a: Expr, b: Expr) -> Expr:
    """The dividend, half of the divisor further from zero."""
    return select(a > 0, a + (b >> 1), a - (b >> 1))


@function(INTEGER)
def rounded_quotient(a: Expr, b: Expr) -> Expr:
    """With ties away from zero. `b` is positive."""
    return _half_further(a, b) / b


@function(INTEGER)
def small_rounded_quotient(a: Expr, b: Expr) -> Expr:
    """The same under 2**22, where a quotient of floats is near enough. Unlike one of integers, it vectorises."""
    return cast(cast(_half_further(a, b), np.float32) / cast(b, np.float32), a.dtype)


@function(FLOAT)
def quantize(x: Expr, scale: Expr, zero_point: Expr, low: Expr, high: Expr) -> Expr:
    """The bounds count steps from the zero point."""
    return round_away(x / scale, low, high) + zero_point


@function(INTEGER)
def dequantize(stored: Expr, scale: Expr, zero_point: Expr) -> Expr:
    return cast(cast(stored, np.int32) - zero_point, np.float32) * scale


@function(INTEGER)
def requantize(sums: Expr, factor: Expr, zero_point: Expr, low: Expr, high: Expr) -> Expr:
    """Scales in floating point and rounds to even, alike on every CPU. The bounds count steps from the zero point.

    The zero point has the result's type, of 16 bits at most.
    """
    steps = clamp(cast(sums, factor.dtype) * factor, low, high)
    rounder = 1.5 * 2 ** np.finfo(factor.dtype).nmant  # It counts in ones, so a sum has an integer in its low bits.
    whole = bitcast(steps + rounder, f"i{factor.dtype.itemsize}")
    return cast(whole, zero_point.dtype) + zero_point


# A hybrid layer rounds each row to 8 bits of its own range. `low` and `high` are the row's extremes, with zero.


def _asymmetric_step(low: Expr, high: Expr) -> Expr:
    return select(low.equals(high), 1, (cast(high, np.float64) - cast(low, np.float64)) / 255)


@function(FLOAT)
def asymmetric_scale(low: Expr, high: Expr) -> Expr:
    return cast(_asymmetric_step(low, high), np.float32)


@function(FLOAT)
def asymmetric_zero_point(low: Expr, high: Expr) -> Expr:
    """A whole number, taken from the end that has the smaller error."""
    step = _asymmetric_step(low, high)
    below, above = (cast(end, np.float64) / step for end in (low, high))
    zero = select(128 - below < 127 + above, -128 - below, 127 - above)
    nearest = clamp(select(zero > 0, zero + 0.5, zero - 0.5), -128, 127)
    return cast(cast(select(zero.equals(zero), nearest, 0), np.int32), np.float32)


@function(FLOAT)
def symmetric_span(low: Expr, high: Expr) -> Expr:
    """What 127 stands for."""
    return select(low.equals(high), 127, Primitive.MAXIMUM(-low, high))


class RowScaling(NamedTuple):
    scale: Expr
    inverse: Expr
    zero_point: Expr

    @classmethod
    def of(cls, low: Expr, high: Expr, asymmetric: bool) -> "RowScaling":
        if asymmetric:
            scale = asymmetric_scale(low, high)
            inverse = 1 / scale
            zero_point = asymmetric_zero_point(low, high)
        else:
            span = symmetric_span(low, high)
            scale = span / 127
            inverse = 127 / span
            zero_point = Literal(0, low.dtype)
        # An infinity has no step to round to, so its row's products are NaN.
        return cls(scale + (scale - scale), inverse, zero_point)

    def stored(self, x: Expr, asymmetric: bool) -> Expr:
        return round_away(self.zero_point + x * self.inverse, -128 if asymmetric else -127, 127)

    def steps(self, x: Expr, asymmetric: bool) -> Expr:
        """The stored value, less the zero point."""
        return self.stored(x, asymmetric) - cast(self.zero_point, np.int32)


@function(INTEGER)
def from_half_bits(bits: Expr) -> Expr:
    return cast(bitcast(bits, np.float16), np.float32)


@function(FLOAT)
def bits_of(x: Expr) -> Expr:
    return bitcast(x, np.int32)


@function(INTEGER)
def from_bits(bits: Expr) -> Expr:
    return bitcast(bits, np.float32)


@function(INTEGER)
def sortable(bits: Expr) -> Expr:
    """Turns a float32's bits into an integer that sorts as the float does, and back."""
    return bits ^ ((bits >> 31) & ~_SIGN_BIT)
