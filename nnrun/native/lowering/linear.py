"""A matrix of weights, packed for the tiles, and its product with rows of input."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Operand
from nnrun.native import cpu
from nnrun.native.cpu import PANEL
from nnrun.native.lowering.builder import Builder
from nnrun.native.view import View, aligned_zeros

UNBOUNDED = (-math.inf, math.inf)
# Input rows are taken in blocks of this size, which stay in the cache while every panel passes by.
BLOCK_BYTES = 192 * 1024
TALL, SHORT = 6, 4  # The heights of tiles. Together they cover any even number of rows exactly.
BLOCK_MULTIPLE = 12


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def stack(xp: Any, parts: Sequence[Any], pitch: int) -> Any:
    """The parts along axis 0, one every `pitch`, with zeros between them and up to a whole panel."""
    stacked = xp.zeros((round_up(len(parts) * pitch, PANEL), *parts[0].shape[1:]), parts[0].dtype)
    for index, part in enumerate(parts):
        xp.copy(stacked[index * pitch : index * pitch + len(part)], part)
    return stacked


def stack_vectors(xp: Any, vectors: Sequence[Any], pitch: int) -> Any:
    return stack(xp, [xp.reshape(vector, (-1,)) for vector in vectors], pitch)


def pack(xp: Any, matrices: Sequence[Any], pitch: int) -> Any:
    """Matrices of [columns, depth] as panels of [depth, PANEL]."""
    matrix = matrices[0] if len(matrices) == 1 else stack(xp, matrices, pitch)
    (columns, depth), whole = matrix.shape, len(matrix) // PANEL
    panels = xp.empty((round_up(columns, PANEL) // PANEL, depth, PANEL), matrix.dtype)
    xp.copy(panels[:whole], xp.reshape(matrix[: whole * PANEL], (whole, PANEL, depth)).transpose((0, 2, 1)))
    if rest := columns % PANEL:
        xp.copy(panels[whole], matrix.dtype.type(0))
        xp.copy(panels[whole, :, :rest], matrix[whole * PANEL :].transpose((1, 0)))
    return xp.reshape(panels, (len(panels), depth * PANEL))


class Linear:
    """x @ weights.T + bias, for one matrix of weights or for several side by side, `pitch` columns apart."""

    def __init__(self, builder: Builder, weights: Sequence[Operand], biases: Sequence[Operand], pitch: int) -> None:
        self.builder = builder
        self.panels = builder.prepared(pack, weights, pitch)
        self.bias = builder.prepared(stack_vectors, biases, pitch) if biases and all(biases) else None
        self.width = len(self.panels) * PANEL

    def apply(self, x: View, out: View, addend: View | None = None, bounds: tuple[Any, Any] = UNBOUNDED) -> None:
        """`addend`, of `self.width` columns, takes the place of the bias."""
        if addend is None and self.bias is not None:
            addend = self.bias.broadcast_to((len(x), self.width))
        multiply(self.builder, x, self.panels, out, addend, bounds)


def multiply(
    builder: Builder,
    x: View,
    panels: View,
    out: View,
    addend: View | None = None,
    bounds: tuple[Any, Any] = UNBOUNDED,
) -> None:
    if addend is None:
        addend = _zeros(len(panels) * PANEL).broadcast_to((len(x), len(panels) * PANEL))
    low, high = map(np.float32, bounds)
    block = round_up(BLOCK_BYTES // (4 * max(x.shape[1], 1)) + 1, BLOCK_MULTIPLE)
    if len(x) == 1:
        width = row_tile_width(len(panels))
        builder.call(
            "matmul.one_row",
            width,
            turn=0,
            x=x[0],
            panels=panels,
            addend=addend[0],
            out=out[0],
            low=low,
            high=high,
        )
        return
    for rows, count in builder.blocks(len(x), block):
        tile = tile_shape(min(count, TALL), len(panels))
        builder.call(
            "matmul.many_rows",
            *tile,
            x=x[rows],
            panels=panels,
            addend=addend[rows],
            out=out[rows],
            low=low,
            high=high,
        )


@functools.lru_cache(256)
def _zeros(count: int) -> View:
    return View.of(aligned_zeros((count,), np.float32))


def row_tile_width(panels: int) -> int:
    """Four panels at a time keep the multipliers busy; five or six may leave less overlap."""
    return panels if panels <= TALL else min((4, 5, 6), key=lambda width: round_up(panels, width))


@functools.cache
def tile_shape(rows: int, panels: int) -> tuple[int, int, int]:
    """The two heights and the width. The sums fill 12 of AVX2's 16 registers, or 24 of NEON's or AVX-512's 32."""
    tall, short = (TALL, SHORT) if rows >= TALL else (rows, rows)
    widest = min(panels, 4 if cpu.host().lanes == 16 else TALL // tall)
    return tall, short, min(range(widest, widest // 2, -1), key=lambda width: round_up(panels, width))
