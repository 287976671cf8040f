"""Picks the tiles that multiply rows by panels of weights."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.abi import Choice, choose, choose_by_size
from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.kernels import matmul, nibbles
from nnrun.backends.cpu.kernels.dots import PANEL, Dot, Instruction
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target
from nnrun.expr.activations import Bounds
from nnrun.graph import Array, DType, Shape
from nnrun.graph.symbols import alike, estimate, is_symbolic, maximum, minimum
from nnrun.graph.symbols import bounds as size_bounds
from nnrun.schedule.arena import aligned_zeros, round_up
from nnrun.schedule.steps import Static
from nnrun.schedule.view import Position, Span, View

# The heights of tiles. Together these two cover any even number of rows exactly.
TALL = 6
SHORT = 4
NARROW_HEIGHT = 2 * SHORT  # A narrow layer computes half of its panel, for twice as many rows.
COMPACT_FLOAT_HEIGHT = 2
_HEIGHT_OF_WIDE_SUMS = 2
_AVX512_PANELS = 4  # In a tile, where a panel's row is one register.
_PANELS_IN_FLIGHT = 4  # A lone row needs this many panels' sums to hide the multiply-add's latency.
_LEAST_ROW_COST = 3  # Fetching the weights takes about as long as multiplying this many rows by them.

# Rows are taken in blocks of this size, which stay in the cache while every panel passes by.
BLOCK_BYTES = 192 * 1024
COMPACT_BLOCK_BYTES = 1024
BLOCK_MULTIPLE = 24  # Rows that tiles of each of the three usual heights cover exactly.
_ROWS_FOR_LARGE_WEIGHTS = 96  # Those are fetched from far away for each block, which must have the rows to repay that.

Clamp = Bounds | tuple[None, None]
NO_CLAMP: Clamp = None, None


class Rows(NamedTuple):
    """A matrix; or with `origins` and `taps`, rows that are made of runs, as `kernels.matmul` describes."""

    values: View
    origins: View | None = None
    taps: View | None = None

    @property
    def height(self) -> int:
        return (self.origins or self.values).shape[0]

    def block(self, rows: Position) -> "Rows":
        return self._replace(origins=self.origins[rows]) if self.origins else Rows(self.values[rows])


class RowCost(NamedTuple):
    """What one row asks of a core."""

    cycles: int
    bytes: int  # That should stay in the cache.
    weight_bytes: int = 0  # That all rows share.
    needs_scratch: bool = True


def row_blocks(builder: CpuBuilder, rows: int, cost: RowCost) -> Iterator[Position]:
    """Indices that cover the rows: a share for each thread, in blocks that fit the cache."""
    if builder.target.compact:
        most = COMPACT_BLOCK_BYTES // max(cost.bytes, 1) if cost.needs_scratch else rows
        yield from equal_blocks(builder, rows, most)
        return
    size = round_up(BLOCK_BYTES // max(estimate(cost.bytes), 1) + 1, BLOCK_MULTIPLE)
    streams_weights = estimate(cost.weight_bytes) > BLOCK_BYTES
    if streams_weights:
        size = max(size, _ROWS_FOR_LARGE_WEIGHTS)
    # With few rows, threads had better divide the weights than each fetch them all.
    has_few = streams_weights and estimate(rows) < _ROWS_FOR_LARGE_WEIGHTS // 2
    for share in builder.shares(rows, 0 if has_few else rows * cost.cycles, NARROW_HEIGHT):
        even = size if is_symbolic(share.length) else _even_size(share.length, size)
        for block, _ in builder.blocks(share.length, even, share.start):
            yield block


def equal_blocks(builder: CpuBuilder, rows: int, most: int) -> Iterator[Position]:
    """Of one row at least. In a library, a block of another size would have code of its own."""
    size = next((n for n in range(min(most, rows), 0, -1) if rows % n == 0), 1)
    return (block for block, _ in builder.blocks(rows, size))


def _even_size(rows: int, size: int) -> int:
    """Near `size`, but such that no small block is left over."""
    count = max((rows + size // 2) // size, 1)
    return round_up(-(-rows // count), 2 * TALL) or size


def multiply(
    builder: CpuBuilder,
    dot: Dot,
    x: Rows,
    panels: View,
    out: View,
    addend: View | None = None,
    bounds: Clamp = NO_CLAMP,
    rows_in_layer: int = 1,
) -> None:
    """`addend` is a row or a matrix, as wide as the panels.

    A row that is alone in its layer may be summed in another order. No other row is, so that results do not
    depend on how rows are divided.
    """
    if builder.target.compact:
        _multiply_compactly(builder, dot, x, panels, out, addend, bounds)
        return
    rows = x.height
    count = panels.shape[0]
    addend = _addend(builder, addend, (rows, count * PANEL), out.dtype)
    # With few panels, a lone row splits the depth. Only floats can tell.
    phases = max(_PANELS_IN_FLIGHT // _fewest(count), 1)
    # The case is the number of rows, up to NARROW_HEIGHT, from which on one kernel serves. A lone row is case 0.
    has_other_rows = minimum(maximum(rows, rows_in_layer) - 1, 1)
    case = minimum(rows, NARROW_HEIGHT) * has_other_rows
    for share in builder.shares(count, _cycles(rows, panels), _PANELS_IN_FLIGHT):
        for part in _by_tile_width(builder.target, share, rows, out):
            columns = WHOLE if alike(part.length, count) else _columns_of(part)
            own = out[:, columns]
            at_once = 1 if _has_wide_sums(out) else _fewest(part.length)
            kernel_for = functools.partial(_kernel, builder.target, dot, at_once, phases, own, bool(x.origins))
            kernel = choose(case, NARROW_HEIGHT, kernel_for)
            _call(builder, kernel, x, panels[part], addend[:, columns], own, bounds, turn=Static())


def _multiply_compactly(
    builder: CpuBuilder, dot: Dot, x: Rows, panels: View, out: View, addend: View | None, bounds: Clamp
) -> None:
    """With one small tile, and one zero for all columns that have no addend."""
    width = panels.shape[0] * dot.panel
    addend = (addend[..., :width] if addend else zeros(builder, 1, out.dtype)).broadcast_to((x.height, width))
    height = min(x.height, COMPACT_FLOAT_HEIGHT) if out.dtype.kind == "f" else 1
    _call(builder, matmul.many_rows(dot, height, height, 1, dot.panel, False), x, panels, addend, out, bounds)


def multiply_along_depth(
    builder: CpuBuilder, x: Rows, weights: View, out: View, addend: View | None, bounds: Bounds
) -> None:
    """By a float matrix of [columns, depth], as it lies."""
    rows, columns = out.shape
    width = min(columns, SHORT)
    height = SHORT // width if builder.target.compact else min(2 * TALL // width, NARROW_HEIGHT)
    lanes = lanes_along_depth(builder.target)
    kernel = choose_by_size(rows, height, matmul.along_depth(1, width, lanes), matmul.along_depth(height, width, lanes))
    addend = _addend(builder, addend[:columns] if addend else None, out.shape, out.dtype)
    _call(builder, kernel, x, weights, addend, out, bounds)


def lanes_along_depth(target: Target) -> int:
    return min(target.lanes, PANEL // 2)


def multiply_nibbles(
    builder: CpuBuilder, dot: Dot, x: View, panels: View, scales: View | None, out: View, addend: View | None
) -> None:
    rows = x.shape[0]
    count = panels.shape[0]
    addend = _addend(builder, addend, (rows, count * PANEL), out.dtype)
    has_halves = bool(scales and scales.dtype == np.uint16)
    tall = SHORT if builder.target.is_aarch64 else TALL
    kernels = nibbles.multiply(dot, 1, 1, has_halves), nibbles.multiply(dot, tall, 2, has_halves)
    has_two_rows = 0 if builder.target.compact else minimum(rows, 2) - 1
    kernel = choose(has_two_rows, 1, kernels.__getitem__)
    for share in builder.shares(count, _cycles(rows, panels)):
        builder.call(
            kernel,
            x=x,
            panels=panels[share],
            scales=scales[share] if scales else None,
            decoded=builder.empty((2 * panels.shape[1],), np.int8),
            addend=addend[:, _columns_of(share)],
            out=out[:, _columns_of(share)],
        )


def _call(
    builder: CpuBuilder,
    kernel: Instance | Choice,
    x: Rows,
    panels: View,
    addend: View,
    out: View,
    bounds: Clamp,
    **statics: Static,
) -> None:
    """Of one of `matmul`'s kernels."""
    low, high = bounds
    builder.call(
        kernel,
        **statics,
        x=x.values,
        origins=x.origins,
        taps=x.taps,
        panels=panels,
        addend=addend,
        out=out,
        low=low,
        high=high,
    )


