"""x @ weights.T + bias on integer weights, whether the rows are integers too or are quantised on each run."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import nibbles, quantized
from nnrun.backends.cpu.kernels.dots import Dot
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.lowering.linear import Epilogue, Linear, Padder, Staged, stacked_bias
from nnrun.backends.cpu.lowering.tiles import RowCost, Rows
from nnrun.backends.cpu.weights import (
    ColumnSums,
    LoadTime,
    Panels,
    block_scales,
    in_nibbles,
    scaled_column_sums,
    sum_type,
    weight_range,
)
from nnrun.expr import Expr, Load, cast
from nnrun.expr.conversions import RowScaling
from nnrun.expr.fixed_point import wide
from nnrun.graph import Array, DType, Operand
from nnrun.graph.symbols import alike, estimate
from nnrun.ops.products import weight_scales
from nnrun.schedule.arena import round_up
from nnrun.schedule.view import View

_UNSIGNED_OFFSET = 128  # What a uint8 loses to become an int8.
# Larger weights come from too far for a lone row's own instruction to gain. A prompt and a token then share a packing.
_MOST_WEIGHTS_FOR_ONE_ROW = 256 << 10


def _largest_column(matrices: Sequence[Array]) -> Array:
    return np.array([max(np.abs(matrix, dtype=np.int32).sum(-1, np.int64).max(initial=0) for matrix in matrices)])


class _IntegerWeights(Linear):
    """Packed for the dot product that suits their input and its number of rows."""

    def __init__(
        self,
        builder: CpuBuilder,
        weights: Sequence[Operand],
        rows: int,
        runs: int,
        input_bytes: int,
        reinterpret: bool,
        zero_point: int = 0,
    ) -> None:
        """`runs` is 0 for rows that are always a matrix. `zero_point` is that of the weights, as int8."""
        self.builder = builder
        self._weights = weights
        self.depth = weights[0].shape[1]
        self.columns = sum(matrix.shape[0] for matrix in weights)
        self._is_constant = all(matrix.data is not None for matrix in weights)
        is_narrow = self._sums_fit_int32(input_bytes)
        self.sum_type = np.dtype(np.int32 if is_narrow else np.int64)
        self._in_nibbles = is_narrow and input_bytes == 1 and not runs and not zero_point and self._fits_nibbles()
        self.dot = self._best_dot(rows, input_bytes, reinterpret)
        self.width = round_up(self.columns, self.dot.panel)
        # Where the rows are 16 bits wide, the weights may be too.
        taken_off = zero_point if self.dot.input_type.itemsize > weights[0].dtype.itemsize else 0
        self.zero_point_left = zero_point - taken_off
        if self._in_nibbles:
            group = self.dot.group
            self._panels = builder.precomputed((in_nibbles, group), partial(in_nibbles, group), weights)
        else:
            packing = Panels(self.dot.group, reinterpret, max(runs, 1), taken_off, self.dot.panel)
            self._panels = builder.prepared(packing, weights)
        cycles = self.width * self.depth // parallelism.INTEGER_MULTIPLY_ADDS
        row_bytes = 2 * self.depth // max(runs, 1) + 4 * self.width  # A run of 16-bit inputs, and 32-bit sums.
        self.cost = RowCost(cycles, row_bytes, self._panels.size)

    def _best_dot(self, rows: int, input_bytes: int, reinterpret: bool) -> Dot:
        target = self.builder.target
        if self._in_nibbles:
            return dots.for_nibbles(target)
        if self.sum_type == np.int64:
            return dots.for_any_integers(target)
        if input_bytes > 1:
            return dots.for_words(target)
        is_one_row = alike(rows, 1) and estimate(self.depth * self.columns) <= _MOST_WEIGHTS_FOR_ONE_ROW
        has_signs = self._is_constant and (reinterpret or self._weights[0].dtype == np.int8)
        is_symmetric = is_one_row and has_signs and self._range()[0] > -128  # Only one row's choice needs the range.
        return dots.for_bytes(target, is_one_row, is_symmetric)

    def _sums_fit_int32(self, input_bytes: int) -> bool:
        """By the types alone if they show it, and else by the weights' values."""
        first = self._weights[0]
        if first.dtype.itemsize > 1:
            return False
        largest_input = 2**8 if input_bytes == 1 else 2**15
        column = self.depth * 2**8
        if column * largest_input >= 2**31 and self._is_constant:
            column = self.builder.precomputed(_largest_column, _largest_column, self._weights).array.item()
            column += self.depth * abs(first.zero_point)
        return column * largest_input < 2**31

    def _range(self) -> list[int]:
        return self.builder.precomputed(weight_range, weight_range, self._weights).array.tolist()

    def _fits_nibbles(self) -> bool:
        first, *others = self._weights
        if others or not self._is_constant or first.dtype != np.int8 or self.depth % nibbles.BLOCK:
            return False
        low, high = self._range()
        return low >= -nibbles.OFFSET and high < nibbles.OFFSET

    def input_buffer(self, rows: int) -> View:
        """Whatever lies past the depth meets weights of zero."""
        return self.builder.empty((rows, round_up(self.depth, self.dot.group)), self.dot.input_type)

    def products(self, staged: Rows, addend: View | None = None) -> View:
        sums = self.builder.empty((staged.height, self.columns), self.sum_type)
        if self._in_nibbles:
            tiles.multiply_nibbles(self.builder, self.dot, staged.values, self._panels, None, sums, addend)
        else:
            tiles.multiply(self.builder, self.dot, staged, self._panels, sums, addend)
        return sums


