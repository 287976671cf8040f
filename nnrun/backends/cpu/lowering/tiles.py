"""Picks the tiles that multiply rows by panels of weights."""

import functools
from collections.abc import Iterator

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.abi import choose
from nnrun.backends.cpu.builder import WHOLE, CpuBuilder
from nnrun.backends.cpu.kernels import matmul
from nnrun.backends.cpu.kernels.dots import PANEL, Dot
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target
from nnrun.expr.activations import Bounds
from nnrun.graph import Array, DType
from nnrun.graph.symbols import alike, is_symbolic, maximum, minimum
from nnrun.graph.symbols import bounds as size_bounds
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
    builder: CpuBuilder, rows: int, row_bytes: int, row_cycles: int, multiple: int = BLOCK_MULTIPLE
) -> Iterator[Position]:
    """Indices that cover the rows: a share for each thread, in blocks that fit the cache."""
    size = round_up(BLOCK_BYTES // max(row_bytes, 1) + 1, multiple)
    for share in builder.shares(rows, rows * row_cycles, min(multiple, NARROW_HEIGHT)):
        for block, _ in builder.blocks(share.length, size, share.start):
            yield block


def multiply(
    builder: CpuBuilder,
    dot: Dot,
    x: View,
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
    rows = x.shape[0]
    count = panels.shape[0]
    width = count * PANEL
    if not addend:
        addend = (
            builder.zeros((width,), out.dtype) if is_symbolic(width) else builder.constant(_zeros(width, out.dtype))
        )
    addend = addend.broadcast_to((rows, width))
    # With few panels, a lone row splits the depth. Only floats can tell.
    phases = max(PANELS_IN_FLIGHT // _fewest(count), 1)
    # From NARROW_HEIGHT rows on, one kernel serves. Case 0 is a lone row.
    case = minimum(rows, NARROW_HEIGHT) * minimum(maximum(rows, rows_in_layer) - 1, 1)
    low, high = bounds
    cycles = maximum(rows, LEAST_ROW_COST) * panels.size // parallelism.FLOAT_MULTIPLY_ADDS
    for share in builder.shares(count, cycles, PANELS_IN_FLIGHT):
        columns = (
            WHOLE if alike(share.length, count) else slice(share.start * PANEL, (share.start + share.length) * PANEL)
        )
        own = out[:, columns]
        at_once = 1 if _has_wide_sums(out) else _fewest(share.length)
        kernel = choose(case, NARROW_HEIGHT, functools.partial(_kernel, builder.target, dot, at_once, phases, out))
        builder.call(
            kernel, turn=Static(), x=x, addend=addend[:, columns], out=own, panels=panels[share], low=low, high=high
        )


def _fewest(panels: int) -> int:
    return max(size_bounds(panels)[0], 1)


def _kernel(target: Target, dot: Dot, panels: int, phases: int, out: View, case: int) -> Instance:
    if case > 1:
        return _matrix_kernel(target, dot, case, panels, out)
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
    """The sums fill 12 of AVX2's 16 registers, or 24 of NEON's or AVX-512's 32."""
    prefetches = not target.is_arm  # It is measured on x86 only.
    half = PANEL // 2
    is_narrow = size_bounds(out.shape[1])[1] <= half and target.lanes <= half
    if is_narrow and rows >= NARROW_HEIGHT and not _has_wide_sums(out):
        return matmul.many_rows(dot, NARROW_HEIGHT, NARROW_HEIGHT, 1, half, prefetches)
    tallest = SHORT if dot.reads_lanes else TALL
    tall = min(rows, HEIGHT_OF_WIDE_SUMS if _has_wide_sums(out) else tallest)
    short = SHORT if tall == TALL else tall
    widest = min(panels, AVX512_PANELS if target.lanes == PANEL else TALL // tall)
    width = min(range(widest, widest // 2, -1), key=lambda width: round_up(panels, width))
    return matmul.many_rows(dot, tall, short, width, PANEL, prefetches)
