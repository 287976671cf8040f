"""Kernels of quantised layers that are more than a formula."""

import math
from typing import Any

from numpy import float32, float64, int32, int64

from nnrun.backends.cpu.kernels import scalar
from nnrun.backends.cpu.kernels.language import bits_of, exact, float_from_bits
from nnrun.backends.cpu.kernels.rounding import rescale, round_away, shift_right
from nnrun.backends.cpu.kernels.scalar import clamp, divide, in_order
from nnrun.backends.cpu.kernels.strided import Strided


@exact
def look_up(table: Strided, x: Strided, out: Strided) -> None:
    """`x` is unsigned, and the table has an entry for each of its values."""
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, i] = table[x[row, i]]


@exact
def softmax(powers: Strided, x: Strided, out: Strided, exponent_step: Any) -> None:
    """As `ops.reductions.IntegerSoftmax`. With `exponent_step` it gives the logarithms."""
    for row in range(len(x)):
        peak = x[row, 0]
        for i in range(x.shape[1]):
            peak = scalar.maximum(peak, x[row, i])
        total = 0.0
        for i in range(x.shape[1]):
            total += powers[int64(peak) - int64(x[row, i])]
        if exponent_step is None:
            share = 1 / total
            for i in range(x.shape[1]):
                out[row, i] = powers[int64(peak) - int64(x[row, i])] * share
        else:
            offset = math.log(total)
            for i in range(x.shape[1]):
                out[row, i] = (int32(peak) - int32(x[row, i])) * exponent_step - offset


@exact
def _extremes(x: Strided) -> tuple[Any, Any]:
    """Of a row and zero. NaN sorts beyond one end or the other."""
    low = high = int32(0)
    for i in range(len(x)):
        key = in_order(bits_of(x[i]))
        low, high = scalar.minimum(low, key), scalar.maximum(high, key)
    return float_from_bits(in_order(low)), float_from_bits(in_order(high))


def quantize_rows(asymmetric: bool) -> Any:
    """As `ops.products.quantize_rows`. `shift` is added to the integers and to their zero points."""
    least = float32(-128 if asymmetric else -127)

    @exact
    def kernel(x: Strided, out: Strided, scales: Strided, zero_points: Strided, shift: Any) -> None:
        for row in range(len(x)):
            low, high = _extremes(x[row])
            if asymmetric:
                step = 1.0 if low == high else (float64(high) - low) / 255
                zero = -128 - low / step if 128 - low / step < 127 + high / step else 127 - high / step
                zero_point = float32(int32(clamp(zero + (0.5 if zero > 0 else -0.5), -128, 127)) if zero == zero else 0)
                scale = float32(step)
                inverse = float32(1) / scale
            else:
                span = float32(127) if low == high else scalar.maximum(-low, high)
                zero_point, scale, inverse = float32(0), span / float32(127), float32(127) / span
            # An infinity has no step to round to, so its row's products are NaN.
            scales[row], zero_points[row] = scale + (scale - scale), int32(zero_point) + shift
            for i in range(x.shape[1]):
                out[row, i] = round_away(zero_point + x[row, i] * inverse, least, float32(127)) + shift

    return kernel


@exact
def _times(a: int, b: int) -> int:
    return (a * b + 2**30) >> 31


@exact
def _inverse_root(x: int) -> tuple[Any, Any]:
    """As `ops.fixed_point.inverse_root`: a multiplier, and a shift to the right."""
    if x <= 1:
        return int32(2**31 - 1), int32(0)
    shift = 11
    while x >= 2**29:
        x, shift = x >> 2, shift + 1
    while x < 2**27:
        x, shift = x << 2, shift - 1
    half, estimate = ((x >> 1) + 1) >> 1, 2**28
    for _ in range(5):
        cube = clamp(_times(_times(estimate, estimate), estimate) << 6, -(2**31), 2**31 - 1)
        estimate = clamp((_times(3 << 27, estimate) - _times(half, cube)) << 3, -(2**31), 2**31 - 1)
    return int32(_times(estimate, 1518500250) << max(-shift, 0)), int32(max(shift, 0))  # 2**30.5


@exact
def normalise(x: Strided, weights: Strided, bias: Strided, out: Strided, least_variance: int) -> None:
    """As `ops.fixed_point.Integers.normalise`."""
    count = x.shape[1]
    for row in range(len(x)):
        total = squares = int64(0)
        for i in range(count):
            total, squares = total + x[row, i], squares + x[row, i] * x[row, i]
        mean = divide(total * 1024, count)
        variance = divide(squares * (2**20 // count) - mean * mean, 2**20)
        multiplier, shift = _inverse_root(variance if variance >= 1 else least_variance)
        for i in range(count):
            normal = rescale(int32(1024 * x[row, i] - mean), multiplier, int32(0), shift)
            out[row, i] = shift_right(int32(normal * weights[i] + bias[i]), int32(10))
