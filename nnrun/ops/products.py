"""Rows times weights, in the three arithmetics that the matrix, recurrent and convolution layers share."""

import enum
from typing import Any

import numpy as np

from nnrun.graph import ABSENT, Array, Operand
from nnrun.ops.base import Refusal, require, require_same_type, require_type
from nnrun.ops.elementwise import CLAMPS, activate, stored_range
from nnrun.ops.quantization import require_quantized, round_away

PRODUCT_TYPES = ("float32", "int8", "uint8", "int16")
_INTEGER_WEIGHTS = {"int8": ("int8",), "uint8": ("uint8", "int8"), "int16": ("int8", "int16")}


class Arithmetic(enum.Enum):
    FLOAT = enum.auto()
    HYBRID = enum.auto()  # Float rows are quantised one by one, to meet 8-bit weights.
    INTEGER = enum.auto()

    @classmethod
    def of(cls, x: Operand, weights: Operand) -> "Arithmetic":
        return cls.INTEGER if x.dtype.kind != "f" else cls.FLOAT if weights.dtype.kind == "f" else cls.HYBRID


def check_product(
    x: Operand, weights: Operand, bias: Operand, out: Operand, activation: str = "none", channel_axis: int = 0
) -> None:
    require_type(x, PRODUCT_TYPES)
    arithmetic = Arithmetic.of(x, weights)
    if arithmetic is Arithmetic.INTEGER:
        require_type(weights, _INTEGER_WEIGHTS[x.dtype.name], "weights")
        require_type(bias, ("int32", "int64") if x.dtype == np.int16 else ("int32",), "bias")
        require_type(out, PRODUCT_TYPES[1:], "output")
        require_quantized(x, out)
        require(x.dtype != np.int16 or not x.zero_point, "its int16 input has a zero point")
        require(activation in CLAMPS, "only floats take its activation")
    else:
        require_type(weights, ("float32", "int8", "uint8"), "weights")
        require_same_type(x, bias, out)
    if arithmetic is not Arithmetic.FLOAT:
        quantization = weights.quantization
        if not quantization:
            raise Refusal(f"its {weights.dtype} weights have no scale")
        if quantization.per_channel:
            require(quantization.axis == channel_axis, "its weights' scales do not lie along the output channels")
            require(not any(quantization.zero_points), "its per-channel weights have zero points")


def require_scales(weights: Operand, channels: int) -> None:
    if weights.quantization and len(weights.quantization.scales) not in (1, channels):
        raise Refusal(f"its weights have {len(weights.quantization.scales)} scales for {channels} channels")


def weight_scales(weights: Operand) -> Array:
    assert weights.quantization
    return np.array(weights.quantization.scales, np.float32)


def quantize_rows(x: Array, asymmetric: bool) -> tuple[Array, Array]:
    """Each row in 8 bits of its own range, less its zero point; and the rows' scales."""
    low, high = x.min(-1, keepdims=True, initial=0), x.max(-1, keepdims=True, initial=0)
    if not asymmetric:
        span = np.where(low == high, 127, np.maximum(-low, high))
        return round_away(x * (127 / span)).clip(-127, 127), span / 127
    step = np.where(low == high, 1, (high.astype(float) - low) / 255)
    zero_point = np.where(128 - low / step < 127 + high / step, -128 - low / step, 127 - high / step)
    zero_point, step = round_away(zero_point).clip(-128, 127).astype(np.float32), step.astype(np.float32)
    return round_away(zero_point + x * (1 / step)).clip(-128, 127) - zero_point, step


def hybrid_weights(weights: Array) -> Array:
    """Old converters store them as uint8, but mean the same bits as int8."""
    return weights.view(np.int8).astype(float)


def real_product(x: Array, weights: Operand, asymmetric: bool) -> Any:
    """x @ weights.T, float or hybrid."""
    if weights.dtype.kind == "f":
        return x @ weights.value.mT
    steps, scales = quantize_rows(x, asymmetric)
    return (steps @ hybrid_weights(weights.value).mT).astype(np.float32) * (scales * weight_scales(weights))


def centred(operand: Operand) -> Array:
    """Stored values less their zero point. Doubles hold the sums exactly, and multiply far faster than integers."""
    return operand.value.astype(float) - operand.zero_point


def integer_product(x: Array, weights: Operand, bias: Operand = ABSENT) -> Any:
    """x @ weights.T + bias, for an x that is less its zero point."""
    return (x @ centred(weights).mT).astype(np.int64) + (bias.value.ravel() if bias else 0)


def output_factors(x: Operand, weights: Operand, out: Operand) -> Array:
    """What takes sums to the output's scale. 16-bit outputs need more than a float's 24 bits."""
    factors = x.scale * weight_scales(weights).astype(float) / out.scale
    return factors if np.int16 in (x.dtype, out.dtype) else factors.astype(np.float32)


def finish(sums: Array, x: Operand, weights: Operand, out: Operand, activation: str) -> Any:
    """A layer's output from its sums. Integers are scaled in floating point and rounded to even, on every CPU."""
    if x.dtype.kind == "f":
        return activate(activation, sums)
    factors = output_factors(x, weights, out)
    return (np.rint(sums.astype(factors.dtype) * factors) + out.zero_point).clip(*stored_range(activation, out))
