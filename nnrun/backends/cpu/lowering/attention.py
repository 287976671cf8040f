"""Attention, a head at a time."""

import math

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.abi import choose_by_size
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
# For threads to divide a head's queries in place of the heads: if there are several heads, and if there is one.
_LEAST_QUERIES_TO_SHARE = 8 * PANEL
_LEAST_QUERIES_TO_SHARE_ONE_HEAD = 2 * PANEL


@RULES.handles(Attention)
def _attention(builder: CpuBuilder, node: Operation[Attention]) -> None:
    keys, values = map(builder.view, node.inputs[1:3])
    rank = keys.ndim
    is_grouped = rank > 2 and alike(keys.strides[-3], 0) and alike(values.strides[-3], 0)
    # Nearly every model goes on with the heads of a row side by side.
    first_head = max(rank - (4 if is_grouped else 3), 0)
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
    shares_rows = _shares_rows(heads[axis], math.prod(out.shape[-3:-1]), builder.context.threads)
    views = [view.swapaxes(0, axis) for view in (queries, keys, values, out, *masking)]
    for share in builder.shares(heads[axis], 0 if shares_rows else cycles):
        for rows in builder.shares(out.shape[-3], cycles if shares_rows else 0, PANEL):
            with builder.each(views[0][share].shape[:-3]) as head:
                _one_head(builder, node.operator, rows, *(view[share][head] for view in views))


def _shares_rows(heads: int, queries: int, threads: int) -> bool:
    """Few heads would divide unevenly, so many rows are divided in their place."""
    least = _LEAST_QUERIES_TO_SHARE if estimate(heads) > 1 else _LEAST_QUERIES_TO_SHARE_ONE_HEAD
    return estimate(heads) % threads != 0 and estimate(queries) >= least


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
    values = values.swapaxes(0, 1)
    fewest_rows = minimum(keys.shape[0], width)  # Of the two products.
    for part, first, columns in _by_lanes(builder.target, count, panels.shape[0]):
        by_rows, by_tiles = (_kernel(builder.target, keys, values, columns, fits) for fits in (False, True))
        builder.call(
            choose_by_size(fewest_rows, attention.LEAST_KEYS, by_rows, by_tiles),
            queries=panels[part],
            keys=keys,
            values=values,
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


def _kernel(target: Target, keys: View, values: View, columns: int, fits_tiles: bool) -> Instance:
    score, blend = (_product(target, x, columns, fits_tiles) for x in (keys, values))
    return attention.attend(score, blend, columns)


def _product(target: Target, x: View, columns: int, fits_tiles: bool) -> Instance:
    dot = dots.for_floats(target)
    dot = dot._replace(reads_lanes=dot.reads_lanes and alike(x.strides[1], 1))
    if not fits_tiles:
        tall = short = 1
    elif columns <= max(target.lanes, PANEL // 2):
        tall = short = tiles.NARROW_HEIGHT
    else:
        tall = tiles.TALL - 1 if dot.reads_lanes else tiles.TALL  # The rows then take registers too.
        short = tiles.SHORT
    return matmul.many_rows(dot, tall, short, 1, columns, False)