def quantize_rows(builder: CpuBuilder, x: View, out: View, asymmetric: bool, shift: int) -> tuple[View, View]:
    """Returns a column of scales and one of zero points. `shift` is added to those, and to the integers."""
    lows, highs, scales, inverses, zero_points = (builder.empty((x.shape[0], 1)) for _ in range(5))
    shifted = builder.empty(scales.shape, np.int32)
    builder.call(quantized.row_ranges, x=x, lows=lows[:, 0], highs=highs[:, 0])
    scaling = RowScaling.of(Load(lows), Load(highs), asymmetric)
    builder.compute(
        *zip((scales, inverses, zero_points), scaling, strict=True),
        (shifted, cast(scaling.zero_point, np.int32) + shift),
    )
    stored = RowScaling(*map(Load, (scales, inverses, zero_points))).stored(Load(x), asymmetric)
    builder.compute((out, stored + shift))
    return scales, shifted


class HybridLinear(_IntegerWeights):
    def __init__(
        self,
        builder: CpuBuilder,
        weights: Sequence[Operand],
        biases: Sequence[Operand],
        rows: int,
        asymmetric: bool,
        runs: int = 0,
    ) -> None:
        super().__init__(builder, weights, rows, runs, input_bytes=1, reinterpret=True)
        self._bias = stacked_bias(builder, biases)
        self._asymmetric = asymmetric
        self._prepare_scaling()

    def _prepare_scaling(self) -> None:
        self._column_sums = self.builder.prepared(ColumnSums(reinterpret=True), self._weights)[: self.columns]
        scales = [np.broadcast_to(weight_scales(matrix), matrix.shape[:1]) for matrix in self._weights]
        self._scales = self.builder.constant(np.concatenate(scales))

    def _quantize(self, x: View, out: View) -> tuple[View, View]:
        return quantize_rows(self.builder, x, out, self._asymmetric, self.dot.input_shift)

    def stage(self, x: View, source: Hashable = None) -> Staged:
        def quantize() -> Staged:
            values = self.input_buffer(x.shape[0])
            return Staged(Rows(values), self._quantize(x, values[:, : self.depth]))

        return self.builder.once((source, self.depth, self.dot, self._asymmetric), quantize) if source else quantize()

    def stage_images(self, images: View, pad: Padder) -> tuple[View, tuple[View, ...]]:
        padded = pad(Load(images), np.float32(0))
        values = self.builder.empty(padded.shape, self.dot.input_type)
        length = padded.size // padded.shape[0]
        return values, self._quantize(self.builder.rows(padded, length), self.builder.rows(values, length))

    def _real_sums(self, x: Staged) -> Expr:
        scales, zero_points = map(Load, x.quantization)
        sums: Expr = Load(self.products(x.rows))
        if self._asymmetric or self.dot.input_shift:
            sums -= cast(zero_points, self.sum_type) * cast(Load(self._column_sums), self.sum_type)
        return cast(sums, np.float32) * (scales * Load(self._scales))

    def apply_staged(self, x: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        real = self._real_sums(x)
        if start := addend or self._bias:
            real += Load(start[..., : self.columns])
        self.builder.compute((out[:, : self.columns], epilogue(real)))


class BlockwiseLinear(HybridLinear):
    """For constant weights of four bits, with a scale for each block of the depth."""

    def __init__(self, builder: CpuBuilder, weights: Operand, bias: Operand, scales: Operand, rows: int) -> None:
        self._block_scales = scales
        super().__init__(builder, [weights], [bias], rows, asymmetric=True)

    def _sums_fit_int32(self, input_bytes: int) -> bool:
        """An integer sum spans one block, however deep the layer is."""
        return True

    def _fits_nibbles(self) -> bool:
        return True

    def _prepare_scaling(self) -> None:
        both = [*self._weights, self._block_scales]
        self._column_sums = self.builder.precomputed(scaled_column_sums, scaled_column_sums, both)
        self._scales = self.builder.precomputed(block_scales, block_scales, both)

    def _real_sums(self, x: Staged) -> Expr:
        scales, zero_points = map(Load, x.quantization)
        sums = self.builder.empty((x.rows.height, self.columns))
        tiles.multiply_nibbles(self.builder, self.dot, x.rows.values, self._panels, self._scales, sums, None)
        return (Load(sums) - cast(zero_points, np.float32) * Load(self._column_sums)) * scales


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
        runs: int = 0,
    ) -> None:
        weight_zero = weights[0].zero_point - (_UNSIGNED_OFFSET if weights[0].dtype == np.uint8 else 0)
        super().__init__(builder, weights, rows, runs, input_type.itemsize, reinterpret=False, zero_point=weight_zero)
        self._shift = self.dot.input_shift - (_UNSIGNED_OFFSET if input_type == np.uint8 else 0)
        self._input_zero = zero_point + self._shift
        bias = stacked_bias(builder, biases)
        # A 16-bit layer's bias may not fit beside its sums, so it is added afterwards.
        self._late_bias = bias if input_type.itemsize > 1 else None
        column_sums = cast(Load(builder.prepared(ColumnSums(reinterpret=False), weights)), np.int64)
        start = (np.int64(self.depth * weight_zero) - column_sums) * np.int64(self._input_zero)
        if bias and not self._late_bias:
            start += cast(Load(bias), np.int64)
        self._start = builder.materialise(cast(start, self.sum_type))

    def _staged(self, x: View) -> Expr:
        return wide(Load(x)) + np.int32(self._shift) if self._shift else Load(x)

    def stage(self, x: View, source: Hashable = None) -> Staged:
        if x.dtype == self.dot.input_type and not self._shift and not self.depth % self.dot.group:
            return Staged(Rows(x))
        staged = self.input_buffer(x.shape[0])
        self.builder.compute((staged[:, : self.depth], self._staged(x)))
        return Staged(Rows(staged))

    def stage_images(self, images: View, pad: Padder) -> tuple[View, tuple[View, ...]]:
        return pad(self._staged(images), self.dot.input_type.type(self._input_zero)), ()

    def sums(self, x: View) -> Expr:
        return self._staged_sums(self.stage(x).rows)

    def _staged_sums(self, staged: Rows) -> Expr:
        sums: Expr = Load(self.products(staged, self._start))
        if self.zero_point_left:
            sums -= cast(Load(self._row_sums(staged)), self.sum_type) * self.sum_type.type(self.zero_point_left)
        if self._late_bias:
            sums = cast(sums, np.int64) + cast(Load(self._late_bias[: self.columns]), np.int64)
        return sums

    def _row_sums(self, staged: Rows) -> View:
        """As a column."""
        builder = self.builder
        if not staged.taps:
            return builder.row_sums(staged.values[:, : self.depth], sum_type(staged.values))[:, None]
        packing = Panels(self.dot.group, runs=staged.taps.shape[0], width=self.dot.panel)
        ones = packing(LoadTime(), [np.ones((1, self.depth), np.int8)])
        totals = builder.empty((staged.height, 1), self.sum_type)
        tiles.multiply(builder, self.dot, staged, builder.constant(ones), totals)
        return totals

    def apply_staged(self, x: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        self.builder.compute((out, epilogue(self._staged_sums(x.rows))))
