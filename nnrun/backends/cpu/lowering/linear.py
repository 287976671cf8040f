"""x @ weights.T + bias in each arithmetic, for one matrix of weights or for several side by side."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import quantized
from nnrun.backends.cpu.kernels.dots import PANEL, Dot
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.weights import ColumnSums, LoadTime, Panels, signed, stack_vectors, sum_type
from nnrun.expr import Expr, Load, cast, clamp
from nnrun.expr.activations import Activation, Bounds
from nnrun.expr.fixed_point import wide
from nnrun.graph import Array, DType, Operand
from nnrun.graph.symbols import alike
from nnrun.ops.products import Arithmetic, layer_output, weight_scales
from nnrun.schedule.arena import round_up
from nnrun.schedule.view import Position, View

UNBOUNDED = Activation.NONE.bounds(np.dtype(np.float32))
_UNSIGNED_OFFSET = 128  # What a uint8 loses to become an int8.


class Epilogue(NamedTuple):
    """What becomes of a layer's sums: a clamp of floats, which a tile does itself, and then any expression."""

    bounds: Bounds = UNBOUNDED
    then: Callable[[Expr], Expr] | None = None

    @classmethod
    def of(cls, x: Operand, weights: Operand, out: Operand, activation: Activation) -> "Epilogue":
        if x.dtype.kind == "f" and activation.is_clamp:
            return cls(activation.bounds(out.dtype))
        return cls(then=lambda sums: layer_output(sums, x, weights, out, activation))

    def __call__(self, sums: Expr) -> Expr:
        if self.bounds != UNBOUNDED:
            sums = clamp(sums, *self.bounds)
        return self.then(sums) if self.then else sums

    def finish_in_place(self, builder: CpuBuilder, out: View) -> None:
        """For sums that a kernel has clamped."""
        if self.then:
            builder.compute((out, self.then(Load(out))))


PLAIN_SUMS = Epilogue()


class Staged(NamedTuple):
    """Inputs in the dot product's type. A hybrid layer's come with a scale and a zero point for each row or image."""

    values: View
    quantization: tuple[View, ...] = ()

    def part(self, values: View, image: Position) -> "Staged":
        return Staged(values, tuple(column[image] for column in self.quantization))


# Makes a dense tensor of an expression of the images, with a margin of the given value.
Padder = Callable[[Expr, np.generic], View]


class Linear(Protocol):
    dot: Dot

    def apply(self, x: View, out: View, epilogue: Epilogue = ...) -> None:
        """Of a matrix whose rows are dense."""

    def stage_images(self, images: View, pad: Padder) -> Staged: ...

    def apply_staged(self, rows: Staged, out: View, epilogue: Epilogue) -> None:
        """The rows are filled up to whole groups."""


def linear_for(
    builder: CpuBuilder, x: Operand, weights: Operand, bias: Operand, rows: int, asymmetric: bool = True
) -> Linear:
    """`rows` is how many the layer has in all."""
    if Arithmetic.of(x, weights) is Arithmetic.INTEGER:
        return IntegerLinear(builder, [weights], [bias], rows, x.dtype, x.zero_point)
    return real_linear(builder, [weights], [bias], rows, asymmetric)


def real_linear(
    builder: CpuBuilder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int, asymmetric: bool
) -> "FloatLinear | HybridLinear":
    if Arithmetic.on_floats(weights[0]) is Arithmetic.FLOAT:
        return FloatLinear(builder, weights, biases, rows)
    return HybridLinear(builder, weights, biases, rows, asymmetric)


def _bias(builder: CpuBuilder, biases: Sequence[Operand]) -> View | None:
    return builder.prepared(stack_vectors, biases) if biases and all(biases) else None


class FloatLinear:
    def __init__(self, builder: CpuBuilder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int) -> None:
        self.builder = builder
        self.dot = dots.for_floats(builder.target)
        self._bias = _bias(builder, biases)
        self._rows = rows
        self._panels = builder.prepared(Panels(), weights)
        self.width = self._panels.shape[0] * PANEL

    def apply(self, x: View, out: View, epilogue: Epilogue = PLAIN_SUMS, addend: View | None = None) -> None:
        """`addend`, of `self.width` columns, takes the place of the bias."""
        row_cycles = self._panels.size // parallelism.FLOAT_MULTIPLY_ADDS
        for block in tiles.row_blocks(self.builder, x.shape[0], x.shape[1] * x.itemsize, row_cycles):
            start = addend[block] if addend else self._bias
            tiles.multiply(
                self.builder, self.dot, x[block], self._panels, out[block], start, epilogue.bounds, self._rows
            )
            epilogue.finish_in_place(self.builder, out[block])

    def stage_images(self, images: View, pad: Padder) -> Staged:
        return Staged(pad(Load(images), np.float32(0)))

    def apply_staged(self, rows: Staged, out: View, epilogue: Epilogue) -> None:
        self.apply(rows.values, out, epilogue)


