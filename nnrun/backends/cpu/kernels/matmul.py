"""Matrix products of every type: out = clamp(x @ weights + addend).

The weights are packed as `panels[panel, (k * dot.panel + column) * group + g]`, where `k * group + g` is the
depth, with zeros up to whole panels and groups. `addend` is as wide as the panels, and `out` may be
narrower. Sums have the type of `out`. The bounds may be None.

With `origins` and `taps`, row r is made of the runs `x[origins[r] + tap]`, one after another. That is how a
convolution's windows are read where they lie.
"""

import functools
from typing import Any

from nnrun.backends.cpu.kernels.dots import PANEL, Dot, Instruction, accumulator
from nnrun.backends.cpu.kernels.language import (
    Routine,
    Strided,
    Words,
    convert,
    exact,
    fused,
    load_register,
    local_array,
    multiply_two_rows,
    part,
    prefetch,
    sum_lanes,
    swap_corners,
    template,
)
from nnrun.backends.cpu.kernels.scalars import bounded
from nnrun.backends.cpu.kernels.transposing import transposer

MOST_SUMS = 24  # Panel rows in a tile. `lowering.tiles` chooses the shapes.


@exact
def _copy_if(condition: int, source: Strided, start: int, target: Strided, first: int, length: int) -> None:
    if condition:
        for j in range(length):
            target[first + start + j] = source[start + j]


@exact
def store(sums: Strided, out: Strided, first: int, count: int, columns: int, low: Any, high: Any) -> None:
    if count >= columns:
        for j in range(columns):
            out[first + j] = bounded(sums[j], low, high)
    else:
        # An index that varies would keep `sums` out of registers, so the edge goes through a copy.
        edge = local_array(out, 1, PANEL)[0]
        for j in range(columns):
            edge[j] = bounded(sums[j], low, high)
        _copy_if(count & 8, edge, 0, out, first, 8)
        _copy_if(count & 4, edge, count & 8, out, first, 4)
        _copy_if(count & 2, edge, count & 12, out, first, 2)
        _copy_if(count & 1, edge, count & 14, out, first, 1)


@exact
def _runs_in_row(taps: Any) -> int:
    if taps is None:
        return 1
    return len(taps)


@exact
def _run_of(x: Strided, origins: Any, taps: Any, row: int, run: int) -> Strided:
    if origins is None:
        # The bound hides the rows' spacing, or LLVM would derive each address on every pass.
        return x[min(row, len(x) - 1)]
    return x[origins[min(row, len(origins) - 1)] + taps[run]]


