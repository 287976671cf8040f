"""Packs weights into panels, and picks the tiles that multiply by them."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nnrun import mapping
from nnrun.backends.cpu import cpu
from nnrun.backends.cpu.cpu import PANEL
from nnrun.backends.cpu.dots import Dot
from nnrun.backends.cpu.lowering.builder import Builder
from nnrun.backends.cpu.view import View, aligned_zeros
from nnrun.graph import Array

TALL, SHORT = 6, 4  # The heights of tiles. Together they cover any even number of rows exactly.
BLOCK_MULTIPLE = 24
# Rows are taken in blocks of this size, which stay in the cache while every panel passes by.
BLOCK_BYTES = 192 * 1024


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def stack(xp: Any, parts: Sequence[Any], multiple: int = 1) -> Any:
    """The parts joined on axis 0, with zeros up to a multiple."""
    length = sum(map(len, parts))
    if len(parts) == 1 and length % multiple == 0:
        return parts[0]
    stacked = xp.empty((round_up(length, multiple), *parts[0].shape[1:]), parts[0].dtype)
    start = 0
    for part in parts:
        xp.copy(stacked[start : start + len(part)], part)
        start += len(part)
    xp.copy(stacked[length:], stacked.dtype.type(0))
    return stacked


def stack_vectors(xp: Any, vectors: Sequence[Any]) -> Any:
    return xp.dense(stack(xp, [xp.reshape(vector, (-1,)) for vector in vectors], PANEL))


def pack(xp: Any, matrices: Sequence[Any], group: int) -> Any:
    """Matrices of [columns, depth], side by side, as `kernels.matmul` wants them."""
    matrix = stack(xp, matrices)
    columns, depth = matrix.shape
    panels = xp.empty((round_up(columns, PANEL) // PANEL, round_up(depth, group) * PANEL), matrix.dtype)
    if isinstance(xp, Builder):
        xp.call("matmul.pack", group, matrix=matrix, panels=panels)
        return panels
    for first in range(0, columns, 16 * PANEL):  # A piece at a time, so that a large matrix is not held twice.
        xp.copy(panels[first // PANEL :][:16], _as_panels(matrix[first : first + 16 * PANEL], group))
        if matrix.nbytes > 1 << 22:
            mapping.release(matrix)
    return panels


def _as_panels(matrix: Array, group: int) -> Array:
    padded = np.zeros((round_up(len(matrix), PANEL), round_up(matrix.shape[1], group)), matrix.dtype)
    padded[: len(matrix), : matrix.shape[1]] = matrix
    count, depth = len(padded) // PANEL, padded.shape[1]
    return padded.reshape(count, PANEL, depth // group, group).transpose(0, 2, 1, 3).reshape(count, depth * PANEL)


def row_blocks(
    builder: Builder, rows: int, row_bytes: int, row_work: float, multiple: int = BLOCK_MULTIPLE
) -> Iterator[Any]:
    """Indices that cover the rows: a share for each thread, in blocks that fit the cache."""
    size = round_up(BLOCK_BYTES // max(row_bytes, 1) + 1, multiple)
    for share in builder.shares(rows, rows * row_work, min(multiple, 2 * SHORT)):
        start, stop, _ = share.indices(rows)
        for block, _ in builder.blocks(stop - start, size, start):
            yield block


def multiply(
    builder: Builder,
    dot: Dot,
    x: View,
    panels: View,
    out: View,
    addend: View | None = None,
    bounds: tuple[Any, Any] = (None, None),
    alone: bool = True,
) -> None:
    """`addend` is a row or a matrix, as wide as the panels.

    A row that is `alone` in its layer may be summed in another order. No other row is, so that results do not
    depend on how rows are divided.
    """
    width = len(panels) * PANEL
    addend = (_zeros(width, out.dtype) if addend is None else addend).broadcast_to((len(x), width))
    # A lone row needs four panels' sums in flight to hide the multiply-add's latency. With fewer, it splits the depth.
    phases = max(4 // len(panels), 1) if alone else 1
    for share in builder.shares(len(panels), max(len(x), 3) * panels.size / PANEL, 4):
        first, last, _ = share.indices(len(panels))
        columns = slice(None), slice(first * PANEL, last * PANEL)
        operands: dict[str, Any] = {"x": x, "addend": addend, "out": out}
        if share.stop:
            operands |= {"addend": addend[columns], "out": out[columns]}
        rest: dict[str, Any] = {"panels": panels[share], "low": bounds[0], "high": bounds[1]}
        count = last - first if out.itemsize < 8 else 1  # Sums of 64 bits fill the registers sooner.
        if len(x) == 1:
            vectors: dict[str, Any] = {name: view[0] for name, view in operands.items()}
            builder.call("matmul.one_row", dot, _row_tile(count), phases, turn=0, **vectors, **rest)
        elif cpu.host().lanes <= PANEL // 2 >= out.shape[1] and len(x) >= 2 * SHORT and out.itemsize < 8:
            # A narrow layer computes half of its panel, for twice as many rows.
            builder.call("matmul.many_rows", dot, 2 * SHORT, 2 * SHORT, 1, PANEL // 2, **operands, **rest)
        else:
            tile = _tile(min(len(x), 2 if out.itemsize == 8 else SHORT if dot.reads_lanes else TALL), count)
            builder.call("matmul.many_rows", dot, *tile, PANEL, **operands, **rest)


@functools.lru_cache(256)
def _zeros(count: int, dtype: np.dtype[Any]) -> View:
    return View.of(aligned_zeros((count,), dtype))


def _row_tile(panels: int) -> int:
    """Four panels at a time keep the multipliers busy; five or six may leave less overlap."""
    return panels if panels <= TALL else min((4, 5, 6), key=lambda width: round_up(panels, width))


@functools.lru_cache(256)
def _tile(rows: int, panels: int) -> tuple[int, int, int]:
    """The two heights and the width. The sums fill 12 of AVX2's 16 registers, or 24 of NEON's or AVX-512's 32."""
    tall, short = (TALL, SHORT) if rows == TALL else (rows, rows)
    widest = min(panels, 4 if cpu.host().lanes == 16 else TALL // tall)
    return tall, short, min(range(widest, widest // 2, -1), key=lambda width: round_up(panels, width))
