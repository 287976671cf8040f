"""Between real numbers and stored integers, and the operators that cross that line."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operand, Operation, Quantization, Shape
from nnrun.ops.base import SMALL_INTEGER, Pointwise, Refusal, require, require_type
from nnrun.ops.fixed_point import Integers, Rescale


def limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def round_away(x: Any) -> Any:
    """To the nearest whole number, with ties away from zero."""
    whole = np.trunc(x)
    return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


def parameters(like: Operand) -> tuple[Array, Array]:
    """The scales and zero points, shaped to broadcast against the operand."""
    quantization = like.quantization
    assert quantization
    shape = (-1, *[1] * (like.rank - 1 - quantization.axis)) if quantization.per_channel else ()
    return np.array(quantization.scales, np.float32).reshape(shape), np.array(
        quantization.zero_points, np.int32
    ).reshape(shape)


def real_range(like: Operand) -> tuple[float, float]:
    """The lowest and the highest value that a quantised tensor stands for."""
    low, high = limits(like.dtype)
    return like.scale * (low - like.zero_point), like.scale * (high - like.zero_point)


def nearest_steps(real: Array, like: Operand) -> Array:
    """The stored values that would stand for these numbers if the type had no limits. NaN counts as zero."""
    scales, zero_points = parameters(like)
    with np.errstate(all="ignore"):
        return np.nan_to_num(round_away(real.astype(np.float32) / scales)).astype(float) + zero_points


def quantize(real: Array, like: Operand) -> Array:
    return np.asarray(nearest_steps(real, like).clip(*limits(like.dtype)), like.dtype)


def dequantize(stored: Array, like: Operand) -> Array:
    scales, zero_points = parameters(like)
    return np.asarray((stored.astype(np.int64) - zero_points).astype(np.float32) * scales)


def checked_quantization(quantization: Quantization, dtype: np.dtype[Any], shape: Shape) -> Quantization:
    """For readers. A refusal goes on from "its tensor"."""
    scales, zero_points, axis = quantization.scales, quantization.zero_points, quantization.axis
    low, high = (min(max(limit, -(2**31)), 2**31 - 1) for limit in limits(dtype))
    require(all(0 <= scale < math.inf for scale in scales), "has a scale that is negative or not finite")
    require(
        len(zero_points) == len(scales) and low <= min(zero_points) <= max(zero_points) <= high,
        "has unusable zero points",
    )
    if quantization.per_channel:
        require(0 <= axis < len(shape) and shape[axis] == len(scales), "does not have a scale for each channel")
    return quantization


def require_quantized(*operands: Operand) -> None:
    for operand in operands:
        if not operand.quantization or operand.quantization.per_channel:
            raise Refusal(f"its {operand.dtype} tensor {operand.name!r} does not have exactly one scale")


def _require_channels(node: Operation, stored: Operand) -> None:
    quantization = stored.quantization
    if quantization and quantization.per_channel:
        extents = node.inputs[0].shape[quantization.axis : quantization.axis + 1]
        require(extents == (len(quantization.scales),), "it does not have a scale for each channel")


class Dequantize(Pointwise):
    types = (*SMALL_INTEGER, "int32")

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require(node.inputs[0].quantization, "its input has no scale")
        require_type(node.output, ("float32",), "output")

    def results(self, node: Operation) -> tuple[Operand, ...]:
        _require_channels(node, node.inputs[0])
        return super().results(node)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [dequantize(node.inputs[0].value, node.inputs[0])]


class Quantize(Pointwise):
    """From floats, or from one scale to another."""

    types = ("float32", *SMALL_INTEGER, "int32")

    def check(self, node: Operation) -> None:
        require_type(node.inputs[0], self.types)
        require_type(node.output, self.types[1:], "output")
        require(node.output.quantization, "its output has no scale")
        if node.inputs[0].dtype.kind != "f":
            require_quantized(node.inputs[0], node.output)
            self.on_integers(node, Integers, 0)  # Refuses scales that fixed point cannot hold.

    def results(self, node: Operation) -> tuple[Operand, ...]:
        _require_channels(node, node.output)
        return super().results(node)

    def on_integers(self, node: Operation, xp: Any, x: Any) -> Any:
        source, out = node.inputs[0], node.output
        rescaled = xp.rescale(xp.wide(x) - source.zero_point, Rescale.of(source.scale / out.scale))
        return xp.clip(rescaled + out.zero_point, *limits(out.dtype))

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x = node.inputs[0].value
        return [quantize(x, node.output) if x.dtype.kind == "f" else self.on_integers(node, Integers, x)]
