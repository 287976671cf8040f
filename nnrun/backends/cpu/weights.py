"""Brings weights into the form that kernels read. Each preparation is written once, for constants and for inputs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from nnrun import mapping
from nnrun.backends.cpu.kernels import nibbles
from nnrun.backends.cpu.kernels.dots import PANEL
from nnrun.expr import Expr, Load, cast, evaluate
from nnrun.graph import Array, DType, Shape
from nnrun.ops.arranging import ArrayArranger
from nnrun.schedule.arena import aligned_zeros, round_up
from nnrun.schedule.view import View

T = TypeVar("T", Array, View)
_PANELS_AT_ONCE = 16  # A large matrix is packed a piece at a time, so that it is not held twice.
_LARGE_BYTES = 1 << 22


class Stage(Protocol[T]):
    """Where a preparation runs: now, on arrays, or in the program, on views."""

    def empty(self, shape: Shape, dtype: DTypeLike, /) -> T: ...

    def copy(self, target: T, source: T | np.generic, /) -> None: ...

    def reshape(self, x: T, shape: Sequence[int], /) -> T: ...

    def dense(self, x: T, /) -> T: ...

    def convert(self, x: Expr, like: T, /) -> T:
        """An expression of `like`, as a dense tensor."""

    def row_sums(self, matrix: T, dtype: DTypeLike, /) -> T: ...

    def pack(self, matrix: T, panels: T, group: int, width: int, /) -> None: ...


class Preparation(Protocol):
    """It is hashable, since it is part of the key under which its result is kept."""

    def __call__(self, stage: Stage[T], tensors: Sequence[T], /) -> T: ...

    def __hash__(self) -> int: ...


class LoadTime(ArrayArranger):
    def empty(self, shape: Shape, dtype: DTypeLike, /) -> Array:
        return aligned_zeros(shape, dtype)

    def copy(self, target: Array, source: Array | np.generic, /) -> None:
        np.copyto(target, source)

    def dense(self, x: Array, /) -> Array:
        return np.ascontiguousarray(x)

    def convert(self, x: Expr, like: Array, /) -> Array:
        return np.ascontiguousarray(evaluate(x))

    def row_sums(self, matrix: Array, dtype: DTypeLike, /) -> Array:
        return matrix.sum(-1, dtype)

    def pack(self, matrix: Array, panels: Array, group: int, width: int, /) -> None:
        depth = panels.shape[1] // width
        for first in range(0, len(panels), _PANELS_AT_ONCE):
            target = panels[first : first + _PANELS_AT_ONCE]
            rows = matrix[first * width :][: len(target) * width]
            padded = np.zeros((len(target) * width, depth), matrix.dtype)
            padded[: len(rows), : rows.shape[1]] = rows
            target[...] = padded.reshape(len(target), width, depth // group, group).swapaxes(1, 2).reshape(target.shape)
            if matrix.nbytes > _LARGE_BYTES:
                mapping.release(matrix)


def stack(stage: Stage[T], parts: Sequence[T], multiple: int = 1) -> T:
    """The parts joined on axis 0, with zeros up to a multiple."""
    length = sum(part.shape[0] for part in parts)
    if len(parts) == 1 and length % multiple == 0:
        return parts[0]
    stacked = stage.empty((round_up(length, multiple), *parts[0].shape[1:]), parts[0].dtype)
    start = 0
    for part in parts:
        stage.copy(stacked[start : start + part.shape[0]], part)
        start += part.shape[0]
    stage.copy(stacked[length:], stacked.dtype.type(0))
    return stacked


def stack_vectors(stage: Stage[T], vectors: Sequence[T]) -> T:
    """As one row that is as wide as whole panels."""
    return stage.dense(stack(stage, [stage.reshape(vector, (-1,)) for vector in vectors], PANEL))


def signed(stage: Stage[T], matrix: T, reinterpret: bool) -> T:
    """uint8 weights lose 128, unless their bits are meant as int8."""
    if matrix.dtype != np.uint8:
        return matrix
    return matrix.view(np.int8) if reinterpret else stage.convert(Load(matrix.view(np.int8)) ^ -128, matrix)


def sum_type(matrix: Array | View) -> DType:
    return np.dtype(np.int32 if matrix.itemsize == 1 else np.int64)


class Panels(NamedTuple):
    """Matrices of [columns, depth], side by side, as `kernels.matmul` wants them."""

    group: int = 1
    reinterpret: bool = False
    runs: int = 1  # In the depth. Each is filled up to whole groups.
    zero_point: int = 0  # Taking one off makes the weights 16 bits wide.
    width: int = PANEL
    in_halves: bool = False  # For floats that float16 holds exactly.

    def __call__(self, stage: Stage[T], matrices: Sequence[T]) -> T:
        matrix = signed(stage, stack(stage, matrices), self.reinterpret)
        if self.zero_point:
            matrix = stage.convert(cast(Load(matrix), np.int16) - np.int16(self.zero_point), matrix)
        if self.in_halves:
            matrix = stage.convert(cast(Load(matrix), np.float16), matrix)
        if self._has_ragged_runs(matrix.shape[1]):
            matrix = self._with_runs_filled(stage, matrix)
        columns, depth = matrix.shape
        panels = stage.empty((-(-columns // self.width), round_up(depth, self.group) * self.width), matrix.dtype)
        stage.pack(matrix, panels, self.group, self.width)
        return panels

    def _has_ragged_runs(self, depth: int) -> bool:
        return self.runs > 1 and depth // self.runs % self.group > 0

    def _with_runs_filled(self, stage: Stage[T], matrix: T) -> T:
        columns, depth = matrix.shape
        run = depth // self.runs
        filled = stage.empty((columns, self.runs, round_up(run, self.group)), matrix.dtype)
        stage.copy(filled, matrix.dtype.type(0))
        stage.copy(filled[..., :run], stage.reshape(matrix, (columns, self.runs, run)))
        return stage.reshape(filled, (columns, -1))


def in_nibbles(group: int, matrices: Sequence[Array]) -> Array:
    """A constant matrix of values from -8 to 7, as `kernels.nibbles` wants it."""
    (matrix,) = matrices
    panels = aligned_zeros((round_up(len(matrix), PANEL) // PANEL, matrix.shape[1] * PANEL // 2), np.uint8)
    for first in range(0, len(panels), _PANELS_AT_ONCE):
        wide = Panels(group)(LoadTime(), [matrix[first * PANEL :][: _PANELS_AT_ONCE * PANEL]])
        halves = (wide + nibbles.OFFSET).view(np.uint8).reshape(len(wide), -1, 2, nibbles.CHUNK)
        panels[first : first + len(wide)] = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(len(wide), -1)
        if matrix.nbytes > _LARGE_BYTES:
            mapping.release(matrix)
    return panels


def block_scales(tensors: Sequence[Array]) -> Array:
    """From the weights and their scales: [panel, block, column], in the type in which the file has them."""
    matrix, scales = tensors
    each = np.repeat(scales, matrix.shape[1] // nibbles.BLOCK // scales.shape[1], 1)
    panels = Panels()(LoadTime(), [each]).reshape(-1, each.shape[1], PANEL)
    return panels.view(np.uint16) if panels.dtype == np.float16 else panels


def scaled_column_sums(tensors: Sequence[Array]) -> Array:
    matrix, scales = tensors
    block_sums = matrix.reshape(*scales.shape, -1).sum(-1, np.int32)
    return (block_sums * scales.astype(np.float32)).sum(-1, float).astype(np.float32)


def weight_range(matrices: Sequence[Array]) -> Array:
    """The least and the greatest of the weights and zero. uint8 counts as the same bits of int8."""
    each = [matrix.view(np.int8) if matrix.dtype == np.uint8 else matrix for matrix in matrices]
    return np.array([min(x.min(initial=0) for x in each), max(x.max(initial=0) for x in each)])


class ColumnSums(NamedTuple):
    """Of the integer weights in `Panels`."""

    reinterpret: bool

    def __call__(self, stage: Stage[T], matrices: Sequence[T]) -> T:
        matrix = signed(stage, stack(stage, matrices), self.reinterpret)
        return stack_vectors(stage, [stage.row_sums(matrix, sum_type(matrix))])
