"""x @ weights.T + bias, for one matrix or several side by side: what all arithmetics share, and the one on floats."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels.dots import PANEL, Dot
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.lowering.tiles import RowCost, Rows
from nnrun.backends.cpu.target import Target
from nnrun.backends.cpu.weights import Panels, stack_vectors
from nnrun.expr import Expr, Load, clamp
from nnrun.expr.activations import Activation, Bounds
from nnrun.graph import Operand
from nnrun.graph.symbols import estimate, is_symbolic
from nnrun.ops.products import layer_output, weight_scales
from nnrun.schedule.view import Position, View

UNBOUNDED = Activation.NONE.bounds(np.dtype(np.float32))
_MOST_ROWS_UNPACKED = 4
_SUM_OF_LANES = 6  # Multiply-adds that cost as much.
_MOST_ROWS_DECODING_IN_TILE = 16  # On Arm, where converting a weight takes a multiplier's turn.
_DECODED_BYTES = 64 << 10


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

    rows: Rows
    quantization: tuple[View, ...] = ()

    def block(self, rows: Position) -> "Staged":
        """Of one image."""
        return Staged(self.rows.block(rows), self.quantization)


# Makes a dense tensor of an expression of the images, with a margin of the given value.
Padder = Callable[[Expr, np.generic], View]


class Linear:
    builder: CpuBuilder
    dot: Dot
    cost: RowCost

    def stage(self, x: View, source: Hashable = None) -> Staged:
        """A block of dense rows. Layers that name the same `source` may share the result."""
        return Staged(Rows(x))

    def stage_images(self, images: View, pad: Padder) -> tuple[View, tuple[View, ...]]:
        """The padded images, and a hybrid layer's scales and zero points."""
        return pad(Load(images), np.float32(0)), ()

    def apply_staged(self, x: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        """To one block. A recurrent layer gives an `addend`, of `width` columns, in place of a real bias."""
        raise NotImplementedError

    def apply(
        self, x: View, out: View, epilogue: Epilogue = PLAIN_SUMS, addend: View | None = None, source: Hashable = None
    ) -> None:
        """To a matrix whose rows are dense."""
        for block in tiles.row_blocks(self.builder, x.shape[0], self.cost):
            staged = self.stage(x[block], source and (source, x[block]))
            self.apply_staged(staged, out[block], epilogue, addend[block] if addend else None)


def stacked_bias(builder: CpuBuilder, biases: Sequence[Operand]) -> View | None:
    return builder.prepared(stack_vectors, biases) if biases and all(biases) else None


class FloatLinear(Linear):
    def __init__(
        self, builder: CpuBuilder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int, runs: int = 1
    ) -> None:
        self.builder = builder
        self.dot = dots.for_floats(builder.target)
        self._bias = stacked_bias(builder, biases)
        self._rows = rows
        in_halves = builder.target.compact and all(map(_was_float16, weights))
        self._panels = builder.prepared(Panels(width=self.dot.panel, in_halves=in_halves), weights)
        if self._panels.dtype == np.float16:
            self.dot = self.dot._replace(reads_halves=True)
        self.width = self._panels.shape[0] * self.dot.panel
        cycles = self._panels.size // parallelism.FLOAT_MULTIPLY_ADDS
        self.cost = RowCost(cycles, 4 * weights[0].shape[1] // runs, 4 * self._panels.size, needs_scratch=False)

    def apply_staged(self, x: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        start = addend or self._bias
        tiles.multiply(self.builder, self.dot, x.rows, self._stored, out, start, epilogue.bounds, self._rows)
        epilogue.finish_in_place(self.builder, out)

    @property
    def _stored(self) -> View:
        """Kernels take float16 as its bits."""
        return self._panels.view(np.uint16) if self.dot.reads_halves else self._panels


@np.errstate(over="ignore")
def _was_float16(weights: Operand) -> bool:
    """Small weights are widened as the model is read, and then only their values tell."""
    is_float32 = weights.data is not None and weights.dtype == np.float32
    return is_float32 and np.array_equal(weights.value.astype(np.float16), weights.value)


class DecodingLinear(FloatLinear):
    """Its weights are held as float16, or as bytes with a scale for each column."""

    def __init__(self, builder: CpuBuilder, weights: Operand, bias: Operand, rows: int) -> None:
        super().__init__(builder, [weights], [bias], rows)
        self._scales = builder.constant(weight_scales(weights)) if weights.quantization else None
        self.cost = self.cost._replace(needs_scratch=bool(self._scales))

    def apply_staged(self, x: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        if not self._scales:
            self._multiply(x.rows, out, self._bias, epilogue.bounds)
            epilogue.finish_in_place(self.builder, out)
            return
        sums = self.builder.empty(out.shape)
        self._multiply(x.rows, sums, None, UNBOUNDED)
        real = Load(sums) * Load(self._scales)
        self.builder.compute((out, epilogue(real + Load(self._bias[: out.shape[1]]) if self._bias else real)))

    def _multiply(self, x: Rows, out: View, bias: View | None, bounds: Bounds) -> None:
        """For many rows on Arm, whole panels are decoded beforehand, a few at a time. The tile decodes any others."""
        builder = self.builder
        panels = self._panels
        at_once = max(_DECODED_BYTES // (4 * panels.shape[1]), 1)
        has_many_rows = estimate(x.height) > _MOST_ROWS_DECODING_IN_TILE and not builder.target.compact
        whole = out.shape[1] // PANEL if builder.target.is_aarch64 and has_many_rows else 0
        for block, length in builder.blocks(whole, at_once):
            decoded = builder.empty((length, panels.shape[1]))
            builder.compute((decoded, Load(panels[block])))
            own = _in_panels(out, whole, block)
            start = _in_panels(bias[None], whole, block) if bias else None
            tiles.multiply(builder, dots.for_floats(builder.target), x, decoded, own, start, bounds, self._rows)
        if whole < panels.shape[0]:
            start = bias[whole * PANEL :] if bias else None
            rest = out[:, whole * PANEL :]
            tiles.multiply(builder, self.dot, x, self._stored[whole:], rest, start, bounds, self._rows)


def _in_panels(matrix: View, count: int, panels: Position) -> View:
    """The columns of some of the first `count` panels."""
    picked = matrix.restrided((matrix.shape[0], count, PANEL), (matrix.strides[0], PANEL, 1))[:, panels]
    return picked.restrided((matrix.shape[0], picked.shape[1] * PANEL), (matrix.strides[0], 1))


class UnpackedLinear(Linear):
    """Floats, on the kernel whose vectors lie along the depth."""

    def __init__(self, builder: CpuBuilder, weights: Operand, bias: Operand, runs: int) -> None:
        self.builder = builder
        self.dot = dots.for_floats(builder.target)
        self._weights = builder.with_dense_rows(builder.view(weights))
        self._bias = builder.reshape(builder.view(bias), (-1,)) if bias else None
        cycles = 2 * weights.size // parallelism.FLOAT_MULTIPLY_ADDS  # At half a tile's rate.
        self.cost = RowCost(cycles, 4 * weights.shape[1] // runs)

    @staticmethod
    def suits(builder: CpuBuilder, weights: Operand, rows: int, runs: int) -> bool:
        if is_symbolic(*weights.shape):
            return False
        columns, depth = weights.shape
        if builder.target.compact:  # Packing would take flash for empty columns, or RAM.
            return columns <= tiles.SHORT or (weights.data is None and builder.view(weights).has_dense_rows)
        if columns < PANEL // 2 and _is_faster_along_depth(builder.target, columns, depth, runs):
            return True
        is_packed_on_each_run = weights.data is None and builder.view(weights).has_dense_rows
        return is_packed_on_each_run and not is_symbolic(rows) and rows <= _MOST_ROWS_UNPACKED

    def apply_staged(self, x: Staged, out: View, epilogue: Epilogue, addend: View | None = None) -> None:
        tiles.multiply_along_depth(self.builder, x.rows, self._weights, out, self._bias, epilogue.bounds)
        epilogue.finish_in_place(self.builder, out)


def _is_faster_along_depth(target: Target, columns: int, depth: int, runs: int) -> bool:
    """Than on half a panel. It counts the multiply-add instructions for one row."""
    lanes = tiles.lanes_along_depth(target)
    vectors, scalars = divmod(depth // runs, lanes)
    along_depth = columns * (runs * (vectors + scalars) + _SUM_OF_LANES)
    return along_depth < depth * (PANEL // 2 // lanes)
