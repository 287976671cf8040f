"""x @ weights.T + bias in each arithmetic, for one matrix of weights or for several side by side."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnrun.backends.cpu import dots
from nnrun.backends.cpu.cpu import PANEL
from nnrun.backends.cpu.formula import Term, Value, clamp, compute
from nnrun.backends.cpu.lowering import tiles
from nnrun.backends.cpu.lowering.builder import Builder
from nnrun.backends.cpu.lowering.tiles import pack, round_up, row_blocks, stack, stack_vectors
from nnrun.backends.cpu.view import View
from nnrun.graph import Array, Operand
from nnrun.ops.elementwise import stored_range
from nnrun.ops.products import Arithmetic, output_factors, weight_scales

UNBOUNDED = (-math.inf, math.inf)
Layer = Callable[[View, View], None]


def real_linear(
    builder: Builder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int, asymmetric: bool
) -> "FloatLinear | HybridLinear":
    if weights[0].dtype.kind == "f":
        return FloatLinear(builder, weights, biases, rows)
    return HybridLinear(builder, weights, biases, rows, asymmetric)


def dense_layer(
    builder: Builder,
    x: Operand,
    weights: Operand,
    bias: Operand,
    out: Operand,
    rows: int,
    activation: str,
    asymmetric: bool,
) -> Layer:
    """A function from a matrix of input rows to its outputs. Of the activations, it applies only clamps."""
    bounds = stored_range(activation, out)
    if Arithmetic.of(x, weights) is not Arithmetic.INTEGER:
        real = real_linear(builder, [weights], [bias], rows, asymmetric)
        return lambda source, target: real.apply(source, target, bounds=bounds)
    linear = IntegerLinear(builder, [weights], [bias], rows, x.dtype, x.zero_point)
    factors = output_factors(x, weights, out)

    def apply(source: View, target: View) -> None:
        for block in linear.row_blocks(len(source)):
            compute(builder, (target[block], requantized(linear.sums(source[block]), factors, out, bounds)))

    return apply


def requantized(sums: Value, factors: Array, out: Operand, bounds: tuple[Any, Any]) -> Term:
    real, factor = factors.dtype.type, factors[0] if len(factors) == 1 else View.of(factors)
    steps = clamp(Term("same", sums, dtype=real) * factor, *(int(bound) - out.zero_point for bound in bounds))
    return Term("round_to_even", steps, dtype=np.int32) + out.zero_point


def _bias(builder: Builder, biases: Sequence[Operand]) -> View | None:
    return builder.prepared(stack_vectors, biases) if biases and all(biases) else None


class FloatLinear:
    dot = dots.FLOATS

    def __init__(self, builder: Builder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int) -> None:
        self.builder, self.bias, self.alone = builder, _bias(builder, biases), rows == 1
        self.panels = builder.prepared(pack, weights, 1)
        self.width = len(self.panels) * PANEL

    def apply(self, x: View, out: View, addend: View | None = None, bounds: tuple[Any, Any] = UNBOUNDED) -> None:
        """`addend`, of `self.width` columns, takes the place of the bias."""
        limits = np.float32(bounds[0]), np.float32(bounds[1])
        for block in row_blocks(self.builder, len(x), 4 * x.shape[1], self.panels.size / PANEL):
            start = self.bias if addend is None else addend[block]
            tiles.multiply(self.builder, self.dot, x[block], self.panels, out[block], start, limits, self.alone)


def _signed(xp: Any, matrices: Sequence[Any], reinterpret: bool) -> Any:
    """The weights as one matrix of a signed type. uint8 ones lose 128, unless their bits are meant as int8."""
    matrix = stack(xp, matrices)
    if matrix.dtype != np.uint8:
        return matrix
    if isinstance(matrix, np.ndarray):
        return (matrix if reinterpret else matrix ^ 0x80).view(np.int8)
    signed = xp.empty(matrix.shape, np.int8)
    compute(xp, (signed, matrix if reinterpret else Term("same", matrix, dtype=np.int32) - 128))
    return signed


def _pack_signed(xp: Any, matrices: Sequence[Any], reinterpret: bool, group: int) -> Any:
    return pack(xp, [_signed(xp, matrices, reinterpret)], group)


def _column_sums(xp: Any, matrices: Sequence[Any], reinterpret: bool) -> Any:
    return stack_vectors(xp, [xp.row_sums(_signed(xp, matrices, reinterpret))])


def _largest_column(_: Any, matrices: Sequence[Array]) -> Array:
    return np.array([max(np.abs(matrix, dtype=np.int32).sum(-1, np.int64).max(initial=0) for matrix in matrices)])


def _lowest(xp: Any, matrices: Sequence[Array], reinterpret: bool) -> Array:
    return np.array([_signed(xp, matrices, reinterpret).min(initial=0)])


class ByteWeights:
    """Integer weights, packed for the dot product that suits their input and its number of rows."""

    def __init__(
        self, builder: Builder, weights: Sequence[Operand], rows: int, input_bytes: int, reinterpret: bool
    ) -> None:
        self.builder, first = builder, weights[0]
        self.depth, self.columns = first.shape[1], sum(matrix.shape[0] for matrix in weights)
        constant = all(matrix.data is not None for matrix in weights)
        # Sums stay in 32 bits wherever these weights cannot overflow them.
        reach = self.depth * 256**first.dtype.itemsize
        if reach << 8 * input_bytes >= 2**31 and constant:
            reach = int(builder.prepared(_largest_column, weights).array[0]) + self.depth * abs(first.zero_point)
        narrow = reach * (256 if input_bytes == 1 else 2**15) < 2**31 and first.dtype.itemsize == 1
        self.sum_type = np.dtype(np.int32 if narrow else np.int64)
        if narrow and input_bytes == 1:
            symmetric = rows == 1 and constant and builder.prepared(_lowest, weights, reinterpret).array[0] > -128
            self.dot = dots.for_bytes(rows == 1, symmetric)
        else:
            self.dot = dots.for_words() if narrow else dots.PORTABLE
        self.panels = builder.prepared(_pack_signed, weights, reinterpret, self.dot.group)
        self.column_sums = builder.prepared(_column_sums, weights, reinterpret)
        self.width = len(self.panels) * PANEL

    def row_blocks(self, rows: int) -> Any:
        return row_blocks(self.builder, rows, 2 * self.depth + 4 * self.width, self.panels.size / PANEL / 2)

    def input_buffer(self, rows: int) -> View:
        """Whatever lies past the depth meets weights of zero."""
        return self.builder.empty((rows, round_up(self.depth, self.dot.group)), self.dot.input_type)

    def products(self, staged: View, addend: View | None = None) -> View:
        sums = self.builder.empty((len(staged), self.width), self.sum_type)
        tiles.multiply(self.builder, self.dot, staged, self.panels, sums, addend)
        return sums[:, : self.columns]


class HybridLinear(ByteWeights):
    def __init__(
        self, builder: Builder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int, asymmetric: bool
    ) -> None:
        super().__init__(builder, weights, rows, input_bytes=1, reinterpret=True)
        self.bias, self.asymmetric = _bias(builder, biases), asymmetric
        self.scales = View.of(np.concatenate([np.broadcast_to(weight_scales(w), w.shape[:1]) for w in weights]))

    def apply(self, x: View, out: View, addend: View | None = None, bounds: tuple[Any, Any] = UNBOUNDED) -> None:
        for block in self.row_blocks(len(x)):
            staged = self.input_buffer(len(x[block]))
            scales, zero_points = quantize_rows(
                self.builder, x[block], staged[:, : self.depth], self.asymmetric, self.dot.input_shift
            )
            self.finish(staged, scales, zero_points, out[block], self.bias if addend is None else addend[block], bounds)

    def apply_to_images(self, x: View, out: View, images: int) -> None:
        """As `apply`, but the rows of each image share one scale."""
        builder, flat = self.builder, self.builder.empty((images, x.size // images), self.dot.input_type)
        scales, zero_points = quantize_rows(
            builder, builder.rows(x, flat.shape[1]), flat, self.asymmetric, self.dot.input_shift
        )
        staged = self.input_buffer(len(x))
        builder.copy(staged[:, : self.depth], builder.reshape(flat, x.shape))
        staged, out = (builder.reshape(view, (images, -1, view.shape[1])) for view in (staged, out))
        with builder.repeat(images) as n:
            self.finish(staged[n], scales[n], zero_points[n], out[n], self.bias, UNBOUNDED)

    def finish(
        self, staged: View, scales: View, zero_points: View, out: View, start: View | None, bounds: tuple[Any, Any]
    ) -> None:
        sums: Value = self.products(staged)
        if self.asymmetric or self.dot.input_shift:
            sums = Term(
                "subtract", sums, Term("multiply", zero_points, self.column_sums[: self.columns], dtype=self.sum_type)
            )
        real = Term("same", sums, dtype=np.float32) * Term("multiply", scales, self.scales)
        real = real if start is None else real + start[..., : self.columns]
        compute(self.builder, (out[:, : self.columns], real if tuple(bounds) == UNBOUNDED else clamp(real, *bounds)))


def quantize_rows(builder: Builder, x: View, out: View, asymmetric: bool, shift: int) -> tuple[View, View]:
    """Returns a column of scales and one of zero points."""
    scales, zero_points = builder.empty((len(x),)), builder.empty((len(x),), np.int32)
    builder.call(
        "quantized.quantize_rows",
        asymmetric,
        x=x,
        out=out,
        scales=scales,
        zero_points=zero_points,
        shift=np.int32(shift),
    )
    return scales[:, None], zero_points[:, None]


class IntegerLinear(ByteWeights):
    """With s for the staged input, z for its zero point and v for the weights' zero point,
    sum((s - z) * (w - v)) = sum(s * w) - z * sum(w) - v * sum(s) + depth * z * v."""

    def __init__(
        self,
        builder: Builder,
        weights: Sequence[Operand],
        biases: Sequence[Operand],
        rows: int,
        input_type: np.dtype[Any],
        zero_point: int,
    ) -> None:
        super().__init__(builder, weights, rows, input_type.itemsize, reinterpret=False)
        self.shift = self.dot.input_shift - 128 * (input_type == np.uint8)
        self.weight_zero = weights[0].zero_point - 128 * (weights[0].dtype == np.uint8)
        zero, bias = zero_point + self.shift, _bias(builder, biases)
        # A 16-bit layer's bias may not fit beside its sums, so it is added afterwards.
        self.late_bias: View | None
        self.late_bias, bias = (bias, None) if input_type.itemsize > 1 else (None, bias)
        if self.column_sums.is_constant and (bias is None or bias.is_constant):
            start = (self.depth * self.weight_zero - self.column_sums.array.astype(np.int64)) * zero
            self.start = View.of((start if bias is None else start + bias.array).astype(self.sum_type))
        else:
            self.start = builder.empty((self.width,), self.sum_type)
            term = (self.depth * self.weight_zero - Term("same", self.column_sums, dtype=np.int64)) * zero
            compute(builder, (self.start, term if bias is None else term + bias))

    def staged(self, x: View) -> Value:
        return Term("same", x, dtype=np.int32) + self.shift if self.shift else x

    def sums(self, x: View) -> Value:
        if x.dtype != self.dot.input_type or self.depth % self.dot.group:
            staged = self.input_buffer(len(x))
            compute(self.builder, (staged[:, : self.depth], self.staged(x)))
            x = staged
        return self.staged_sums(x)

    def staged_sums(self, staged: View) -> Value:
        sums: Value = self.products(staged, self.start)
        if self.weight_zero:
            totals = self.builder.row_sums(staged[:, : self.depth])[:, None]
            sums = Term("subtract", sums, Term("same", totals, dtype=self.sum_type) * self.weight_zero)
        if self.late_bias is not None:
            sums = Term("add", sums, self.late_bias[: self.columns], dtype=np.int64)
        return sums
