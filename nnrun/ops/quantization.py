"""Between real numbers and stored integers, and the operators that cross that line."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nnrun.expr import Expr, Load, cast, clamp, conversions, evaluate, select
from nnrun.expr.activations import Activation, Bounds
from nnrun.expr.fixed_point import Rescale, rescale, wide
from nnrun.expr.numpy_renderer import call
from nnrun.graph import Array, Axes, DType, Node, Operand, Quantization, Refusal, Shape, require, tensor
from nnrun.graph.types import FLOAT, SMALL_INTEGER, integer_range
from nnrun.ops.base import Pointwise, TensorOperator
from nnrun.ops.checks import require_type
from nnrun.ops.conditions import Condition
from nnrun.records import frozen

_LARGEST_FLOAT_IN_INT32 = 2**31 - 128
_MOST_LOOKED_UP = 4096  # Up to this many bytes, a table is quicker than arithmetic.


def round_away(x: Array) -> Array:
    """To the nearest whole number, with ties away from zero."""
    whole = np.trunc(x)
    return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


def _parameters(like: Operand) -> tuple[Array, Array]:
    """The scales and zero points, shaped to broadcast against the operand."""
    assert like.quantization
    return _as_arrays(like.quantization, like.rank)


@functools.lru_cache(256)  # Inputs and outputs need them on every call.
def _as_arrays(quantization: Quantization, rank: int) -> tuple[Array, Array]:
    shape = (-1, *[1] * (rank - 1 - quantization.axis)) if quantization.per_channel else ()
    scales = np.array(quantization.scales, np.float32)
    zero_points = np.array(quantization.zero_points, np.int32)
    return scales.reshape(shape), zero_points.reshape(shape)


def _quantizing_parameters(like: Operand, margin: int = 0) -> tuple[Array, ...]:
    """The further arguments of `conversions.quantize`, for the type's range and a margin around it."""
    scales, zero_points = _parameters(like)
    low, high = integer_range(like.dtype)
    bounds = low - margin, min(high + margin, _LARGEST_FLOAT_IN_INT32)
    return scales, zero_points, *(np.subtract(bound, zero_points, dtype=float).astype(np.float32) for bound in bounds)


def real_range(like: Operand) -> tuple[float, float]:
    """The lowest and the highest value that a quantised tensor stands for."""
    low, high = integer_range(like.dtype)
    return like.scale * (low - like.zero_point), like.scale * (high - like.zero_point)


def nearest_steps(real: Array, like: Operand, margin: int) -> Array:
    """The stored values for these numbers, as int32, if the type reached `margin` further. NaN counts as zero."""
    with np.errstate(all="ignore"):
        return call(conversions.quantize, real.astype(np.float32, copy=False), *_quantizing_parameters(like, margin))


def quantize(real: Array, like: Operand) -> Array:
    return nearest_steps(real, like, 0).astype(like.dtype)


def dequantize(stored: Array, like: Operand) -> Array:
    if stored.itemsize == 1 and stored.size <= _MOST_LOOKED_UP and not like.is_per_channel:
        return np.asarray(_every_real(like.quantization, stored.dtype).take(stored))
    return call(conversions.dequantize, stored, *_parameters(like))


@functools.lru_cache(256)
def _every_real(quantization: Quantization, dtype: DType) -> Array:
    """By the stored byte, so that a negative value counts from the end."""
    return call(conversions.dequantize, np.arange(256, dtype=np.uint8).view(dtype), *_as_arrays(quantization, 0))


def stored_range(activation: Activation, like: Operand) -> Bounds:
    """The bounds that an activation sets on an operand's stored values."""
    if not like.is_quantized or activation is Activation.NONE:
        return activation.bounds(like.dtype)
    low, high = quantize(np.array(activation.real_bounds), like)
    return low, high


def less_zero_point(stored: Expr, like: Operand) -> Expr:
    return wide(stored) - np.int32(like.zero_point)


def most_steps(like: Operand) -> int:
    """The greatest magnitude that `less_zero_point` can give."""
    return max(abs(limit - like.zero_point) for limit in integer_range(like.dtype))


def to_stored(steps: Expr, like: Operand, activation: Activation = Activation.NONE) -> Expr:
    """From int32 steps around zero, with saturation."""
    return saturated(steps + np.int32(like.zero_point), like, activation)


def saturated(wide_values: Expr, like: Operand, activation: Activation) -> Expr:
    # With the type's own limits as literals, narrowing is a saturating instruction.
    stored = cast(clamp(wide_values, *integer_range(like.dtype)), like.dtype)
    bounds = stored_range(activation, like)
    return stored if tuple(map(int, bounds)) == integer_range(like.dtype) else clamp(stored, *bounds)


