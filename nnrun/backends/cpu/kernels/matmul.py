"""Matrix products of every type: out = clamp(x @ weights + addend).

The weights are packed as `panels[panel, (k * PANEL + column) * group + g]`, where `k * group + g` is the
depth, with zeros up to whole panels and groups. `addend` is as wide as the panels, and `out` may be
narrower. Sums have the type of `out`. The bounds may be None. Both kernels take the same arguments.
"""

from typing import Any

from nnrun.backends.cpu.kernels.dots import PANEL, Dot, accumulator
from nnrun.backends.cpu.kernels.language import (
    Routine,
    Strided,
    Words,
    exact,
    fused,
    load_register,
    local_array,
    prefetch,
    template,
)
from nnrun.backends.cpu.kernels.scalars import bounded

MOST_SUMS = 24  # Panel rows in a tile. `lowering.tiles` chooses the shapes.


@exact
def _store(sums: Strided, out: Strided, first: int, count: int, columns: int, low: Any, high: Any) -> None:
    if count == columns:
        for j in range(columns):
            out[first + j] = bounded(sums[j], low, high)
    else:
        # An index that varies would keep `sums` out of registers, so the edge goes through a copy.
        edge = local_array(out, 1, PANEL)[0]
        for j in range(columns):
            edge[j] = bounded(sums[j], low, high)
        for j in range(count):
            out[first + j] = edge[j]


@template
def many_rows(dot: Dot, tall: int, short: int, width: int, columns: int, prefetches: bool) -> Routine[..., None]:
    """Tiles of `tall` rows and then of `short`, by `width` panels. The last in each direction may overlap
    the one before, so there must be enough rows and panels for one tile. Only `columns` of a panel are computed."""
    accumulate = accumulator(dot, columns)
    group = dot.group
    reads_lanes = dot.reads_lanes

    @fused
    def tile(
        x: Strided,
        panels: Strided,
        addend: Strided,
        out: Strided,
        low: Any,
        high: Any,
        row: int,
        panel: int,
        height: int,
    ) -> None:
        sums = local_array(out, MOST_SUMS, PANEL)
        for r in range(height):
            for p in range(width):
                for j in range(columns):
                    sums[r * width + p, j] = addend[row + r, (panel + p) * PANEL + j]
        depth = x.shape[1] // group
        if reads_lanes:
            for block in range(depth // 4):
                registers = local_array(x, MOST_SUMS, 16)
                for r in range(height):
                    load_register(registers[r], x[min(row + r, len(x) - 1)], block * 4 * group)
                for lane in range(4):
                    for r in range(height):
                        for p in range(width):
                            accumulate(sums[r * width + p], registers[r], lane, panels[panel + p], block * 4 + lane)
        for k in range(depth & -4 if reads_lanes else 0, depth):
            if prefetches:
                prefetch(panels[panel], (x.shape[1] * width + k * group) * PANEL)
            for r in range(height):
                # The bound never binds. It hides the rows' spacing, or LLVM would derive each address on every pass.
                values = x[min(row + r, len(x) - 1)]
                for p in range(width):
                    accumulate(sums[r * width + p], values, k, panels[panel + p], k)
        for p in range(width):
            first = (panel + p) * PANEL
            count = min(out.shape[1] - first, PANEL) if p == width - 1 else PANEL
            for r in range(height):
                _store(sums[r * width + p], out[row + r], first, count, columns, low, high)

    @fused
    def kernel(x: Strided, panels: Strided, addend: Strided, out: Strided, low: Any, high: Any) -> None:
        rows = len(x)
        for index in range((len(panels) + width - 1) // width):
            panel = min(index * width, len(panels) - width)
            row = 0
            while tall > short and (rows - row > 2 * short or short < rows - row <= tall):
                tile(x, panels, addend, out, low, high, min(row, rows - tall), panel, tall)
                row += tall
            while row < rows:
                tile(x, panels, addend, out, low, high, min(row, rows - short), panel, short)
                row += short

    return kernel


@template
def one_row(dot: Dot, width: int, phases: int) -> Routine[..., None]:
    """Takes `width` panels at a time, of at least as many. The last set may overlap the one before. Each
    panel has `phases` sums, which take turns along the depth.

    The kernel flips `turn`, and so walks the panels in alternate directions. In a loop, each
    pass then starts on the weights that are still in the cache.
    """
    accumulate = accumulator(dot, PANEL)
    group = dot.group

    @fused
    def kernel(turn: Words, x: Strided, panels: Strided, addend: Strided, out: Strided, low: Any, high: Any) -> None:
        values = x[0]
        results = out[0]
        depth = len(values) // group
        sets = (len(panels) + width - 1) // width
        backwards = turn[0] = turn[0] ^ 1
        for index in range(sets):
            panel = min((sets - 1 - index if backwards else index) * width, len(panels) - width)
            sums = local_array(out, MOST_SUMS, PANEL)
            for p in range(width):
                for j in range(PANEL):
                    sums[p, j] = addend[0, (panel + p) * PANEL + j]
            for i in range(width, width * phases):
                for j in range(PANEL):
                    sums[i, j] = 0
            for block in range(depth // phases):
                for i in range(width * phases):
                    k = block * phases + i // width
                    accumulate(sums[i], values, k, panels[panel + i % width], k)
            for k in range(depth - depth % phases, depth):
                for p in range(width):
                    accumulate(sums[p], values, k, panels[panel + p], k)
            for i in range(width, width * phases):
                for j in range(PANEL):
                    sums[i % width, j] += sums[i, j]
            for p in range(width):
                first = (panel + p) * PANEL
                count = min(len(results) - first, PANEL) if p == width - 1 else PANEL
                _store(sums[p], results, first, count, PANEL, low, high)

    return kernel


@template
def pack(group: int) -> Routine[..., None]:
    """Packs a matrix of [columns, depth] that is known only at run time."""

    @exact
    def kernel(matrix: Strided, panels: Strided) -> None:
        columns, depth = matrix.shape
        for panel in range(len(panels)):
            first = panel * PANEL
            target = panels[panel]
            whole = depth // group if first + PANEL <= columns else 0
            for k in range(whole):
                for j in range(PANEL):
                    for g in range(group):
                        target[(k * PANEL + j) * group + g] = matrix[first + j, k * group + g]
            for i in range(whole * PANEL * group, len(target)):
                target[i] = 0
            for j in range(min(columns - first, PANEL)):
                for k in range(whole * group, depth):
                    target[(k // group * PANEL + j) * group + k % group] = matrix[first + j, k]

    return kernel