def _addend(builder: CpuBuilder, given: View | None, shape: Shape, dtype: DType) -> View:
    return (given or zeros(builder, shape[1], dtype)).broadcast_to(shape)


def zeros(builder: CpuBuilder, count: int, dtype: DType) -> View:
    return builder.zeros((count,), dtype) if is_symbolic(count) else builder.constant(_zeros(count, dtype))


@functools.lru_cache(256)
def _zeros(count: int, dtype: DType) -> Array:
    return aligned_zeros((count,), dtype)


def _cycles(rows: int, panels: View) -> int:
    return maximum(rows, _LEAST_ROW_COST) * panels.size // parallelism.FLOAT_MULTIPLY_ADDS


def _columns_of(panels: Span) -> slice:
    return slice(panels.start * PANEL, (panels.start + panels.length) * PANEL)


def _by_tile_width(target: Target, panels: Span, rows: int, out: View) -> list[Span]:
    """A last panel that is at most half full gets narrow tiles."""
    if is_symbolic(panels.length, rows, out.shape[1]) or panels.length < 2 or rows < NARROW_HEIGHT:
        return [panels]
    last = panels.start + panels.length - 1
    if not _is_narrow(target, out[:, last * PANEL :]):
        return [panels]
    return [Span(panels.start, panels.length - 1), Span(last, 1)]


