"""Kernels of quantised layers that are more than a formula."""

import math
from typing import Any

from numpy import float32, int32, int64

from nnrun.backends.cpu.kernels.language import Routine, Strided, exact, look_up_register, template
from nnrun.backends.cpu.kernels.reductions import add_in_any_order, extremes
from nnrun.backends.cpu.kernels.scalars import maximum

_AT_ONCE = 8


@template
def look_up(pitch: int) -> Routine[..., None]:
    """`x` is unsigned, and the table has an entry for each of its values. Columns' tables are `pitch` apart."""

    @exact
    def kernel(table: Strided, x: Strided, out: Strided) -> None:
        width = x.shape[1]
        for row in range(len(x)):
            for first in range(0, width - _AT_ONCE + 1, _AT_ONCE):
                for i in range(_AT_ONCE):
                    out[row, first + i] = table[pitch * (first + i) + x[row, first + i]]
            for i in range(width & -_AT_ONCE, width):
                out[row, i] = table[pitch * i + x[row, i]]

    return kernel


@template
def look_up_bytes(lanes: int) -> Routine[..., None]:
    """`look_up` from bytes to bytes, for one table and dense rows of at least `lanes`."""

    @exact
    def kernel(table: Strided, x: Strided, out: Strided) -> None:
        width = x.shape[1]
        for row in range(len(x)):
            for first in range(0, width, lanes):
                look_up_register(table, x[row], out[row], min(first, width - lanes), lanes)

    return kernel


@exact
def softmax(powers: Strided, high_powers: Any, x: Strided, picked: Strided, out: Strided, exponent_step: Any) -> None:
    """As `ops.normalisation.IntegerSoftmax`. With `exponent_step` it gives the logarithms.

    `picked` is room for a row of powers. With `high_powers`, `powers` are those of a distance's low byte.
    """
    for row in range(len(x)):
        peak = x[row, 0]
        for i in range(x.shape[1]):
            peak = maximum(peak, x[row, i])
        for i in range(x.shape[1]):
            distance = int64(peak) - int64(x[row, i])
            if high_powers is None:
                picked[i] = powers[distance]
            else:
                picked[i] = high_powers[distance >> 8] * powers[distance & 255]
        total = 0.0
        for i in range(x.shape[1]):
            total = add_in_any_order(total, picked[i])
        if exponent_step is None:
            share = 1 / total
            for i in range(x.shape[1]):
                out[row, i] = picked[i] * share
        else:
            offset = math.log(total)
            for i in range(x.shape[1]):
                out[row, i] = (int32(peak) - int32(x[row, i])) * exponent_step - offset


@exact
def row_ranges(x: Strided, lows: Strided, highs: Strided) -> None:
    """Of each row and zero."""
    for row in range(len(x)):
        lows[row], highs[row] = extremes(x[row], float32(0))
