"""Attention without a matrix of scores.

Everything is transposed, so that a vector holds several queries. The keys and the values are then the rows of
`matmul`'s tiles, and are read where they lie, and the softmax needs no sum across lanes. It is taken a block of keys at
a time, and what has been summed is scaled down whenever the peak rises.
"""

from typing import Any

from numpy import float32

from nnrun.backends.cpu.kernels.dots import PANEL
from nnrun.backends.cpu.kernels.language import (
    Instance,
    Routine,
    Strided,
    as_one_row,
    exact,
    fused,
    local_array,
    part,
    template,
)
from nnrun.backends.cpu.kernels.reductions import extremes
from nnrun.backends.cpu.kernels.scalars import exp_of_negative

KEYS_IN_BLOCK = 96
LEAST_KEYS = 8  # The tallest tile.
_MOST_KEYS = KEYS_IN_BLOCK + LEAST_KEYS
SPAN_WORDS = 4
FIRST, END, FIRST_CLEAR, END_OF_CLEAR = range(SPAN_WORDS)
VANISHING = 104  # The exponential of any lower number is zero in float32.
_LOWEST = float32(-3.4028235e38)


@exact
def find_spans(mask: Strided, spans: Strided, gap: float) -> None:
    """For each row, the keys outside which all are `gap` or more below its highest, and a run that the mask leaves."""
    keys = mask.shape[1]
    for row in range(len(mask)):
        line = mask[row]
        _, highest = extremes(line, line[0])
        first = 0
        while highest - line[first] >= gap:
            first += 1
        end = keys
        while highest - line[end - 1] >= gap:
            end -= 1
        clear = first
        while clear < end and line[clear] != 0:
            clear += 1
        spans[row, FIRST] = first
        spans[row, END] = end
        spans[row, FIRST_CLEAR] = clear
        while clear < end and line[clear] == 0:
            clear += 1
        spans[row, END_OF_CLEAR] = clear


@exact
def _queries_from(mask: Any, query: int, most: int) -> int:
    """How many lanes hold a query that has a mask."""
    if mask is None:
        return 0
    count: int = min(len(mask) * mask.shape[1] - query, most)
    return count


@exact
def _live_keys(spans: Any, query: int, count: int, keys: int) -> tuple[int, int]:
    """Those that any of these queries needs, and enough for a tile."""
    if spans is None:
        return 0, keys
    first = keys
    end = 0
    group = spans.shape[1]
    for lane in range(query, query + count):
        first = min(first, spans[lane // group, lane % group, FIRST])
        end = max(end, spans[lane // group, lane % group, END])
    first = max(min(first, end - LEAST_KEYS), 0)
    return first, min(max(end, first + LEAST_KEYS), keys)


@exact
def _apply_mask(scores: Strided, mask: Any, spans: Any, fill: Any, query: int, count: int, start: int) -> None:
    if mask is None:
        return
    group = mask.shape[1]
    end = start + len(scores)
    row = query // group
    head = query % group
    for lane in range(count):
        line = mask[row, head]
        span = spans[row, head]
        for low, high in (start, min(span[FIRST_CLEAR], end)), (max(span[END_OF_CLEAR], start), end):
            for key in range(low, high):
                if fill is None:
                    scores[key - start, lane] += line[key]
                elif line[key] != 0:
                    scores[key - start, lane] = fill
        head += 1
        if head == group:
            head = 0
            row += 1


@exact
def _filled_keys_count(peaks: Strided, count: int, fill: Any) -> bool:
    """A score that was replaced vanishes only beside one that is far higher."""
    if fill is None:
        return False
    lowest = peaks[0]
    for lane in range(count):
        lowest = min(lowest, peaks[lane])
    return bool(lowest <= fill + VANISHING)


@template
def attend(scoring: Instance, blending: Instance, columns: int) -> Routine[..., None]:
    """For one head of keys and values. The two products are kernels of `matmul`, on `columns` of a panel.

    `queries` are panels, `values` is [width, keys] and `out` is [width, queries], up to whole panels. `mask` is
    [rows, group, keys], where query q is row q // group. It is added; or with `fill`, the scores where it is not zero
    become that. The panels begin at its `first_query`. `earlier` and `latest` are room for [width, PANEL].
    """
    score = scoring.routine()
    blend = blending.routine()

    @fused
    def exponentiate(scores: Strided, peaks: Strided, totals: Strided, decays: Strided) -> None:
        highest = local_array(scores, 1, PANEL)[0]
        for j in range(columns):
            highest[j] = peaks[j]
        for key in range(len(scores)):
            for j in range(columns):
                highest[j] = scores[key, j] if scores[key, j] > highest[j] else highest[j]
        added = local_array(scores, 1, PANEL)[0]
        for j in range(columns):
            decays[j] = exp_of_negative(peaks[j] - highest[j])
            peaks[j] = highest[j]
            added[j] = 0
        for key in range(len(scores)):
            for j in range(columns):
                scores[key, j] = exp_of_negative(scores[key, j] - highest[j])
                added[j] += scores[key, j]
        for j in range(columns):
            totals[j] = totals[j] * decays[j] + added[j]

    @fused
    def kernel(
        queries: Strided,
        keys: Strided,
        values: Strided,
        mask: Any,
        spans: Any,
        fill: Any,
        first_query: int,
        zeros: Strided,
        earlier: Strided,
        latest: Strided,
        out: Strided,
    ) -> None:
        width = len(values)
        scores = local_array(out, _MOST_KEYS, PANEL)
        running = local_array(out, 3, PANEL)
        peaks = running[0]
        totals = running[1]
        decays = running[2]
        for panel in range(len(queries)):
            query = first_query + panel * PANEL
            count = _queries_from(mask, query, columns)
            own = part(queries, panel, 1, 0, queries.shape[1])
            first, end = _live_keys(spans, query, count, len(keys))
            while True:
                for j in range(columns):
                    peaks[j] = _LOWEST
                    totals[j] = 0
                for i in range(width):
                    for j in range(columns):
                        latest[i, j] = 0
                start = first
                while start < end:
                    length = end - start if end - start <= _MOST_KEYS else KEYS_IN_BLOCK
                    block = part(scores, 0, length, 0, PANEL)
                    score(part(keys, start, length, 0, keys.shape[1]), None, None, own, zeros, block, None, None)
                    _apply_mask(block, mask, spans, fill, query, count, start)
                    exponentiate(block, peaks, totals, decays)
                    for i in range(width):
                        for j in range(columns):
                            earlier[i, j] = latest[i, j] * decays[j]
                    blend(
                        part(values, 0, width, start, length),
                        None,
                        None,
                        as_one_row(block),
                        earlier,
                        latest,
                        None,
                        None,
                    )
                    start += length
                if end - first == len(keys) or not _filled_keys_count(peaks, count, fill):
                    break
                first = 0
                end = len(keys)
            for j in range(columns):
                totals[j] = float32(1) / totals[j]
            for i in range(width):
                for j in range(columns):
                    out[i, panel * PANEL + j] = latest[i, j] * totals[j]

    return kernel
