"""The fixed-point arithmetic of LiteRT's reference kernels, reproduced bit for bit.

Qm.n is an integer read as having m whole bits and n fractional ones.
"""

import math
from typing import NamedTuple

import numpy as np

from nnrun.expr.expression import Expr, Literal, Primitive, Value, cast, clamp, function, select
from nnrun.expr.functions import maximum, minimum
from nnrun.graph import require
from nnrun.graph.types import INTEGER

INT8 = (-(2**7), 2**7 - 1)
INT16 = (-(2**15), 2**15 - 1)
ONE = INT16[1]  # As near as Q0.15 comes.


class Rescale(NamedTuple):
    """A real factor as multiplier * 2**(shift - 31), with the multiplier in [2**30, 2**31)."""

    multiplier: int
    shift: int

    @classmethod
    def of(cls, factor: float) -> "Rescale":
        require(0 <= factor < 2**30, f"its scales call for the factor {factor:g}, which fixed point cannot hold")
        fraction, shift = math.frexp(factor)
        multiplier = math.floor(fraction * 2**31 + 0.5)
        if multiplier == 2**31:
            multiplier //= 2
            shift += 1
        return cls(multiplier, shift) if shift >= -31 else cls(0, 0)

    @classmethod
    def of_product(cls, a: float, b: float, divisor: float) -> "Rescale":
        """LiteRT works these out in float32."""
        with np.errstate(all="ignore"):
            return cls.of(float(np.float32(a) * np.float32(b) / np.float32(divisor)))

    @property
    def parameters(self) -> tuple[np.generic, ...]:
        """The multiplier, the shift to the left and the shift to the right."""
        return np.int32(self.multiplier), np.int32(max(self.shift, 0)), np.int32(max(-self.shift, 0))

    def in_halves(self, largest: int) -> tuple[np.generic, ...] | None:
        """The parameters of `multiply_in_halves`, if that is exact for values up to this magnitude.

        The multiplier is cut at bit 16. Both roundings become one addend for each sign, and one shift.
        """
        shift = 14 - self.shift
        if largest >= 2**16 or not 0 < shift < 32:
            return None
        high = (self.multiplier + 2**15) >> 16
        first_half = 1 << min(shift - 1, 13)
        second_half = 1 << shift - 1 if self.shift < 0 else 0
        addends = second_half + first_half, abs(second_half - first_half)
        return tuple(map(np.int32, (high, self.multiplier - (high << 16), *addends, shift)))


_HALF = Rescale.of(0.5)


def wide(x: Expr) -> Expr:
    return cast(x, np.int32)


@function(INTEGER)
def shift_right(x: Expr, bits: Expr) -> Expr:
    """Rounds ties away from zero."""
    mask = (1 << bits) - 1
    threshold = (mask >> 1) + cast(x < 0, x.dtype)
    return (x >> bits) + cast((x & mask) > threshold, x.dtype)


def rounded_product(a: Expr, b: Value, bits: int) -> Expr:
    return (a * b + (1 << bits - 1)) >> bits


def product(a: Expr, b: Value, bits: int) -> Expr:
    """Of two fractions of `bits` bits, held in a type that is twice as wide. Rounds ties up, and saturates."""
    return minimum(rounded_product(a, b, bits), (1 << bits) - 1)


def shift_left(x: Expr, count: int, bits: int = 15) -> Expr:
    """Saturates as a fraction of `bits` bits."""
    return clamp(x << count, -(1 << bits), (1 << bits) - 1)


def _high_product(x: Expr, multiplier: Expr, left: Expr) -> Expr:
    return rounded_product(cast(x << left, np.int64), cast(multiplier, np.int64), 31)


@function(INTEGER)
def multiply_and_shift(x: Expr, multiplier: Expr, left: Expr, right: Expr) -> Expr:
    return shift_right(wide(_high_product(x, multiplier, left)), right)


@function(INTEGER)
def multiply_and_shift_ties_up(x: Expr, multiplier: Expr, left: Expr, right: Expr) -> Expr:
    right = cast(right, np.int64)
    return wide((_high_product(x, multiplier, left) + (1 << right >> 1)) >> right)


@function(INTEGER)
def multiply_in_halves(x: Expr, high: Expr, low: Expr, rising: Expr, falling: Expr, shift: Expr) -> Expr:
    """`multiply_and_shift` without a 64-bit product, which vector units are slow at. See `Rescale.in_halves`."""
    scaled = (x * high + (x * low >> 16)) >> 1
    return (scaled + select(x < 0, falling, rising)) >> shift


def rescale(x: Expr, by: Rescale, largest: int = 2**31) -> Expr:
    """Rounds twice, as LiteRT does. It is quicker if the magnitude of `x` is known to be small."""
    x = wide(x)
    if by == _HALF:  # As for one side of every sum. It needs no 64-bit product.
        return x - (x >> 1)
    if halves := by.in_halves(largest):
        return multiply_in_halves(x, *halves)
    return multiply_and_shift(x, *by.parameters)


def rescale_ties_up(x: Expr, by: Rescale) -> Expr:
    """Rounds twice, and ties up both times, as LiteRT's optimised matrix product does on x86."""
    return multiply_and_shift_ties_up(wide(x), *by.parameters)


def inverse_root(x: Expr) -> tuple[Expr, Expr]:
    """1 / sqrt(x) of a positive int64, as a multiplier and a shift to the right. Newton's method, in Q3.28."""
    pairs = (Primitive.BIT_LENGTH(x) - 28) >> 1  # Of bits, that bring x into [2**27, 2**29).
    half = shift_right(x >> maximum(2 * pairs, 0) << maximum(-2 * pairs, 0) >> 1, 1)
    estimate: Expr = Literal(1 << 28, x.dtype)
    for _ in range(5):
        cube = shift_left(product(product(estimate, estimate, 31), estimate, 31), 6, 31)
        estimate = shift_left(product(estimate, 3 << 27, 31) - product(half, cube, 31), 3, 31)
    shift = pairs + 11
    multiplier = product(estimate, round(2**30.5), 31) << maximum(-shift, 0)
    return wide(select(x > 1, multiplier, 2**31 - 1)), wide(select(x > 1, maximum(shift, 0), 0))
