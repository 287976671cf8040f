"""Makes mended loops quick in LiteRT, which copies each carried value twice in every iteration."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.support.mending import states
from nnrun.support.mending.control import branch, counted_loop
from nnrun.support.mending.draft import BOOL, Draft, constant, with_own_graphs
from nnrun.support.mending.editor import Editor, never
from nnrun.support.mending.facts import common
from nnrun.support.mending.loops import Loop, touched_loop, touched_loops_in
from nnrun.support.mending.tidying import tidy

_BLOCKS = 256, 16  # Steps in a block, and in a block of that.
_LEAST_COPIED = 4096  # Fewer elements are copied in less time than a step takes.


def speed_up(editor: Editor) -> None:
    if not (loops := touched_loops_in(editor)):
        return
    facts = editor.facts
    for graph, loop in loops:
        if count := loop.count():
            draft = Draft(facts)
            editor.substitute(loop.body, _hoisted(draft, loop, count[0]))
            position = graph.operations.index(loop.operation)
            graph.operations[position:position] = draft.operations
    editor.changed()
    tidy(editor)
    if editor.rewrite(_in_blocks, is_news=never):
        tidy(editor)


def _hoisted(draft: Draft, loop: Loop, counter: int) -> dict[Tensor, Tensor]:
    """The products of a sequence's rows are made for all steps at once."""
    inner = Draft(draft.facts)
    replaced = {}
    for product in loop.body.operations:
        if product.operator != "FULLY_CONNECTED" or any(x and x.data is None for x in product.inputs[1:]):
            continue
        row, weights, *rest = product.inputs
        shapes = draft.facts.shapes(row) or [()]
        is_by_rows = all(len(shape) == 2 and shape[1] == weights.shape[-1] for shape in shapes)
        if is_by_rows and (slot := loop.read_row(row, counter)) is not None:
            products = draft.again(product, [loop.operation.inputs[slot], weights, *rest], keep_num_dims=True)
            replaced[product.outputs[0]] = inner.op("GATHER", loop.carry(*products), loop.body.inputs[counter])
    loop.body.operations[:0] = inner.operations
    return replaced


