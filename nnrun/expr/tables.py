"""LiteRT's 16-bit logistic and tanh, as formulas and as tables with an entry for every argument."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnrun.expr.expression import Expr, Load, Value, cast, select
from nnrun.expr.fixed_point import ONE, rounded_product, shift_left, shift_right, wide
from nnrun.expr.functions import minimum, sign
from nnrun.expr.numpy_renderer import evaluate
from nnrun.graph import Array

_Q13_ONE = 1 << 13


def _q15(real: float) -> int:
    return round(real * 2**15)


def _times(a: Expr, b: Value) -> Expr:
    """No two factors here are both -1, so nothing saturates."""
    return rounded_product(a, b, 15)


def _exp(x: Expr, whole_bits: int) -> Expr:
    """Of x <= 0, in Q0.15: a Taylor series on the last quarter, times a constant for each bit above it."""
    quarter = 1 << 13 - whole_bits
    rest = (x & quarter - 1) - quarter
    t = (rest << whole_bits) + _q15(1 / 8)
    square = _times(t, t)
    higher = _times(shift_right(_times(square, square), 2) + _times(square, t), _q15(1 / 3))
    centre = _q15(math.exp(-1 / 8))
    result = minimum(centre + _times(t + shift_right(higher + square, 1), centre), ONE)
    for bit in range(min(whole_bits + 2, 7)):
        is_set = ((rest - x) & quarter << bit).differs_from(0)
        result = select(is_set, _times(result, _q15(math.exp(-(2**bit) / 4))), result)
    return select(x.equals(0), ONE, select(x < -32 << 15 - whole_bits, 0, result))


def _twice_reciprocal(x: Expr) -> Expr:
    """2 / (1 + x) in Q2.13, by three steps of Newton's method."""
    half = (x + ONE + 1) >> 1
    estimate = _q15(48 / 17 / 4) + _times(half, _q15(-32 / 17 / 4))
    for _ in range(3):
        estimate = estimate + (_times(estimate, _Q13_ONE - _times(half, estimate)) << 2)
    return estimate


def _logistic(x: Expr, whole_bits: int) -> Expr:
    upper = shift_left(_twice_reciprocal(_exp(-abs(x), whole_bits)), 1)
    return select(x > 0, upper, select(x < 0, ONE - upper, _q15(1 / 2)))


def _tanh(x: Expr, whole_bits: int) -> Expr:
    return sign(x) * shift_left(_twice_reciprocal(_exp(-abs(x), whole_bits + 1)) - _Q13_ONE, 2)


class Curve(NamedTuple):
    """From an int16 with `whole_bits` to one in Q0.15."""

    formula: Callable[[Expr, int], Expr]
    whole_bits: int

    def __call__(self, x: Expr) -> Expr:
        return cast(self.formula(wide(x), self.whole_bits), np.int16)

    @property
    def table(self) -> Array:
        """Indexed by the argument's bits."""
        return _table(self)


@functools.cache
def _table(curve: Curve) -> Array:
    return evaluate(curve(Load(np.arange(2**16, dtype=np.uint16).view(np.int16))))


logistic_curve = functools.partial(Curve, _logistic)
tanh_curve = functools.partial(Curve, _tanh)