def _is_narrow(target: Target, out: View) -> bool:
    _, most_columns = size_bounds(out.shape[1])
    return most_columns <= PANEL // 2 and target.lanes <= PANEL // 2 and not _has_wide_sums(out)


def _has_wide_sums(out: View) -> bool:
    """Sums of 64 bits fill the registers sooner."""
    return out.itemsize == 8


def _fewest(panels: int) -> int:
    """That there can be, if their number is symbolic."""
    return max(size_bounds(panels)[0], 1)


def least_overlapping(extent: int, widths: Iterable[int]) -> int:
    """The first of the widths whose last tile computes the least a second time."""
    return min(widths, key=lambda width: round_up(extent, width))


def _kernel(target: Target, dot: Dot, panels: int, phases: int, out: View, in_runs: bool, case: int) -> Instance:
    if case > 1 or in_runs or dot.instruction is Instruction.SMMLA:
        return _matrix_kernel(target, dot, max(case, 1), panels, out)
    # Four panels at a time keep the multipliers busy; five or six may leave less overlap.
    width = panels if panels <= TALL else least_overlapping(panels, range(_PANELS_IN_FLIGHT, TALL + 1))
    return matmul.one_row(dot, width, 1 if case else phases)


def _matrix_kernel(target: Target, dot: Dot, rows: int, panels: int, out: View) -> Instance:
    """The sums fill 12 of AVX2's 16 registers, 24 of AVX-512's 32, and 16 to 20 of NEON's 32."""
    prefetches = not target.is_aarch64  # It is measured on x86 only.
    if _is_narrow(target, out) and rows >= NARROW_HEIGHT:
        return matmul.many_rows(dot, NARROW_HEIGHT, NARROW_HEIGHT, 1, PANEL // 2, prefetches)
    tallest = TALL
    if target.is_aarch64:  # It holds the rows in registers too, and these two need more for the weights.
        tallest = SHORT if dot.instruction is Instruction.SMMLA or dot.input_type == np.int16 else TALL - 1
    tall = min(rows, _HEIGHT_OF_WIDE_SUMS if _has_wide_sums(out) else tallest)
    short = SHORT if tall == tallest else tall
    widest = min(panels, _AVX512_PANELS if target.lanes == PANEL else max(TALL // tall, 1))
    width = 1 if dot.instruction is Instruction.SMMLA else least_overlapping(panels, range(widest, widest // 2, -1))
    return matmul.many_rows(dot, tall, short, width, PANEL, prefetches)
