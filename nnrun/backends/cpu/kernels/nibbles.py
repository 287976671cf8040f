"""Products of bytes with weights of four bits, which are decoded a panel at a time.

A panel is that of `matmul`, with two weights in a byte: in every 64 bytes, the low halves hold the next 64 weights and
the high halves the 64 after those. Each is stored plus 8.
"""

from typing import Any

from numpy import int16, int32

from nnrun.backends.cpu.kernels.dots import PANEL, Dot, Instruction, accumulator
from nnrun.backends.cpu.kernels.language import Routine, Strided, convert, exact, fused, local_array, prefetch, template
from nnrun.backends.cpu.kernels.matmul import MOST_SUMS, store
from nnrun.backends.cpu.kernels.scalars import from_half_bits

BLOCK = 32  # The depth that shares a scale. It is also the most that sums of 16 bits can take.
CHUNK = 64
OFFSET = 8
_WEIGHTS_IN_BLOCK = BLOCK * PANEL
_BYTES_IN_BLOCK = _WEIGHTS_IN_BLOCK // 2


@exact
def _decode(panel: Strided, first: int, count: int, decoded: Strided) -> None:
    """`count` bytes, from `first` on."""
    for start in range(0, count, CHUNK):
        for j in range(CHUNK):
            decoded[2 * start + j] = (panel[first + start + j] & 15) - OFFSET
            decoded[2 * start + CHUNK + j] = (panel[first + start + j] >> 4) - OFFSET


@template
def multiply(dot: Dot, tall: int, short: int, has_half_scales: bool) -> Routine[..., None]:
    """out = addend + the sum of each block's products, times `scales[panel, block, column]` unless that is None.

    `decoded` is room for one panel of bytes. Tiles are as in `matmul.many_rows`.
    """
    accumulate = accumulator(dot, PANEL)
    steps = BLOCK // dot.group
    sums_in_halves = dot.instruction is Instruction.PMADDUBSW_OF_NIBBLES
    # One row uses each weight once, and AVX-512's registers hold a block of them.
    decodes_in_registers = tall == 1 and dot.lanes == PANEL

    @fused
    def weighted(total: Any, scales: Any, panel: int, block: int, column: int) -> Any:
        if sums_in_halves:
            total = int32(int32(int16(total)) + int32(total >> 16))
        if scales is None:
            return total
        if has_half_scales:
            scale = from_half_bits(scales[panel, block, column])
            return convert(total, scale) * scale
        return convert(total, scales[panel, block, column]) * scales[panel, block, column]

    @fused
    def tile(
        x: Strided,
        panels: Strided,
        scales: Any,
        decoded: Strided,
        addend: Strided,
        out: Strided,
        row: int,
        panel: int,
        height: int,
    ) -> None:
        totals = local_array(out, MOST_SUMS, PANEL)
        for r in range(height):
            for j in range(PANEL):
                totals[r, j] = addend[row + r, panel * PANEL + j]
        for block in range(x.shape[1] // BLOCK):
            for line in range(_BYTES_IN_BLOCK // CHUNK):
                prefetch(panels[panel], panels.shape[1] + block * _BYTES_IN_BLOCK + line * CHUNK)
            sums = local_array(int32(0), MOST_SUMS, PANEL)
            for r in range(height):
                for j in range(PANEL):
                    sums[r, j] = 0
            if decodes_in_registers:
                weights = local_array(decoded, 1, _WEIGHTS_IN_BLOCK)
                _decode(panels[panel], block * _BYTES_IN_BLOCK, _BYTES_IN_BLOCK, weights[0])
                for k in range(steps):
                    accumulate(sums[0], x[min(row, len(x) - 1)], block * steps + k, weights[0], k)
            else:
                for k in range(block * steps, (block + 1) * steps):
                    for r in range(height):
                        accumulate(sums[r], x[min(row + r, len(x) - 1)], k, decoded, k)
            for r in range(height):
                for j in range(PANEL):
                    totals[r, j] += weighted(sums[r, j], scales, panel, block, j)
        for r in range(height):
            store(totals[r], out[row + r], panel * PANEL, out.shape[1] - panel * PANEL, PANEL, None, None)

    @fused
    def kernel(x: Strided, panels: Strided, scales: Any, decoded: Strided, addend: Strided, out: Strided) -> None:
        rows = len(out)
        for panel in range(len(panels)):
            if not decodes_in_registers:
                _decode(panels[panel], 0, panels.shape[1], decoded)
            row = 0
            while tall > short and rows - row >= tall:
                tile(x, panels, scales, decoded, addend, out, row, panel, tall)
                row += tall
            while row < rows:
                tile(x, panels, scales, decoded, addend, out, min(row, rows - short), panel, short)
                row += short

    return kernel
