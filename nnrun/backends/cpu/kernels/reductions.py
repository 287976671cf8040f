"""Kernels that combine the elements of rows or of columns."""

from typing import Any

from numba import float32, int32

from nnrun.backends.cpu.kernels import scalar
from nnrun.backends.cpu.kernels.language import bits_of, convert, exact, float_from_bits, reordered
from nnrun.backends.cpu.kernels.strided import Strided
from nnrun.backends.cpu.kernels.transcendental import exp


@reordered
def _sum(total: Any, x: Any) -> Any:
    return total + x


def _combiner(function: str) -> Any:
    return _sum if function == "add" else getattr(scalar, function)


def along_rows(function: str) -> Any:
    combine = _combiner(function)

    @exact
    def kernel(x: Strided, out: Strided, start: Any, divisor: Any) -> None:
        for row in range(len(x)):
            total = start
            for i in range(x.shape[1]):
                total = convert(combine(total, x[row, i]), start)
            out[row] = total if divisor is None else scalar.divide(total, divisor)

    return kernel


def along_columns(function: str) -> Any:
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
                    totals[column] /= divisor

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
        # A maximum of integers vectorises without giving up NaN, which reaches the result through the sum.
        largest = int32(-(2**31))
        for i in range(width):
            largest = scalar.maximum(largest, scalar.in_order(bits_of(x[row, i])))
        peak, total = float_from_bits(scalar.in_order(largest)), float32(0)
        for i in range(width):
            power = exp((x[row, i] - peak) * beta)
            out[row, i] = power
            total = _sum(total, power)
        share = float32(1) / total
        for i in range(width):
            out[row, i] *= share
