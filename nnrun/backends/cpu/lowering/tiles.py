"""Picks the tiles that multiply rows by panels of weights."""

import functools
from collections.abc import Iterator

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.kernels import matmul
from nnrun.backends.cpu.kernels.dots import PANEL, Dot
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target
from nnrun.expr.activations import Bounds
from nnrun.graph import Array, DType
from nnrun.schedule.arena import aligned_zeros, round_up
from nnrun.schedule.steps import Static
from nnrun.schedule.view import Position, View

# The heights of tiles. Together they cover any even number of rows exactly.
TALL = 6
SHORT = 4
HEIGHT_OF_WIDE_SUMS = 2
AVX512_PANELS = 4  # In a tile, where a panel's row is one register.
NARROW_HEIGHT = 2 * SHORT  # A narrow layer computes half of its panel, for twice as many rows.
BLOCK_MULTIPLE = 24
# Rows are taken in blocks of this size, which stay in the cache while every panel passes by.
BLOCK_BYTES = 192 * 1024
PANELS_IN_FLIGHT = 4  # A lone row needs this many panels' sums to hide the multiply-add's latency.
LEAST_ROW_COST = 3  # Fetching the weights takes about as long as multiplying this many rows by them.
Clamp = Bounds | tuple[None, None]
NO_CLAMP: Clamp = None, None


def row_blocks(
    builder: CpuBuilder, rows: int, row_bytes: int, row_cycles: float, multiple: int = BLOCK_MULTIPLE
) -> Iterator[Position]:
    """Indices that cover the rows: a share for each thread, in blocks that fit the cache."""
    size = round_up(BLOCK_BYTES // max(row_bytes, 1) + 1, multiple)
    for share in builder.shares(rows, rows * row_cycles, min(multiple, NARROW_HEIGHT)):
        start, stop, _ = share.indices(rows)
        for block, _ in builder.blocks(stop - start, size, start):
            yield block


def multiply(
    builder: CpuBuilder,
    dot: Dot,
    x: View,
    panels: View,
    out: View,
    addend: View | None = None,
    bounds: Clamp = NO_CLAMP,
    alone: bool = True,
) -> None:
    """`addend` is a row or a matrix, as wide as the panels.

    A row that is `alone` in its layer may be summed in another order. No other row is, so that results do not
    depend on how rows are divided.
    """
    rows = len(x)
    width = len(panels) * PANEL
    addend = (addend or builder.constant(_zeros(width, out.dtype))).broadcast_to((rows, width))
    phases = max(PANELS_IN_FLIGHT // len(panels), 1) if alone else 1  # With fewer panels, a row splits the depth.
    low, high = bounds
    cycles = max(rows, LEAST_ROW_COST) * panels.size / parallelism.FLOAT_MULTIPLY_ADDS
    for share in builder.shares(len(panels), cycles, PANELS_IN_FLIGHT):
        own_panels = panels
        own_addend = addend
        own_out = out
        if share is not WHOLE:
            columns = WHOLE, slice(share.start * PANEL, share.stop * PANEL)
            own_panels = panels[share]
            own_addend = addend[columns]
            own_out = out[columns]
        if rows == 1:
            kernel = matmul.one_row(dot, _row_tile(_panels_at_once(own_panels, out)), phases)
            row = {"x": x[0], "addend": own_addend[0], "out": own_out[0]}
            builder.call(kernel, turn=Static(), panels=own_panels, low=low, high=high, **row)
        else:
            kernel = _matrix_kernel(builder.target, dot, rows, _panels_at_once(own_panels, out), out)
            builder.call(kernel, x=x, addend=own_addend, out=own_out, panels=own_panels, low=low, high=high)


@functools.lru_cache(256)
def _zeros(count: int, dtype: DType) -> Array:
    return aligned_zeros((count,), dtype)


def _has_wide_sums(out: View) -> bool:
    """Sums of 64 bits fill the registers sooner."""
    return out.itemsize == 8


def _panels_at_once(panels: View, out: View) -> int:
    return 1 if _has_wide_sums(out) else len(panels)


def _row_tile(panels: int) -> int:
    """Four panels at a time keep the multipliers busy; five or six may leave less overlap."""
    if panels <= TALL:
        return panels
    return min(range(PANELS_IN_FLIGHT, TALL + 1), key=lambda width: round_up(panels, width))


def _matrix_kernel(target: Target, dot: Dot, rows: int, panels: int, out: View) -> Instance:
    """The sums fill 12 of AVX2's 16 registers, or 24 of NEON's or AVX-512's 32."""
    prefetches = not target.is_arm  # It is measured on x86 only.
    half = PANEL // 2
    is_narrow = out.shape[1] <= half and target.lanes <= half
    if is_narrow and rows >= NARROW_HEIGHT and not _has_wide_sums(out):
        return matmul.many_rows(dot, NARROW_HEIGHT, NARROW_HEIGHT, 1, half, prefetches)
    tallest = SHORT if dot.reads_lanes else TALL
    tall = min(rows, HEIGHT_OF_WIDE_SUMS if _has_wide_sums(out) else tallest)
    short = SHORT if tall == TALL else tall
    widest = min(panels, AVX512_PANELS if target.lanes == PANEL else TALL // tall)
    width = min(range(widest, widest // 2, -1), key=lambda width: round_up(panels, width))
    return matmul.many_rows(dot, tall, short, width, PANEL, prefetches)
