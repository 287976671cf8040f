"""Rules for the ways in which converters read and write the rows of a sequence."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Operand, Operation, constant
from nnrun.ops import lists
from nnrun.ops.base import Refusal, integers
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.indexing import Gather, UpdateSlice
from nnrun.ops.joins import Concatenate, Join
from nnrun.ops.views import Slice, StridedSlice
from nnrun.passes.rewriter import Rewriter, Rule

Outputs = Sequence[Operand] | None
Sum = tuple[Operand | None, int]  # A run-time number, or None for zero, plus a constant.


def _is_fixed(node: Operation) -> bool:
    return not any(operand.dynamic for operand in node.inputs)


def sums(rewriter: Rewriter, vector: Operand) -> list[Sum]:
    """What is known of each element of a short vector of integers. Empty if that is nothing."""
    if vector.dynamic or vector.dtype.kind != "i" or vector.size > 8:
        return []
    if vector.data is not None:
        return [(None, number) for number in integers(vector)]
    node = rewriter.producers.get(vector)
    if node and node.operator.keeps_order and node.inputs[0].dtype == vector.dtype:
        return sums(rewriter, node.inputs[0])
    if node and isinstance(node.operator, Join) and vector.rank == 1:
        parts = [element for part in node.inputs for element in sums(rewriter, part)]
        return parts if len(parts) == vector.size else []
    if vector.size != 1:
        return []
    if (
        node
        and isinstance(node.operator, Elementwise)
        and (node.operator.function, node.operator.activation) == ("add", "none")
    ):
        for addend, other in node.inputs, node.inputs[::-1]:
            if addend.data is not None:
                return [(base, offset + addend.data.item()) for base, offset in sums(rewriter, other)]
    return [(vector, 0)]


def _slice_and_concatenate(rewriter: Rewriter, node: Operation) -> Outputs:
    """buffer[:i], a row, and buffer[i+1:], joined. Taken literally, its shapes vary and it is quadratic."""
    if len(node.inputs) != 3 or node.inputs[1].dynamic or not node.inputs[0].dynamic:
        return None
    head, _, tail = map(rewriter.producers.get, node.inputs)
    if not (head and tail and isinstance(head.operator, Slice) and isinstance(tail.operator, Slice)):
        return None
    buffer, row = head.inputs[0], node.inputs[1]
    if buffer is not tail.inputs[0] or buffer.dynamic or not buffer.rank or node.operator.axis % buffer.rank:
        return None
    head_begin, head_size, tail_begin, tail_size = (sums(rewriter, x) for x in (*head.inputs[1:], *tail.inputs[1:]))
    if not len(head_size) == len(tail_size) == buffer.rank or row.shape[:1] != (1,):
        return None
    (counter, offset), origin = head_size[0], [(None, 0)] * buffer.rank
    pairs = [*zip(head_size[1:], buffer.shape[1:], strict=True), *zip(tail_size[1:], buffer.shape[1:], strict=True)]
    whole = tail_size[0] == (None, -1) and all(size in ((None, -1), (None, extent)) for size, extent in pairs)
    if not (counter and whole and head_begin == origin and tail_begin == [(counter, offset + 1), *origin[1:]]):
        return None
    if row.shape[1:] != buffer.shape[1:]:
        raise Refusal(f"it writes {row} into the sequence {buffer}; the batch size is probably baked into the model")
    if len({x.quantization for x in (buffer, row, node.output)}) > 1:
        return None
    if offset:
        counter = rewriter.derive(node.layer, Elementwise("add"), counter, constant(offset, counter.dtype))
    return [
        rewriter.derive(node.layer, lists.SetItem(), buffer, counter, rewriter.reshape(node.layer, row, row.shape[1:]))
    ]


def _update_one_row(rewriter: Rewriter, node: Operation) -> Outputs:
    buffer, row, start = node.inputs
    if not _is_fixed(node) or not buffer.rank or row.shape != (1, *buffer.shape[1:]):
        return None
    node.operator.shapes(node)
    layer, start = node.layer, rewriter.reshape(node.layer, start, (start.size,))
    index = rewriter.derive(layer, Slice(), start, constant([0]), constant([1]))
    for function, bound in ("maximum", 0), ("minimum", buffer.shape[0] - 1):
        index = rewriter.derive(layer, Elementwise(function), index, constant(bound, index.dtype))
    return [rewriter.derive(layer, lists.SetItem(), buffer, index, rewriter.reshape(layer, row, row.shape[1:]))]


def _gather_evenly(rewriter: Rewriter, node: Operation) -> Outputs:
    """Constant indices that are evenly spaced pick a slice, which needs no copy."""
    table, indices = node.inputs
    if table.dynamic or indices.data is None or indices.rank > 1 or not indices.size or node.operator.batch_dims:
        return None
    (shape,), axis = node.operator.shapes(node), node.operator.axes(node)[1]
    picks = indices.data.ravel()
    first, stride = int(picks[0]), int(picks[1] - picks[0]) if len(picks) > 1 else 1
    if not stride or np.any(picks[1:] - picks[:-1] != stride):
        return None
    end, others = first + stride * len(picks), (1 << axis) - 1
    bounds = constant([[0] * axis + [first], [0] * axis + [end], [1] * axis + [stride]]).value
    operator = StridedSlice(open_begin=others, open_end=others | (end < 0) << axis)
    picked = rewriter.derive(node.layer, operator, table, *map(constant, bounds), like=node.output)
    return [rewriter.reshape(node.layer, picked, shape)]


def _same_tensor(rewriter: Rewriter, node: Operation) -> Outputs:
    if not _is_fixed(node) or lists.is_blank(node.inputs[0]):
        return None
    node.operator.results(node)
    return node.inputs[:1]


def _get_item(rewriter: Rewriter, node: Operation) -> Outputs:
    if not _is_fixed(node):
        return None
    (items, index, _), (item,) = node.inputs, node.operator.results(node)
    if lists.is_blank(items):
        items = lists.zeros(items.shape + item.shape, item)
    return [rewriter.derive(node.layer, Gather(), items, rewriter.reshape(node.layer, index, ()), like=item)]


def _first_item(rewriter: Rewriter, node: Operation) -> Outputs:
    if not _is_fixed(node) or not lists.is_blank(node.inputs[0]):
        return None
    (filled,) = node.operator.results(node)
    return [rewriter.derive(node.layer, node.operator, lists.zeros(filled.shape, filled), *node.inputs[1:])]


RULES: dict[type, Rule] = {
    Concatenate: _slice_and_concatenate,
    UpdateSlice: _update_one_row,
    Gather: _gather_evenly,
    lists.FromTensor: _same_tensor,
    lists.Stack: _same_tensor,
    lists.GetItem: _get_item,
    lists.SetItem: _first_item,
}
