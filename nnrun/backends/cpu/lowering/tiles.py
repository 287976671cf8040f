"""Picks the tiles that multiply rows by panels of weights."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.abi import choose
from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.kernels import matmul, nibbles
from nnrun.backends.cpu.kernels.dots import PANEL, Dot, Instruction
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target
from nnrun.expr.activations import Bounds
from nnrun.graph import Array, DType
from nnrun.graph.symbols import alike, estimate, is_symbolic, maximum, minimum
from nnrun.graph.symbols import bounds as size_bounds
from nnrun.schedule.arena import aligned_zeros, round_up
from nnrun.schedule.steps import Static
from nnrun.schedule.view import Position, Span, View

# The heights of tiles. Together they cover any even number of rows exactly.
TALL = 6
SHORT = 4
HEIGHT_OF_WIDE_SUMS = 2
COMPACT_FLOAT_HEIGHT = 2
AVX512_PANELS = 4  # In a tile, where a panel's row is one register.
NARROW_HEIGHT = 2 * SHORT  # A narrow layer computes half of its panel, for twice as many rows.
BLOCK_MULTIPLE = 24
# Rows are taken in blocks of this size, which stay in the cache while every panel passes by.
BLOCK_BYTES = 192 * 1024
ROWS_FOR_LARGE_WEIGHTS = 96  # Those are fetched from far away for each block, which must have the rows to repay that.
PANELS_IN_FLIGHT = 4  # A lone row needs this many panels' sums to hide the multiply-add's latency.
COMPACT_BLOCK_BYTES = 1024
LEAST_ROW_COST = 3  # Fetching the weights takes about as long as multiplying this many rows by them.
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
        yield from equal_blocks(
            builder, rows, COMPACT_BLOCK_BYTES // max(cost.bytes, 1) if cost.needs_scratch else rows
        )
        return
    size = round_up(BLOCK_BYTES // max(estimate(cost.bytes), 1) + 1, BLOCK_MULTIPLE)
    streams_weights = estimate(cost.weight_bytes) > BLOCK_BYTES
    if streams_weights:
        size = max(size, ROWS_FOR_LARGE_WEIGHTS)
    # With few rows, threads had better divide the weights than each fetch them all.
    has_few = streams_weights and estimate(rows) < ROWS_FOR_LARGE_WEIGHTS // 2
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
    target = builder.target
    rows = x.height
    count = panels.shape[0]
    low, high = bounds
    if target.compact:
        width = count * dot.panel
        addend = (addend[..., :width] if addend else zeros(builder, 1, out.dtype)).broadcast_to((rows, width))
        height = min(rows, COMPACT_FLOAT_HEIGHT) if out.dtype.kind == "f" else 1
        kernel = matmul.many_rows(dot, height, height, 1, dot.panel, False)
        builder.call(
            kernel,
            x=x.values,
            origins=x.origins,
            taps=x.taps,
            panels=panels,
            addend=addend,
            out=out,
            low=low,
            high=high,
        )
        return
    addend = (addend or zeros(builder, count * PANEL, out.dtype)).broadcast_to((rows, count * PANEL))
    # With few panels, a lone row splits the depth. Only floats can tell.
    phases = max(PANELS_IN_FLIGHT // _fewest(count), 1)
    # From NARROW_HEIGHT rows on, one kernel serves. Case 0 is a lone row.
    case = minimum(rows, NARROW_HEIGHT) * minimum(maximum(rows, rows_in_layer) - 1, 1)
    cycles = maximum(rows, LEAST_ROW_COST) * panels.size // parallelism.FLOAT_MULTIPLY_ADDS
    for share in builder.shares(count, cycles, PANELS_IN_FLIGHT):
        for part in _by_tile_width(target, share, rows, out):
            columns = (
                WHOLE if alike(part.length, count) else slice(part.start * PANEL, (part.start + part.length) * PANEL)
            )
            own = out[:, columns]
            at_once = 1 if _has_wide_sums(out) else _fewest(part.length)
            kernel_for = functools.partial(_kernel, target, dot, at_once, phases, own, bool(x.origins))
            builder.call(
                choose(case, NARROW_HEIGHT, kernel_for),
                turn=Static(),
                x=x.values,
                origins=x.origins,
                taps=x.taps,
                panels=panels[part],
                addend=addend[:, columns],
                out=own,
                low=low,
                high=high,
            )


def _by_tile_width(target: Target, panels: Span, rows: int, out: View) -> list[Span]:
    """A last panel that is at most half full gets narrow tiles."""
    if is_symbolic(panels.length, rows, out.shape[1]) or panels.length < 2 or rows < NARROW_HEIGHT:
        return [panels]
    last = panels.start + panels.length - 1
    return (
        [Span(panels.start, panels.length - 1), Span(last, 1)]
        if _is_narrow(target, out[:, last * PANEL :])
        else [panels]
    )


def _is_narrow(target: Target, out: View) -> bool:
    return size_bounds(out.shape[1])[1] <= PANEL // 2 and target.lanes <= PANEL // 2 and not _has_wide_sums(out)


def zeros(builder: CpuBuilder, count: int, dtype: DType) -> View:
    return builder.zeros((count,), dtype) if is_symbolic(count) else builder.constant(_zeros(count, dtype))


def _fewest(panels: int) -> int:
    return max(size_bounds(panels)[0], 1)


def _kernel(target: Target, dot: Dot, panels: int, phases: int, out: View, in_runs: bool, case: int) -> Instance:
    if case > 1 or in_runs or dot.instruction is Instruction.SMMLA:
        return _matrix_kernel(target, dot, max(case, 1), panels, out)
    return matmul.one_row(dot, _row_tile(panels), 1 if case else phases)


@functools.lru_cache(256)
def _zeros(count: int, dtype: DType) -> Array:
    return aligned_zeros((count,), dtype)


def _has_wide_sums(out: View) -> bool:
    """Sums of 64 bits fill the registers sooner."""
    return out.itemsize == 8


def _row_tile(panels: int) -> int:
    """Four panels at a time keep the multipliers busy; five or six may leave less overlap."""
    if panels <= TALL:
        return panels
    return min(range(PANELS_IN_FLIGHT, TALL + 1), key=lambda width: round_up(panels, width))


def _matrix_kernel(target: Target, dot: Dot, rows: int, panels: int, out: View) -> Instance:
    """The sums fill 12 of AVX2's 16 registers, 24 of AVX-512's 32, and 16 to 20 of NEON's 32."""
    prefetches = not target.is_aarch64  # It is measured on x86 only.
    if _is_narrow(target, out) and rows >= NARROW_HEIGHT:
        return matmul.many_rows(dot, NARROW_HEIGHT, NARROW_HEIGHT, 1, PANEL // 2, prefetches)
    tallest = TALL
    if target.is_aarch64:  # It holds the rows in registers too, and these two need more for the weights.
        tallest = SHORT if dot.instruction is Instruction.SMMLA or dot.input_type == np.int16 else TALL - 1
    tall = min(rows, HEIGHT_OF_WIDE_SUMS if _has_wide_sums(out) else tallest)
    short = SHORT if tall == tallest else tall
    widest = min(panels, AVX512_PANELS if target.lanes == PANEL else max(TALL // tall, 1))
    width = min(range(widest, widest // 2, -1), key=lambda width: round_up(panels, width))
    return matmul.many_rows(dot, tall, short, 1 if dot.instruction is Instruction.SMMLA else width, PANEL, prefetches)


def multiply_along_depth(
    builder: CpuBuilder, x: Rows, weights: View, out: View, addend: View | None, bounds: Bounds
) -> None:
    """By a float matrix of [columns, depth], as it lies."""
    rows, columns = out.shape
    width = min(columns, SHORT)
    height = SHORT // width if builder.target.compact else min(2 * TALL // width, NARROW_HEIGHT)
    low, high = bounds
    addend = (addend[:columns] if addend else zeros(builder, columns, out.dtype)).broadcast_to(out.shape)

    def kernel_for(case: int) -> Instance:
        return matmul.along_depth(height if case else 1, width, min(builder.target.lanes, PANEL // 2))

    kernel = choose(minimum(rows // height, 1), 1, kernel_for)
    builder.call(
        kernel, x=x.values, origins=x.origins, taps=x.taps, panels=weights, addend=addend, out=out, low=low, high=high
    )


def multiply_nibbles(
    builder: CpuBuilder, dot: Dot, x: View, panels: View, scales: View | None, out: View, addend: View | None
) -> None:
    rows = x.shape[0]
    count = panels.shape[0]
    addend = (addend or zeros(builder, count * PANEL, out.dtype)).broadcast_to((rows, count * PANEL))
    has_halves = bool(scales and scales.dtype == np.uint16)
    heights = (1, 1), (SHORT if builder.target.is_aarch64 else TALL, 2)
    kernel = choose(
        0 if builder.target.compact else minimum(rows, 2) - 1,
        1,
        lambda case: nibbles.multiply(dot, *heights[case], has_halves),
    )
    cycles = maximum(rows, LEAST_ROW_COST) * panels.size // parallelism.FLOAT_MULTIPLY_ADDS
    for share in builder.shares(count, cycles):
        columns = slice(share.start * PANEL, (share.start + share.length) * PANEL)
        builder.call(
            kernel,
            x=x,
            panels=panels[share],
            scales=scales[share] if scales else None,
            decoded=builder.empty((2 * panels.shape[1],), np.int8),
            addend=addend[:, columns],
            out=out[:, columns],
        )