def _in_blocks(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """A loop that collects a long sequence runs on a few rows at a time. So its time is linear in the length."""
    if not (loop := touched_loop(operation)) or not (count := loop.count()):
        return None
    if states.are_in(operation.graphs):  # A copy of the body would have a state of its own.
        return None
    counter, bound = count
    written = {n: draft.facts.shapes(loop.body.inputs[n]) or [] for n in loop.slots if loop.written_row(n, counter)}
    read = _read_by_rows(loop, counter, list(written))
    lengths = draft.facts.counts(operation)
    # Past a shorter sequence's end, an update would be clamped.
    fit = all(shapes and [shape[0] for shape in shapes] == lengths for shapes in written.values())
    if read is None or not written or not fit or any(_rows_written(draft, loop, n, counter) != {1} for n in written):
        return None
    blocking = _Blocking(loop, counter, read, {slot: len(shapes[0]) for slot, shapes in written.items()})
    if common(lengths) is None:
        return _in_blocks_if_long(draft, operation, bound, blocking)
    sizes = [size for size in _BLOCKS if lengths[0] > 2 * size]
    is_long = sizes and sum(math.prod(shapes[0]) for shapes in written.values()) > _LEAST_COPIED
    return blocking.run(draft, bound, operation.inputs, sizes) if is_long else None


def _in_blocks_if_long(draft: Draft, operation: Operation, bound: Tensor, blocking: "_Blocking") -> list[Tensor]:
    short = replace(operation, options=with_own_graphs(operation))
    used = [slot for slot, x in enumerate(operation.outputs) if draft.facts.is_used(x)]
    results = branch(
        draft,
        draft.op("GREATER", bound, 2 * _BLOCKS[-1], like=BOOL),
        [bound, *operation.inputs],
        lambda inner, given: [x for n, x in enumerate(blocking.run(inner, given[0], given[1:], _BLOCKS)) if n in used],
        lambda inner, given: [x for n, x in enumerate(inner.again(short, given[1:])) if n in used],
    )
    return [results[used.index(slot)] if slot in used else x for slot, x in enumerate(operation.inputs)]


class _Blocking:
    """`ranks` is of the sequences that are written, by their slots."""

    def __init__(self, loop: Loop, counter: int, read: Sequence[int], ranks: Mapping[int, int]) -> None:
        self._loop = loop
        self._counter = counter
        self._read = read
        self._ranks = ranks

    def run(self, draft: Draft, bound: Tensor, given: Sequence[Tensor], sizes: Sequence[int]) -> list[Tensor]:
        """The last block may reach past the end, so the sequences are that much longer meanwhile."""
        firsts = list(given)
        for slot, rank in self._ranks.items():
            firsts[slot] = draft.op("PAD", firsts[slot], [(0, sizes[0]), *[(0, 0)] * (rank - 1)])
        outputs = self._steps(draft, bound, firsts, sizes)
        for slot, rank in self._ranks.items():
            bounds = [0] * rank, [-sizes[0], *[0] * (rank - 1)], [1] * rank
            outputs[slot] = draft.op("STRIDED_SLICE", outputs[slot], *bounds, end_mask=(1 << rank) - 2)
        outputs[self._counter] = draft.op("MAXIMUM", bound, 0)
        return outputs

    def _steps(self, draft: Draft, count: Tensor, given: list[Tensor], sizes: Sequence[int]) -> list[Tensor]:
        if sizes:
            return counted_loop(draft, count, sizes[0], given, functools.partial(self._block, sizes=sizes))
        given[self._counter] = constant(0)
        results = list(draft.again(self._loop.operation, given))
        Loop(draft.operations[-1]).carry(count)
        condition = self._loop.condition
        condition.operations[0].inputs[1] = condition.inputs[-1]
        for x in (*condition.tensors(), *self._loop.body.tensors()):
            if x.data is None:
                x.shape = x.stored_shape = None
        return results

    def _block(
        self, draft: Draft, base: Tensor, count: Tensor, carried: list[Tensor], sizes: Sequence[int]
    ) -> list[Tensor]:
        rows = draft.op("ADD", base, np.arange(sizes[0], dtype=np.int32))
        parts = list(carried)
        for slot in self._ranks:
            parts[slot] = draft.op("GATHER", carried[slot], rows)
        for slot in self._read:
            parts[slot] = draft.op("GATHER", carried[slot], draft.op("MINIMUM", rows, draft.op("SUB", count, 1)))
        results = self._steps(draft, draft.op("MINIMUM", draft.op("SUB", count, base), sizes[0]), parts, sizes[1:])
        for slot, rank in self._ranks.items():
            results[slot] = draft.op("DYNAMIC_UPDATE_SLICE", carried[slot], results[slot], draft.row_start(base, rank))
        return [x if self._loop.is_unchanged(n) or n == self._counter else results[n] for n, x in enumerate(carried)]


def _rows_written(draft: Draft, loop: Loop, slot: int, counter: int) -> set[int]:
    row = loop.written_row(slot, counter)
    return {shape[0] for shape in (row and draft.facts.shapes(row)) or ()}


def _read_by_rows(loop: Loop, counter: int, written: Sequence[int]) -> list[int] | None:
    """The sequences of which each iteration reads its own row. None if the counter serves anything else."""
    body = loop.body
    rows = {
        step: slot
        for step in body.operations
        if step.outputs and (slot := loop.read_row(step.outputs[0], counter)) is not None
    }
    updates = {loop.producers[body.outputs[slot]] for slot in written}
    counting = {body.inputs[counter]}
    for operation in body.operations:
        if operation in rows or operation in updates:
            if not counting.isdisjoint(operation.inputs[:-1]):
                return None
        elif not counting.isdisjoint(operation.inputs):
            if not operation.outputs or loop.at_step(operation.outputs[0], counter, 0) is None:
                return None
            counting.update(operation.outputs)
    is_shown = any(x in counting for slot, x in enumerate(body.outputs) if slot != counter)
    sequences = [body.inputs[slot] for slot in rows.values()]
    is_read_whole = any(body.outputs.count(x) > 1 or not rows.keys() >= set(loop.readers(x)) for x in sequences)
    return None if is_shown or is_read_whole else list(rows.values())
