"""Kernels that combine the elements of rows or of columns."""

from collections.abc import Callable
from typing import Any

from numpy import float32, int32, uint32

from nnrun.backends.cpu.kernels.language import Routine, Strided, convert, exact, reordered, scalar, template
from nnrun.backends.cpu.kernels.scalars import bits_of, divide, exp_of_negative, from_bits, maximum, minimum, sortable
from nnrun.expr import Function, functions


@reordered
def add_in_any_order(total: Any, x: Any) -> Any:
    return total + x


def _combiner(function: Function) -> Callable[..., Any]:
    return add_in_any_order if function is functions.add else scalar(function)


@exact
def extremes(x: Strided, start: Any) -> tuple[Any, Any]:
    """The least and the greatest of `start` and a row of floats. If there is a NaN, one of the two is NaN.

    Comparisons of floats do not vectorise without giving up NaN. As integers, positive floats are in order, and
    negative ones in reverse.
    """
    least = greatest = bits_of(start)
    most_negative = uint32(least)
    for i in range(len(x)):
        bits = bits_of(x[i])
        least = minimum(least, bits)
        greatest = maximum(greatest, bits)
        most_negative = maximum(most_negative, uint32(bits))
    low = int32(most_negative) if least < 0 else least
    high = least if greatest < 0 else greatest
    return from_bits(low), from_bits(high)


@template
def extreme_of_rows(function: Function) -> Routine[..., None]:
    """`along_rows` for the minimum or maximum of floats, on integers that are in the same order."""
    combine = scalar(function)
    nans = int32(2**23 - 1 if function is functions.minimum else 1 - 2**23)  # Those of one sign wrap to the others.

    @exact
    def kernel(x: Strided, out: Strided, start: Any, divisor: None) -> None:
        for row in range(len(x)):
            best = int32(sortable(bits_of(start)) + nans)
            for i in range(x.shape[1]):
                best = combine(best, sortable(bits_of(x[row, i])) + nans)
            out[row] = from_bits(sortable(int32(best - nans)))

    return kernel


@template
def along_rows(function: Function) -> Routine[..., None]:
    combine = _combiner(function)

    @exact
    def kernel(x: Strided, out: Strided, start: Any, divisor: Any) -> None:
        for row in range(len(x)):
            total = start
            for i in range(x.shape[1]):
                total = convert(combine(total, x[row, i]), start)
            out[row] = total if divisor is None else divide(total, divisor)

    return kernel


@template
def along_columns(function: Function) -> Routine[..., None]:
    combine = _combiner(function)

    @exact
    def kernel(x: Strided, out: Strided, start: Any, divisor: Any) -> None:
        for outer in range(len(x)):
            totals = out[outer]
            for column in range(len(totals)):
                totals[column] = start
            rows = x[outer]
            for first in range(0, len(rows) - 3, 4):  # Four at once, since each pass waits for the last one's totals.
                for column in range(len(totals)):
                    upper = combine(convert(rows[first, column], start), rows[first + 1, column])
                    lower = combine(convert(rows[first + 2, column], start), rows[first + 3, column])
                    totals[column] = combine(totals[column], combine(upper, lower))
            for row in range(len(rows) & -4, len(rows)):
                for column in range(len(totals)):
                    totals[column] = combine(totals[column], rows[row, column])
            if divisor is not None:
                for column in range(len(totals)):
                    totals[column] = divide(totals[column], divisor)

    return kernel


@exact
def running_sum(x: Strided, out: Strided) -> None:
    for outer in range(len(x)):
        if x.shape[2] == 1 and x.shape[1]:  # The total then stays in a register.
            total = out[outer, 0, 0] = x[outer, 0, 0]
            for row in range(1, x.shape[1]):
                total = out[outer, row, 0] = convert(total + x[outer, row, 0], total)
            continue
        for row in range(x.shape[1]):
            for column in range(x.shape[2]):
                term = x[outer, row, column]
                out[outer, row, column] = out[outer, row - 1, column] + term if row else term


@exact
def softmax(x: Strided, out: Strided, beta: float) -> None:
    rows, width = x.shape
    for row in range(rows):
        low, high = extremes(x[row], x[row, 0])
        peak = low if beta < 0 else high  # A NaN that is not the peak reaches the result through the sum.
        total = float32(0)
        for i in range(width):
            power = exp_of_negative((x[row, i] - peak) * beta)
            out[row, i] = power
            total = add_in_any_order(total, power)
        share = float32(1) / total
        for i in range(width):
            out[row, i] *= share