@functools.cache  # Tiles of several heights then share the translation.
def _run_accumulator(dot: Dot, width: int, columns: int, prefetches: bool) -> Routine[..., None]:
    """Adds one run of each of a tile's rows."""
    accumulate = accumulator(dot, columns)
    group = dot.group
    lanes = dot.groups_at_once
    reads_lanes = dot.reads_lanes

    @fused
    def row_by_row(
        sums: Strided, x: Strided, origins: Any, taps: Any, row: int, run: int, panels: Strided, height: int
    ) -> None:
        depth = convert(x.shape[1] // group, len(x))
        start = run * depth
        if reads_lanes:
            for block in range(depth // lanes):
                registers = local_array(x, MOST_SUMS, 16)
                for r in range(height):
                    load_register(registers[r], _run_of(x, origins, taps, row + r, run), block * lanes * group)
                for lane in range(lanes):
                    for r in range(height):
                        for p in range(width):
                            accumulate(sums[r * width + p], registers[r], lane, panels[p], start + block * lanes + lane)
        for k in range(convert(depth & -lanes if reads_lanes else 0, depth), depth):
            if prefetches:
                prefetch(panels[0], panels.shape[1] * width + (start + k) * group * PANEL)
            for r in range(height):
                values = _run_of(x, origins, taps, row + r, run)
                for p in range(width):
                    accumulate(sums[r * width + p], values, k, panels[p], start + k)

    @exact
    def in_pairs(
        sums: Strided, x: Strided, origins: Any, taps: Any, row: int, run: int, panels: Strided, height: int
    ) -> None:
        """An odd row is paired with a spare one. The tile is one panel wide."""
        depth = x.shape[1] // group
        for r in range(0, height, 2):
            swap_corners(sums[r], sums[r + 1], columns)
        for k in range(depth):
            for r in range(0, height, 2):
                first = _run_of(x, origins, taps, row + r, run)
                second = _run_of(x, origins, taps, row + r + 1, run)
                multiply_two_rows(sums[r], sums[r + 1], first, second, k, panels[0], run * depth + k, columns)
        for r in range(0, height, 2):
            swap_corners(sums[r], sums[r + 1], columns)

    return in_pairs if dot.instruction is Instruction.SMMLA else row_by_row


@template
def many_rows(dot: Dot, tall: int, short: int, width: int, columns: int, prefetches: bool) -> Routine[..., None]:
    """Tiles of `tall` rows and then of `short`, by `width` panels. The last in each direction may overlap
    the one before, so there must be enough rows and panels for one tile. Only `columns` of a panel are computed."""
    accumulate_run = _run_accumulator(dot, width, columns, prefetches)
    pitch = dot.panel

    @fused
    def tile(
        x: Strided,
        origins: Any,
        taps: Any,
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
                    sums[r * width + p, j] = addend[row + r, (panel + p) * pitch + j]
        for run in range(_runs_in_row(taps)):
            accumulate_run(sums, x, origins, taps, row, run, part(panels, panel, width, 0, panels.shape[1]), height)
        for p in range(width):
            first = (panel + p) * pitch
            count = out.shape[1] - first if p == width - 1 else pitch
            for r in range(height):
                store(sums[r * width + p], out[row + r], first, count, columns, low, high)

    @fused
    def kernel(
        x: Strided, origins: Any, taps: Any, panels: Strided, addend: Strided, out: Strided, low: Any, high: Any
    ) -> None:
        rows = len(out)
        for index in range(convert((len(panels) + width - 1) // width, rows)):
            panel = min(index * width, len(panels) - width)
            row = 0
            while tall > short and (rows - row > 2 * short or short < rows - row <= tall):
                tile(x, origins, taps, panels, addend, out, low, high, min(row, rows - tall), panel, tall)
                row += tall
            while row < rows:
                tile(x, origins, taps, panels, addend, out, low, high, min(row, rows - short), panel, short)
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
    reads_lanes = dot.reads_lanes
    steps = max(dot.groups_at_once, phases)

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
            for block in range(depth // steps):
                register = local_array(x, 1, 16)[0]
                if reads_lanes:
                    load_register(register, values, block * steps * group)
                for step in range(steps):
                    k = block * steps + step
                    for p in range(width):
                        if reads_lanes:
                            accumulate(sums[step % phases * width + p], register, step, panels[panel + p], k)
                        else:
                            accumulate(sums[step % phases * width + p], values, k, panels[panel + p], k)
            for k in range(depth - depth % steps, depth):
                for p in range(width):
                    accumulate(sums[p], values, k, panels[panel + p], k)
            for i in range(width, width * phases):
                for j in range(PANEL):
                    sums[i % width, j] += sums[i, j]
            for p in range(width):
                first = (panel + p) * PANEL
                count = len(results) - first if p == width - 1 else PANEL
                store(sums[p], results, first, count, PANEL, low, high)

    return kernel


@template
def along_depth(height: int, width: int, lanes: int) -> Routine[..., None]:
    """For floats, with the vectors along the depth. `panels` is a plain matrix of [columns, depth].

    It suits few columns, which would leave a panel mostly empty, and few rows, which would not repay packing.
    A tile is `height` by `width`, and there must be enough for one.
    """

    @fused
    def kernel(
        x: Strided, origins: Any, taps: Any, panels: Strided, addend: Strided, out: Strided, low: Any, high: Any
    ) -> None:
        rows, columns = out.shape
        depth = x.shape[1]
        for left in range(0, columns, width):
            column = min(left, columns - width)
            for top in range(0, rows, height):
                row = min(top, rows - height)
                sums = local_array(out, MOST_SUMS, PANEL)
                rests = local_array(out, 1, MOST_SUMS)[0]
                for i in range(height * width):
                    rests[i] = addend[row + i // width, column + i % width]
                    for j in range(lanes):
                        sums[i, j] = 0
                for run in range(_runs_in_row(taps)):
                    for k in range(0, depth - lanes + 1, lanes):
                        for i in range(height * width):
                            values = _run_of(x, origins, taps, row + i // width, run)
                            for j in range(lanes):
                                sums[i, j] += values[k + j] * panels[column + i % width, run * depth + k + j]
                    for k in range(depth & -lanes, depth):
                        for r in range(height):
                            value = _run_of(x, origins, taps, row + r, run)[k]
                            for c in range(width):
                                rests[r * width + c] += value * panels[column + c, run * depth + k]
                for i in range(height * width):
                    out[row + i // width, column + i % width] = bounded(sum_lanes(sums[i], lanes) + rests[i], low, high)

    return kernel


@template
def pack(group: int, width: int, transposes: bool) -> Routine[..., None]:
    """Packs a matrix of [columns, depth] that is known only at run time. A panel is [groups, width * group] here.

    `transposes` is for floats whose rows are dense.
    """
    transpose = transposer(4)

    @exact
    def kernel(matrix: Strided, panels: Strided) -> None:
        columns, depth = matrix.shape
        for panel in range(len(panels)):
            first = panel * width
            count = min(columns - first, width)
            target = panels[panel]
            whole = depth // group if count == width else 0
            for k in range(whole, len(target)):
                for i in range(width * group):
                    target[k, i] = 0
            if transposes:
                transpose(part(matrix, first, count, 0, depth), target)
                continue
            for k in range(whole):
                for j in range(width):
                    for g in range(group):
                        target[k, j * group + g] = matrix[first + j, k * group + g]
            for k in range(whole * group, depth):
                for j in range(count):
                    target[k // group, j * group + k % group] = matrix[first + j, k]

    return kernel
