"""The fixed-point arithmetic of LiteRT's reference kernels, reproduced bit for bit.

Qm.n is an integer read as having m whole bits and n fractional ones.
"""

import functools
import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array
from nnrun.ops.base import require

INT16 = (-(2**15), 2**15 - 1)
ONE = INT16[1]  # As near as Q0.15 comes.


class Rescale(NamedTuple):
    """A real factor as multiplier * 2**(shift - 31), with the multiplier in [2**30, 2**31)."""

    multiplier: int
    shift: int

    @classmethod
    def of(cls, factor: Any) -> "Rescale":
        require(0 <= factor < 2**30, f"its scales call for the factor {factor:g}, which fixed point cannot hold")
        fraction, shift = math.frexp(factor)
        multiplier = math.floor(fraction * 2**31 + 0.5)
        if multiplier == 2**31:
            multiplier, shift = multiplier // 2, shift + 1
        return cls(multiplier, shift) if shift >= -31 else cls(0, 0)


def shift_right(x: Any, bits: int) -> Any:
    """Rounds ties away from zero."""
    return (np.int64(x) + (1 << bits - 1) - (x < 0)) >> bits if bits else x


def product(a: Any, b: Any, bits: int = 15) -> Any:
    """Of two fractions of `bits` bits. Rounds ties up."""
    return np.minimum((np.int64(a) * b + (1 << bits - 1)) >> bits, (1 << bits) - 1)


def _shift_left(x: Any, bits: int, width: int = 15) -> Any:
    return np.clip(x << bits, -(1 << width), (1 << width) - 1)


def _constant(real: float) -> int:
    return round(real * 2**15)


def _exp(x: Array, whole_bits: int) -> Array:
    """Of x <= 0, in Q0.15: a Taylor series on the last quarter, times a constant for each bit above it."""
    quarter = 1 << 13 - whole_bits
    rest = (x & quarter - 1) - quarter
    t = _shift_left(rest, whole_bits) + _constant(1 / 8)
    square = product(t, t)
    higher = product(shift_right(product(square, square), 2) + product(square, t), _constant(1 / 3))
    centre = _constant(math.exp(-1 / 8))
    result = np.minimum(centre + product(centre, t + shift_right(higher + square, 1)), ONE)
    for bit in range(min(whole_bits + 2, 7)):
        result = np.where((rest - x) & quarter << bit, product(result, _constant(math.exp(-(2**bit) / 4))), result)
    return np.select([x == 0, x < -32 << 15 - whole_bits], [ONE, 0], result)


def _twice_reciprocal(x: Array) -> Array:
    """2 / (1 + x) in Q2.13, by three steps of Newton's method."""
    half = (x + ONE + 1) >> 1
    estimate = _constant(48 / 17 / 4) + product(half, _constant(-32 / 17 / 4))
    for _ in range(3):
        estimate = estimate + _shift_left(product(estimate, (1 << 13) - product(half, estimate)), 2)
    return estimate


def _every_int16() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.int64)


@functools.cache
def logistic_table() -> Array:
    """From Q3.12, indexed by its bits, to Q0.15."""
    x = _every_int16()
    upper = _shift_left(_twice_reciprocal(_exp(-np.abs(x), 3)), 1)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 1 << 14).astype(np.int16)


@functools.cache
def tanh_table(whole_bits: int) -> Array:
    x = _every_int16()
    return (np.sign(x) * _shift_left(_twice_reciprocal(_exp(-np.abs(x), whole_bits + 1)) - (1 << 13), 2)).astype(
        np.int16
    )


def inverse_root(x: int) -> Rescale:
    """1 / sqrt(x), by five steps of Newton's method in Q3.28."""
    if x <= 1:
        return Rescale(2**31 - 1, 0)
    pairs = (x.bit_length() - 28) // 2  # Of bits, that bring x into [2**27, 2**29).
    half = shift_right((x >> 2 * pairs if pairs > 0 else x << -2 * pairs) >> 1, 1)
    times: Callable[[Any, Any], Any] = functools.partial(product, bits=31)
    estimate = 1 << 28
    for _ in range(5):
        cube = _shift_left(times(times(estimate, estimate), estimate), 6, 31)
        estimate = _shift_left(times(3 << 27, estimate) - times(half, cube), 3, 31)
    multiplier, shift = int(times(estimate, round(2**30.5))), 11 + pairs
    return Rescale(multiplier << max(-shift, 0), -max(shift, 0))


class Integers:
    """Integer formulas are written once, with +, -, * and these methods. This runs them on arrays; the
    native backend has a twin that turns them into kernels. Values are int32, and wrap as that does."""

    clip = staticmethod(np.clip)
    operand = staticmethod(attrgetter("value"))

    @staticmethod
    def keep(x: Any) -> Any:
        """Marks a 16-bit value that is used more than once."""
        return x

    @staticmethod
    def wide(x: Any) -> Any:
        return np.asarray(x).astype(np.int32)

    @classmethod
    def shift_right(cls, x: Any, bits: int) -> Any:
        return cls.wide(shift_right(x, bits))

    @classmethod
    def rescale(cls, x: Any, by: Rescale) -> Any:
        """Rounds twice, as LiteRT does."""
        return cls.shift_right(product(cls.wide(x) << max(by.shift, 0), by.multiplier, 31), max(-by.shift, 0))

    @classmethod
    def rescale_ties_up(cls, x: Any, by: Rescale) -> Any:
        """Rounds twice, and ties up both times, as LiteRT's optimised matrix product does on x86."""
        right = max(-by.shift, 0)
        return cls.wide((product(cls.wide(x) << max(by.shift, 0), by.multiplier, 31) + (1 << right >> 1)) >> right)

    @classmethod
    def look_up(cls, table: Array, x: Any) -> Any:
        return cls.wide(table[x])

    @classmethod
    def normalise(cls, x: Array, weights: Array, bias: Array, least_variance: int) -> Any:
        """Layer norm of each row, with ten more fractional bits on the way."""
        rows, count = x.astype(np.int64), x.shape[-1]
        means = _towards_zero(rows.sum(-1, keepdims=True) * 1024, count)
        # 2**20 // count is exact only for powers of two. LiteRT truncates it all the same.
        variances = _towards_zero(np.square(rows).sum(-1, keepdims=True) * (2**20 // count) - means**2, 2**20)
        for row, mean, (variance,) in zip(rows, means, variances.tolist(), strict=True):
            row[:] = cls.rescale(1024 * row - mean, inverse_root(variance if variance >= 1 else least_variance))
        return cls.shift_right(cls.wide(rows * weights + bias), 10)


def _towards_zero(x: Array, divisor: int) -> Array:
    return np.sign(x) * (np.abs(x) // divisor)
