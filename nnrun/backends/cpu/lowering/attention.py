"""Attention, a head at a time."""

import math

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.abi import choose
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import attention, matmul
from nnrun.backends.cpu.kernels.dots import PANEL
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.target import Target
from nnrun.backends.cpu.weights import Panels
from nnrun.expr import Load
from nnrun.graph import Dispatch, Operand, Operation
from nnrun.graph.symbols import alike, bounds, estimate, is_symbolic, minimum
from nnrun.ops.attention import REMOVING_GAP, Attention
from nnrun.schedule.view import Position, Span, View

RULES = Dispatch[CpuBuilder, None]()
# So many read a head often enough to repay gathering it from between the others, where it would crowd a few cache sets.
_LEAST_QUERIES_TO_COPY = 16 * PANEL


@RULES.handles(Attention)
def _attention(builder: CpuBuilder, node: Operation[Attention]) -> None:
    keys, values = map(builder.view, node.inputs[1:3])
    rank = keys.ndim
    is_grouped = rank > 2 and alike(keys.strides[-3], 0) and alike(values.strides[-3], 0)
    # Nearly every model goes on with the heads of a row side by side.
    first_head = max(rank - 3 - is_grouped, 0)
    order = [*range(first_head), rank - 2, *range(first_head, rank - 2), rank - 1]
    out = builder.output_in_order(node.output, order)

    def by_row(view: View) -> View:
        """[one, heads..., row, head of the group, element]"""
        return (view if is_grouped else view[..., None, :, :]).swapaxes(-2, -3)[None]

    queries = by_row(builder.view(node.inputs[0]))
    out = by_row(out)
    keys, values = (by_row(view)[..., 0, :] for view in (keys, values))
    masking = []
    if mask := node.inputs[3]:
        gap = REMOVING_GAP if node.operator.fill is None else -node.operator.fill
        masking = [by_row(builder.view(mask)), by_row(builder.once((mask, gap), lambda: _spans(builder, mask, gap)))]
    heads = out.shape[:-3]
    cycles = node.operator.multiply_adds(node) // parallelism.FLOAT_MULTIPLY_ADDS
    axis = max(range(len(heads)), key=lambda axis: estimate(heads[axis]))
    # Few heads would divide unevenly, so many rows are divided in their place.
    uneven = estimate(heads[axis]) % builder.context.threads
    has_rows = uneven and estimate(math.prod(out.shape[-3:-1])) >= (8 if estimate(heads[axis]) > 1 else 2) * PANEL
    views = [view.swapaxes(0, axis) for view in (queries, keys, values, out, *masking)]
    for share in builder.shares(heads[axis], 0 if has_rows else cycles):
        for rows in builder.shares(out.shape[-3], cycles if has_rows else 0, PANEL):
            with builder.each(views[0][share].shape[:-3]) as head:
                _one_head(builder, node.operator, rows, *(view[share][head] for view in views))


def _spans(builder: CpuBuilder, mask: Operand, gap: float) -> View:
    view = builder.view(mask)
    distinct = view.unrepeated().shape[:-1]
    spans = builder.empty((*distinct, attention.SPAN_WORDS), np.int32)
    rows = builder.reshape(view.restrided((*distinct, view.shape[-1]), view.strides), (-1, view.shape[-1]))
    builder.call(attention.find_spans, mask=rows, spans=builder.rows(spans, attention.SPAN_WORDS), gap=np.float32(gap))
    return spans.broadcast_to((*view.shape[:-1], attention.SPAN_WORDS))


def _one_head(
    builder: CpuBuilder,
    operator: Attention,
    rows: Span,
    queries: View,
    keys: View,
    values: View,
    out: View,
    mask: View | None = None,
    spans: View | None = None,
) -> None:
    queries = queries[rows]
    if operator.scale != 1:
        queries = builder.convert(Load(queries) * np.float32(operator.scale), queries)
    matrix = builder.reshape(queries, (-1, queries.shape[-1]))
    count = matrix.shape[0]
    if estimate(count) >= max(_LEAST_QUERIES_TO_COPY, estimate(keys.shape[0]) // 2):
        keys, values = (builder.dense(x) if x.has_dense_rows else x for x in (keys, values))
    panels = Panels()(builder, [matrix])
    width = values.shape[1]
    transposed = builder.empty((width, panels.shape[0] * PANEL))
    fits_tiles = minimum(minimum(keys.shape[0], width) // attention.LEAST_KEYS, 1)
    for part, first, columns in _by_lanes(builder.target, count, panels.shape[0]):

        def kernel_for(case: int, columns: int = columns) -> Instance:
            score, blend = (_product(builder.target, x, columns, bool(case)) for x in (keys, values.swapaxes(0, 1)))
            return attention.attend(score, blend, columns)

        builder.call(
            choose(fits_tiles, 1, kernel_for),
            queries=panels[part],
            keys=keys,
            values=values.swapaxes(0, 1),
            mask=mask[rows] if mask else None,
            spans=spans[rows] if spans else None,
            fill=None if operator.fill is None else np.float32(operator.fill),
            first_query=first,
            zeros=tiles.zeros(builder, PANEL, out.dtype).broadcast_to((keys.shape[0], PANEL)),
            earlier=builder.empty((width, PANEL)),
            latest=builder.empty((width, PANEL)),
            out=transposed[:, first:],
        )
    results = transposed[:, :count].swapaxes(0, 1)
    if target := out[rows].reshaped(results.shape):
        builder.copy(target, results)
    else:
        builder.copy(out[rows], builder.reshape(builder.dense(results), out[rows].shape))


def _by_lanes(target: Target, queries: int, panels: int) -> list[tuple[Position, int, int]]:
    """Runs of panels, each with its first query and the lanes that it computes. Only a last one takes fewer."""
    rest = bounds(queries)[1] if is_symbolic(queries) else queries % PANEL
    lanes = next((n for n in (PANEL // 4, PANEL // 2) if 0 < rest <= n and target.lanes <= n), PANEL)
    if lanes == PANEL or alike(panels, 1) or is_symbolic(queries):
        return [(slice(None), 0, lanes)]
    return [(slice(panels - 1), 0, PANEL), (slice(panels - 1, None), (panels - 1) * PANEL, lanes)]


def _product(target: Target, x: View, columns: int, fits_tiles: bool) -> Instance:
    dot = dots.for_floats(target)
    dot = dot._replace(reads_lanes=dot.reads_lanes and alike(x.strides[1], 1))
    heights = tiles.TALL - dot.reads_lanes, tiles.SHORT
    if columns <= max(target.lanes, PANEL // 2):
        heights = tiles.NARROW_HEIGHT, tiles.NARROW_HEIGHT
    tall, short = heights if fits_tiles else (1, 1)
    return matmul.many_rows(dot, tall, short, 1, columns, False)