def _largest_column(matrices: Sequence[Array]) -> Array:
    return np.array([max(np.abs(matrix, dtype=np.int32).sum(-1, np.int64).max(initial=0) for matrix in matrices)])


class _IntegerWeights:
    """Packed for the dot product that suits their input and its number of rows."""

    def __init__(
        self, builder: CpuBuilder, weights: Sequence[Operand], rows: int, input_bytes: int, reinterpret: bool
    ) -> None:
        self.builder = builder
        self.depth = weights[0].shape[1]
        self.columns = sum(matrix.shape[0] for matrix in weights)
        is_constant = all(matrix.data is not None for matrix in weights)
        is_narrow = self._sums_fit_int32(weights, input_bytes, is_constant)
        self.sum_type = np.dtype(np.int32 if is_narrow else np.int64)
        if not is_narrow:
            self.dot = dots.PORTABLE
        elif input_bytes > 1:
            self.dot = dots.for_words(builder.target)
        else:
            is_one_row = alike(rows, 1)
            is_symmetric = is_one_row and is_constant and self._lowest(weights, reinterpret) > -128
            self.dot = dots.for_bytes(builder.target, is_one_row, is_symmetric)
        self._panels = builder.prepared(Panels(self.dot.group, reinterpret), weights)
        self.column_sums = builder.prepared(ColumnSums(reinterpret), weights)
        self.width = self._panels.shape[0] * PANEL

    def _sums_fit_int32(self, weights: Sequence[Operand], input_bytes: int, is_constant: bool) -> bool:
        first = weights[0]
        if first.dtype.itemsize > 1:
            return False
        largest_input = 2**8 if input_bytes == 1 else 2**15
        column = self.depth * 2**8
        if column * largest_input >= 2**31 and is_constant:
            column = self.builder.precomputed(_largest_column, _largest_column, weights).array.item()
            column += self.depth * abs(first.zero_point)
        return column * largest_input < 2**31

    def _lowest(self, weights: Sequence[Operand], reinterpret: bool) -> int:
        def lowest(matrices: Sequence[Array]) -> Array:
            return np.array([min(signed(LoadTime(), matrix, reinterpret).min(initial=0) for matrix in matrices)])

        return self.builder.precomputed(("lowest", reinterpret), lowest, weights).array.item()

    def row_blocks(self, rows: int) -> Iterator[Position]:
        row_bytes = 2 * self.depth + 4 * self.width  # Its staged input, and its sums.
        return tiles.row_blocks(self.builder, rows, row_bytes, self._panels.size // parallelism.INTEGER_MULTIPLY_ADDS)

    def input_buffer(self, rows: int) -> View:
        """Whatever lies past the depth meets weights of zero."""
        return self.builder.empty((rows, round_up(self.depth, self.dot.group)), self.dot.input_type)

    def products(self, staged: View, addend: View | None = None) -> View:
        sums = self.builder.empty((staged.shape[0], self.width), self.sum_type)
        tiles.multiply(self.builder, self.dot, staged, self._panels, sums, addend)
        return sums[:, : self.columns]


def quantize_rows(builder: CpuBuilder, x: View, out: View, asymmetric: bool, shift: int) -> tuple[View, View]:
    """Returns a column of scales and one of zero points."""
    scales = builder.empty((x.shape[0],))
    zero_points = builder.empty((x.shape[0],), np.int32)
    kernel = quantized.quantize_rows(asymmetric)
    builder.call(kernel, x=x, out=out, scales=scales, zero_points=zero_points, shift=np.int32(shift))
    return scales[:, None], zero_points[:, None]


class HybridLinear(_IntegerWeights):
    def __init__(
        self, builder: CpuBuilder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int, asymmetric: bool
    ) -> None:
        super().__init__(builder, weights, rows, input_bytes=1, reinterpret=True)
        self._bias = _bias(builder, biases)
        self._asymmetric = asymmetric
        self._scales = builder.constant(
            np.concatenate([np.broadcast_to(weight_scales(w), w.shape[:1]) for w in weights])
        )

    def _quantize(self, x: View, out: View) -> tuple[View, View]:
        return quantize_rows(self.builder, x, out, self._asymmetric, self.dot.input_shift)

    def apply(self, x: View, out: View, epilogue: Epilogue = PLAIN_SUMS, addend: View | None = None) -> None:
        for block in self.row_blocks(x.shape[0]):
            rows = x[block]
            values = self.input_buffer(rows.shape[0])
            staged = Staged(values, self._quantize(rows, values[:, : self.depth]))
            self.apply_staged(staged, out[block], epilogue, addend[block] if addend else None)

    def stage_images(self, images: View, pad: Padder) -> Staged:
        padded = pad(Load(images), np.float32(0))
        values = self.builder.empty(padded.shape, self.dot.input_type)
        length = padded.size // padded.shape[0]
        return Staged(values, self._quantize(self.builder.rows(padded, length), self.builder.rows(values, length)))

    def apply_staged(self, rows: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        scales, zero_points = map(Load, rows.quantization)
        sums: Expr = Load(self.products(rows.values))
        if self._asymmetric or self.dot.input_shift:
            column_sums = Load(self.column_sums[: self.columns])
            sums -= cast(zero_points, self.sum_type) * cast(column_sums, self.sum_type)
        real = cast(sums, np.float32) * (scales * Load(self._scales))
        if start := addend or self._bias:
            real += Load(start[..., : self.columns])
        self.builder.compute((out[:, : self.columns], epilogue(real)))


class IntegerLinear(_IntegerWeights):
    """With s for the staged input, z for its zero point and v for the weights' zero point,
    sum((s - z) * (w - v)) = sum(s * w) - z * sum(w) - v * sum(s) + depth * z * v."""

    def __init__(
        self,
        builder: CpuBuilder,
        weights: Sequence[Operand],
        biases: Sequence[Operand],
        rows: int,
        input_type: DType,
        zero_point: int,
    ) -> None:
        super().__init__(builder, weights, rows, input_type.itemsize, reinterpret=False)
        self._shift = self.dot.input_shift - (_UNSIGNED_OFFSET if input_type == np.uint8 else 0)
        self._input_zero = zero_point + self._shift
        self._weight_zero = weights[0].zero_point - (_UNSIGNED_OFFSET if weights[0].dtype == np.uint8 else 0)
        bias = _bias(builder, biases)
        # A 16-bit layer's bias may not fit beside its sums, so it is added afterwards.
        self._late_bias = bias if input_type.itemsize > 1 else None
        column_sums = cast(Load(self.column_sums), np.int64)
        start = (np.int64(self.depth * self._weight_zero) - column_sums) * np.int64(self._input_zero)
        if bias and not self._late_bias:
            start += cast(Load(bias), np.int64)
        self._start = builder.materialise(cast(start, self.sum_type))

    def _staged(self, x: View) -> Expr:
        return wide(Load(x)) + np.int32(self._shift) if self._shift else Load(x)

    def sums(self, x: View) -> Expr:
        if x.dtype != self.dot.input_type or self.depth % self.dot.group:
            staged = self.input_buffer(x.shape[0])
            self.builder.compute((staged[:, : self.depth], self._staged(x)))
            x = staged
        return self._staged_sums(x)

    def _staged_sums(self, staged: View) -> Expr:
        sums: Expr = Load(self.products(staged, self._start))
        if self._weight_zero:
            totals = self.builder.row_sums(staged[:, : self.depth], sum_type(staged))[:, None]
            sums -= cast(Load(totals), self.sum_type) * self.sum_type.type(self._weight_zero)
        if self._late_bias:
            sums = cast(sums, np.int64) + cast(Load(self._late_bias[: self.columns]), np.int64)
        return sums

    def apply(self, x: View, out: View, epilogue: Epilogue = PLAIN_SUMS) -> None:
        for block in self.row_blocks(x.shape[0]):
            self.builder.compute((out[block], epilogue(self.sums(x[block]))))

    def stage_images(self, images: View, pad: Padder) -> Staged:
        return Staged(pad(self._staged(images), self.dot.input_type.type(self._input_zero)))

    def apply_staged(self, rows: Staged, out: View, epilogue: Epilogue) -> None:
        self.builder.compute((out, epilogue(self._staged_sums(rows.values))))