def checked_quantization(quantization: Quantization, dtype: DType, shape: Shape) -> Quantization:
    """For readers. A refusal goes on from "its tensor"."""
    scales = quantization.scales
    zero_points = quantization.zero_points
    low, high = (min(max(limit, -(2**31)), 2**31 - 1) for limit in integer_range(dtype))
    require(all(0 <= scale < math.inf for scale in scales), "has a scale that is negative or not finite")
    is_usable = len(zero_points) == len(scales) and min(zero_points) >= low and max(zero_points) <= high
    require(is_usable, "has unusable zero points")
    if quantization.per_channel:
        axis = quantization.axis
        require(0 <= axis < len(shape) and shape[axis] == len(scales), "does not have a scale for each channel")
    return quantization


def require_quantized(*operands: Operand) -> None:
    for operand in operands:
        if not operand.quantization or operand.quantization.per_channel:
            raise Refusal(f"its {operand.type.name} tensor {operand.name!r} does not have exactly one scale")


def require_channels(declared: Operand, shape: Shape) -> None:
    """Scales are laid out for the declared rank, so the shape that a tensor turns out to have must keep that."""
    quantization = declared.quantization
    if quantization and quantization.per_channel:
        fits = len(shape) == declared.rank and shape[quantization.axis] == len(quantization.scales)
        require(fits, "it does not have a scale for each channel")


class Dequantize(Pointwise):
    elements = (*SMALL_INTEGER, "int32")

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require(node.inputs[0].quantization, "its input has no scale")
        require_type(node.output, FLOAT, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        require_channels(node.inputs[0], node.inputs[0].shape)
        return super().shapes(node)

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        return conversions.dequantize(*inputs, *map(Load, _parameters(node.inputs[0])))


class Quantize(Pointwise):
    """From floats, or from one scale to another."""

    elements = (*FLOAT, *Dequantize.elements)

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.output, Dequantize.elements, "output")
        require(node.output.quantization, "its output has no scale")
        if node.inputs[0].dtype.kind != "f":
            require_quantized(node.inputs[0], node.output)
            self._factor(node)  # Refuses unusable scales.

    def _factor(self, node: Node) -> Rescale:
        return Rescale.of(node.inputs[0].scale / node.output.scale)

    def shapes(self, node: Node) -> Sequence[Shape]:
        require_channels(node.output, node.inputs[0].shape)
        return super().shapes(node)

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        (x,) = inputs
        if x.dtype.kind == "f":
            return conversions.quantize(x, *map(Load, _quantizing_parameters(node.output)))
        steps = less_zero_point(x, node.inputs[0])
        return to_stored(rescale(steps, self._factor(node), most_steps(node.inputs[0])), node.output)


@frozen()
class DequantizeOutput(Dequantize):
    """By the scale that the model declares for its output. A subgraph that computes it may have another, or none."""

    declared: Quantization

    def _declared(self, node: Node) -> Node:
        x = node.inputs[0]
        return node.with_inputs([tensor(x.dtype, x.shape, self.declared)])

    def shapes(self, node: Node) -> Sequence[Shape]:
        return super().shapes(self._declared(node))

    def axes(self, node: Node) -> Axes:
        return super().axes(self._declared(node))

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        return super().expression(self._declared(node), *inputs)


@frozen()
class QuantizeInput(TensorOperator):
    """Quantises a caller's real values. Its second output counts those that it clipped."""

    refuses_nan: bool
    refuses_clipping: bool = False

    output_count = 2

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], FLOAT)
        require_quantized(node.output)

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [node.inputs[0].shape, ()]

    @property
    def condition(self) -> Condition:
        """Of the flags."""
        return Condition(0, 0 if self.refuses_clipping else 1, complaint="a value is outside the input's range")

    def expressions(self, node: Node, x: Expr) -> tuple[Expr, Expr]:
        """The stored value, and a flag that is 1 if it was clipped and 2 for a NaN that is refused."""
        steps = conversions.quantize(x, *map(Load, _quantizing_parameters(node.output, margin=1)))
        stored = clamp(steps, *map(np.int32, integer_range(node.output.dtype)))
        flag = cast(steps.differs_from(stored), np.int8)
        return stored, select(x.equals(x), flag, np.int8(2 if self.refuses_nan else 0))

    def evaluate(self, node: Node) -> Sequence[Array]:
        stored, flags = map(evaluate, self.expressions(node, Load(node.inputs[0].value)))
        self.condition.verify(flags)
        return [stored, flags.sum()]
