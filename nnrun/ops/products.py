"""Rows times weights, in the three arithmetics that the matrix, recurrent and convolution layers share."""

import enum

import numpy as np

from nnrun.expr import Expr, Load, conversions, evaluate
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Array, Operand, Refusal, require
from nnrun.graph.types import FLOAT, SMALL_INTEGER
from nnrun.ops.checks import require_same_type, require_type
from nnrun.ops.quantization import require_quantized, stored_range

PRODUCT_ELEMENTS = FLOAT + SMALL_INTEGER
_INTEGER_WEIGHTS = {"int8": ("int8",), "uint8": ("uint8", "int8"), "int16": ("int8", "int16")}


class Arithmetic(enum.Enum):
    FLOAT = enum.auto()
    HYBRID = enum.auto()  # Float rows are quantised one by one, to meet 8-bit weights.
    INTEGER = enum.auto()

    @classmethod
    def of(cls, x: Operand, weights: Operand) -> "Arithmetic":
        return cls.on_floats(weights) if x.dtype.kind == "f" else cls.INTEGER

    @classmethod
    def on_floats(cls, weights: Operand) -> "Arithmetic":
        return cls.FLOAT if weights.dtype.kind == "f" else cls.HYBRID


def check_product(
    x: Operand,
    weights: Operand,
    bias: Operand,
    out: Operand,
    activation: Activation = Activation.NONE,
    channel_axis: int = 0,
) -> None:
    require_type(x, PRODUCT_ELEMENTS)
    arithmetic = Arithmetic.of(x, weights)
    if arithmetic is Arithmetic.INTEGER:
        require_type(weights, _INTEGER_WEIGHTS[x.dtype.name], "weights")
        require_type(bias, ("int32", "int64") if x.dtype == np.int16 else ("int32",), "bias")
        require_type(out, SMALL_INTEGER, "output")
        require_quantized(x, out)
        require(x.dtype != np.int16 or not x.zero_point, "its int16 input has a zero point")
        require(activation.is_clamp, "only floats take its activation")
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
    low = x.min(-1, keepdims=True, initial=0)
    high = x.max(-1, keepdims=True, initial=0)
    scaling = conversions.RowScaling.of(Load(low), Load(high), asymmetric)
    return evaluate(scaling.steps(Load(x), asymmetric)), evaluate(scaling.scale)


def hybrid_weights(weights: Array) -> Array:
    """Old converters store them as uint8, but mean the same bits as int8."""
    return weights.view(np.int8).astype(float)


def with_bias(sums: Array, bias: Operand) -> Array:
    return sums + bias.value.ravel() if bias else sums


def real_product(x: Array, weights: Operand, asymmetric: bool, bias: Operand = ABSENT) -> Array:
    """x @ weights.T + bias, float or hybrid."""
    if weights.dtype.kind == "f":
        return with_bias(x @ weights.value.mT, bias)
    steps, scales = quantize_rows(x, asymmetric)
    sums = (steps @ hybrid_weights(weights.value).mT).astype(np.float32)
    return with_bias(sums * (scales * weight_scales(weights)), bias)


def centred(stored: Array, zero_point: int) -> Array:
    """Stored values less their zero point. Doubles hold the sums exactly, and multiply far faster than integers."""
    return stored.astype(float) - zero_point


def integer_product(x: Array, zero_point: int, weights: Operand, bias: Operand = ABSENT) -> Array:
    """x @ weights.T + bias, with both factors less their zero points."""
    sums = centred(x, zero_point) @ centred(weights.value, weights.zero_point).mT
    return with_bias(sums.astype(np.int64), bias)


def layer_output(sums: Expr, x: Operand, weights: Operand, out: Operand, activation: Activation) -> Expr:
    """From a layer's sums, bias included. Their last axis is that of the weights' scales."""
    if x.dtype.kind == "f":
        return activation(sums)
    factors = x.scale * weight_scales(weights).astype(float) / out.scale
    if np.int16 not in (x.dtype, out.dtype):  # 16-bit outputs need more than a float's 24 bits.
        factors = factors.clip(max=np.finfo(np.float32).max).astype(np.float32)  # Infinity times 0 would be NaN.
    low, high = (factors.dtype.type(int(bound.item()) - out.zero_point) for bound in stored_range(activation, out))
    return conversions.requantize(sums, Load(factors), out.dtype.type(out.zero_point), low, high)
