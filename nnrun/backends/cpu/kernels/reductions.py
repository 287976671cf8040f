"""Kernels that combine the elements of rows or of columns."""

from collections.abc import Callable
from typing import Any

from numpy import float32, int32

from nnrun.backends.cpu.kernels.language import Routine, Strided, convert, exact, reordered, scalar, template
from nnrun.backends.cpu.kernels.scalars import divide, exp, from_sort_key, maximum, sort_key
from nnrun.expr import Function, functions


@reordered
def _sum(total: Any, x: Any) -> Any:
    return total + x


def _combiner(function: Function) -> Callable[..., Any]:
    return _sum if function is functions.add else scalar(function)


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
            for row in range(x.shape[1]):
                for column in range(len(totals)):
                    totals[column] = combine(totals[column], x[outer, row, column])
            if divisor is not None:
                for column in range(len(totals)):
                    totals[column] = divide(totals[column], divisor)

    return kernel


@exact
def running_sum(x: Strided, out: Strided) -> None:
    for outer in range(len(x)):
        for row in range(x.shape[1]):
            for column in range(x.shape[2]):
                term = x[outer, row, column]
                out[outer, row, column] = out[outer, row - 1, column] + term if row else term


@exact
def softmax(x: Strided, out: Strided, beta: float) -> None:
    rows, width = x.shape
    for row in range(rows):
        largest = int32(-(2**31))  # A NaN that is not the largest reaches the result through the sum.
        for i in range(width):
            largest = maximum(largest, sort_key(x[row, i]))
        peak = from_sort_key(largest)
        total = float32(0)
        for i in range(width):
            power = exp((x[row, i] - peak) * beta)
            out[row, i] = power
            total = _sum(total, power)
        share = float32(1) / total
        for i in range(width):
            out[row, i] *= share
