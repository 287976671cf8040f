"""Rewrites of the ways in which converters read and write the rows of a sequence.

A rewrite that drops an operation first derives its shapes or results, which refuses operands that do not fit.
"""

import numpy as np

from nnrun.expr import functions
from nnrun.graph import ABSENT, Layer, Node, Operand, Operation, Refusal, applies, constant, integers_operand
from nnrun.graph.symbols import alike
from nnrun.ops import lists
from nnrun.ops.conditions import indices_within
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.indexing import Gather, UpdateSlice
from nnrun.ops.joins import Concatenate
from nnrun.ops.padding import Pad
from nnrun.ops.views import Slice, slicing
from nnrun.passes.counters import Offset, offsets, progression
from nnrun.passes.queries import has_dynamic_input
from nnrun.passes.rewriter import Replacement, Rewriter, Rewrites

REWRITES = Rewrites()
_ZERO = Offset(None, 0)
_TO_THE_END = Offset(None, -1)


def _set_row(rewriter: Rewriter, layer: Layer, buffer: Operand, index: Operand, row: Operand) -> Replacement:
    return [rewriter.derive(layer, lists.SetItem(), buffer, index, rewriter.reshape(layer, row, row.shape[1:]))]


def _row_between(rewriter: Rewriter, head: Node, tail: Node) -> Offset | None:
    """i, if these slices are buffer[:i] and buffer[i+1:]."""
    buffer = head.inputs[0]
    head_begin, head_size, tail_begin, tail_size = (offsets(rewriter, x) for x in (*head.inputs[1:], *tail.inputs[1:]))
    if not len(head_size) == len(tail_size) == buffer.rank:
        return None
    index = head_size[0]
    origin = [_ZERO] * buffer.rank
    take_whole_rows = all(
        size in (_TO_THE_END, Offset(None, extent))
        for sizes in (head_size, tail_size)
        for size, extent in zip(sizes[1:], buffer.shape[1:], strict=True)
    )
    skip_one_row = head_begin == origin and tail_begin == [Offset(index.base, index.constant + 1), *origin[1:]]
    return index if take_whole_rows and skip_one_row and tail_size[0] == _TO_THE_END else None


@REWRITES.handles(Concatenate)
def _concatenate(rewriter: Rewriter, node: Operation[Concatenate]) -> Replacement:
    """Where a sequence has one row, the slices around that are empty. Without them, the loop can be batched."""
    if has_dynamic_input(node):
        return _slice_and_concatenate(rewriter, node)
    parts = [x for x in node.inputs if not any(alike(extent, 0) for extent in x.shape)]
    if not 0 < len(parts) < len(node.inputs):
        return None
    node.operator.shapes(node)
    return rewriter.add(node.with_inputs(parts))


def _slice_and_concatenate(rewriter: Rewriter, node: Operation[Concatenate]) -> Replacement:
    """buffer[:i], a row, and buffer[i+1:], joined. Taken literally, its shapes vary and it is quadratic."""
    if len(node.inputs) != 3 or node.inputs[1].dynamic or not node.inputs[0].dynamic:
        return None
    head, _, tail = map(rewriter.producers.get, node.inputs)
    if not (applies(head, Slice) and applies(tail, Slice)):
        return None
    buffer = head.inputs[0]
    row = node.inputs[1]
    if buffer is not tail.inputs[0] or buffer.dynamic or not buffer.rank or node.operator.axis % buffer.rank:
        return None
    counter, offset = _row_between(rewriter, head, tail) or _ZERO
    if not counter or row.shape[:1] != (1,):
        return None
    if row.shape[1:] != buffer.shape[1:]:
        raise Refusal(f"it writes {row} into the sequence {buffer}; the batch size is probably baked into the model")
    if len({x.quantization for x in (buffer, row, node.output)}) > 1:
        return None
    if offset:
        counter = rewriter.derive(node.layer, Elementwise(functions.add), counter, constant(offset, counter.dtype))
    return _set_row(rewriter, node.layer, buffer, counter, row)


