"""Float matrix products: out = clamp(x @ weights + addend).

The weights are packed as `panels[panel, depth * PANEL + column]`, padded with zeros to whole panels.
`addend` is as wide as the panels; `out` may be narrower.
"""

from typing import Any

from numba import float32

from nnrun.native.cpu import PANEL
from nnrun.native.kernels.language import fused, local_array, prefetch
from nnrun.native.kernels.scalar import clamp
from nnrun.native.kernels.strided import Strided

MOST_SUMS = 24  # Panel rows in a tile. `lowering.linear` chooses the shapes.


@fused
def _store(sums: Strided, out: Strided, first: int, count: int, low: float, high: float) -> None:
    if count == PANEL:
        for j in range(PANEL):
            out[first + j] = clamp(sums[j], low, high)
    else:
        # An index that varies would keep `sums` out of registers, so the edge goes through a copy.
        edge = local_array(float32, 1, PANEL)[0]
        for j in range(PANEL):
            edge[j] = clamp(sums[j], low, high)
        for j in range(count):
            out[first + j] = edge[j]


@fused
def _tile(
    x: Strided,
    panels: Strided,
    addend: Strided,
    out: Strided,
    low: float,
    high: float,
    row: int,
    panel: int,
    height: int,
    width: int,
) -> None:
    """`height` rows by `width` panels; both are constants at every call."""
    sums = local_array(float32, MOST_SUMS, PANEL)
    for r in range(height):
        for p in range(width):
            for j in range(PANEL):
                sums[r * width + p, j] = addend[row + r, (panel + p) * PANEL + j]
    for k in range(x.shape[1]):
        prefetch(panels[panel], (x.shape[1] * width + k) * PANEL)
        for r in range(height):
            # The bound never binds. It hides the rows' spacing, or LLVM would derive each address on every pass.
            value = x[min(row + r, len(x) - 1), k]
            for p in range(width):
                for j in range(PANEL):
                    sums[r * width + p, j] += value * panels[panel + p, k * PANEL + j]
    for p in range(width):
        first = (panel + p) * PANEL
        count = min(out.shape[1] - first, PANEL) if p == width - 1 else PANEL
        for r in range(height):
            _store(sums[r * width + p], out[row + r], first, count, low, high)


def many_rows(tall: int, short: int, width: int) -> Any:
    """Tiles of `tall` rows and then of `short`, by `width` panels. The last in each direction may overlap
    the one before, so there must be enough rows and panels for one tile."""

    @fused
    def kernel(x: Strided, panels: Strided, addend: Strided, out: Strided, low: float, high: float) -> None:
        rows = len(x)
        for group in range((len(panels) + width - 1) // width):
            panel, row = min(group * width, len(panels) - width), 0
            while tall > short and (rows - row > 2 * short or short < rows - row <= tall):
                _tile(x, panels, addend, out, low, high, min(row, rows - tall), panel, tall, width)
                row += tall
            while row < rows:
                _tile(x, panels, addend, out, low, high, min(row, rows - short), panel, short, width)
                row += short

    return kernel


def one_row(width: int) -> Any:
    """Takes `width` panels at a time, of at least as many. The last group may overlap the one before."""
    # Enough sums must be in flight to hide the multiply-add's latency, so few panels also split the depth.
    phases = max(4 // width, 1)

    @fused
    def kernel(step: Any, x: Strided, panels: Strided, addend: Strided, out: Strided, low: float, high: float) -> None:
        depth, groups = len(x), (len(panels) + width - 1) // width
        backwards = take_turn(step)
        for group in range(groups):
            panel = min((groups - 1 - group if backwards else group) * width, len(panels) - width)
            sums = local_array(float32, MOST_SUMS, PANEL)
            for p in range(width):
                for phase in range(phases):
                    for j in range(PANEL):
                        sums[p * phases + phase, j] = float32(0) if phase else addend[(panel + p) * PANEL + j]
            for block in range(depth // phases):
                for phase in range(phases):
                    _accumulate(sums, x, panels, block * phases + phase, panel, width, phase, phases)
            for k in range(depth - depth % phases, depth):
                _accumulate(sums, x, panels, k, panel, width, 0, phases)
            for p in range(width):
                for phase in range(1, phases):
                    for j in range(PANEL):
                        sums[p * phases, j] += sums[p * phases + phase, j]
                first = (panel + p) * PANEL
                _store(
                    sums[p * phases],
                    out,
                    first,
                    min(len(out) - first, PANEL) if p == width - 1 else PANEL,
                    low,
                    high,
                )

    return kernel


@fused
def _accumulate(
    sums: Strided, x: Strided, panels: Strided, k: int, panel: int, width: int, phase: int, phases: int
) -> None:
    for p in range(width):
        for j in range(PANEL):
            sums[p * phases + phase, j] += x[k] * panels[panel + p, k * PANEL + j]


@fused
def take_turn(step: Any) -> int:
    """Flips the step's first argument. Walking the weights in alternate directions starts each pass on
    those that are still in the cache."""
    step[1] ^= 1
    return int(step[1])