@REWRITES.handles(UpdateSlice)
def _update_one_row(rewriter: Rewriter, node: Operation[UpdateSlice]) -> Replacement:
    buffer, row, start = node.inputs
    if has_dynamic_input(node) or not buffer.rank or row.shape != (1, *buffer.shape[1:]):
        return None
    node.operator.shapes(node)
    layer = node.layer
    index, offset = next(iter(offsets(rewriter, start)), _ZERO)
    if not index or offset:  # A counter that is read directly can leave its loop.
        starts = rewriter.reshape(layer, start, (start.size,))
        index = rewriter.derive(layer, Slice(), starts, constant([0]), constant([1]))
    bounds = (integers_operand(bound, index.dtype) for bound in (0, buffer.shape[0] - 1))
    return _set_row(rewriter, layer, buffer, rewriter.derive(layer, Elementwise(functions.clip), index, *bounds), row)


@REWRITES.handles(Gather)
def _gather_evenly(rewriter: Rewriter, node: Operation[Gather]) -> Replacement:
    """Indices that are known to be evenly spaced pick a slice, which needs no copy."""
    table, indices = node.inputs
    if has_dynamic_input(node) or indices.rank > 1 or not indices.size or node.operator.batch_dims:
        return None
    (shape,) = node.operator.shapes(node)
    _, axis = node.operator.resolved_axes(node)
    first, stride = progression(rewriter, indices) or (0, 0)
    if not stride:
        return None
    last = first + stride * (indices.size - 1)
    indices_within(table.shape[axis]).verify(np.array([first, last]))
    if stride == 1 and alike(shape, table.shape) and table.quantization == node.output.quantization:
        return [table]
    end = last + (1 if stride > 0 else -1)
    part = slice(first, None if end < 0 else end, stride)  # A negative end counts from the back.
    operator, bounds = slicing(*[slice(None)] * axis, part)
    picked = rewriter.derive(node.layer, operator, table, *bounds, like=node.output)
    return [rewriter.reshape(node.layer, picked, shape)]


@REWRITES.handles(lists.ListConversion)
def _same_tensor(rewriter: Rewriter, node: Node) -> Replacement:
    if has_dynamic_input(node) or lists.is_blank(node.inputs[0]):
        return None
    node.operator.results(node)
    return node.inputs[:1]


@REWRITES.handles(lists.Resize)
def _resize(rewriter: Rewriter, node: Operation[lists.Resize]) -> Replacement:
    items = node.inputs[0]
    if has_dynamic_input(node) or lists.is_blank(items):
        return None
    (resized,) = node.operator.results(node)
    added = resized.shape[0] - items.shape[0]
    if added > 0:
        widths = [[0, added], *[[0, 0]] * (items.rank - 1)]
        return [rewriter.derive(node.layer, Pad(), items, integers_operand(widths, np.int64), ABSENT)]
    if added < 0:
        origin = constant([0] * items.rank)
        return [rewriter.derive(node.layer, Slice(), items, origin, integers_operand(resized.shape))]
    return [items]


@REWRITES.handles(lists.GetItem)
def _get_item(rewriter: Rewriter, node: Operation[lists.GetItem]) -> Replacement:
    if has_dynamic_input(node):
        return None
    items, index, _ = node.inputs
    (item,) = node.operator.results(node)
    if lists.is_blank(items):
        items = rewriter.zeros(node.layer, items.shape + item.shape, item)
    return [rewriter.derive(node.layer, Gather(), items, rewriter.reshape(node.layer, index, ()), like=item)]


@REWRITES.handles(lists.SetItem)
def _first_item(rewriter: Rewriter, node: Operation[lists.SetItem]) -> Replacement:
    if has_dynamic_input(node) or not lists.is_blank(node.inputs[0]):
        return None
    (filled,) = node.operator.results(node)
    items = rewriter.zeros(node.layer, filled.shape, filled)
    return [rewriter.derive(node.layer, node.operator, items, *node.inputs[1:])]
