"""Makes mended loops quick in LiteRT, which copies each carried value twice in every iteration."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.support.mending.draft import Draft, constant
from nnrun.support.mending.editor import Editor, never
from nnrun.support.mending.loops import Loop, counted_loop, loops_in, tidy

_BLOCKS = 256, 16  # Steps in a block, and in a block of that.
_LEAST_COPIED_BYTES = 16 << 10  # A shorter sequence is copied in less time than a step takes.


def speed_up(editor: Editor) -> None:
    if not any(loop.is_touched for _, loop in loops_in(editor)):
        return
    facts = editor.facts
    for graph, loop in loops_in(editor):
        if loop.is_touched and (count := loop.count()):
            draft = Draft(facts)
            editor.substitute(loop.body, _hoisted(draft, loop, count[0]))
            position = graph.operations.index(loop.operation)
            graph.operations[position:position] = draft.operations
    editor.changed()
    tidy(editor)
    for size in _BLOCKS:
        editor.rewrite(functools.partial(_in_blocks, size=size), is_news=never)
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


def _in_blocks(draft: Draft, operation: Operation, size: int) -> Sequence[Tensor] | None:
    """The loop runs on a few rows at a time, inside another. So its time is linear in the length."""
    if operation.operator != "WHILE" or not (loop := Loop(operation)).is_touched or not (count := loop.count()):
        return None
    counter, bound = count
    written = [slot for slot in loop.slots if loop.written_row(slot, counter)]
    read = _read_by_rows(loop, counter, written)
    if read is None or not any(_is_long(draft, operation.inputs[slot], size) for slot in written):
        return None
    facts = draft.facts
    if any(
        facts.shapes(loop.body.inputs[slot]) is None or _rows_written(draft, loop, slot, counter) != {1}
        for slot in written
    ):
        return None
    ranks = {slot: facts.rank(operation.inputs[slot]) for slot in written}
    test = loop.condition.operations[0]

    def block(inner: Draft, base: Tensor, bound: Tensor, carried: list[Tensor]) -> Sequence[Tensor]:
        rows = inner.op("ADD", base, np.arange(size, dtype=np.int32))
        present = inner.op("MINIMUM", rows, inner.op("SUB", bound, 1))
        parts = [
            inner.op("GATHER", x, rows if slot in written else present) if slot in (*read, *written) else x
            for slot, x in enumerate(carried)
        ]
        parts[counter] = constant(0)
        steps = inner.op("MINIMUM", inner.op("SUB", bound, base), size)
        results = list(inner.again(operation, parts))
        Loop(inner.operations[-1]).carry(steps)
        test.inputs[1] = loop.condition.inputs[-1]
        for slot in written:
            results[slot] = inner.op(
                "DYNAMIC_UPDATE_SLICE", carried[slot], results[slot], inner.row_start(base, ranks[slot])
            )
        return [x if loop.is_unchanged(slot) or slot == counter else results[slot] for slot, x in enumerate(carried)]

    # The last block may reach past the end.
    firsts = list(operation.inputs)
    for slot in written:
        firsts[slot] = draft.op("PAD", firsts[slot], [(0, size), *[(0, 0)] * (ranks[slot] - 1)])
    outputs = counted_loop(draft, bound, size, firsts, block)
    for slot in written:
        rest = [0] * (ranks[slot] - 1)
        masks = {"begin_mask": (1 << ranks[slot]) - 1, "end_mask": (1 << ranks[slot]) - 2}
        (outputs[slot],) = draft.several(
            "STRIDED_SLICE", outputs[slot], [0, *rest], [-size, *rest], [1] * ranks[slot], likes=[firsts[slot]], **masks
        )
    outputs[counter] = draft.op("MAXIMUM", bound, 0)
    for graph in loop.condition, loop.body:
        for x in (x for x in graph.tensors() if x.data is None):
            x.shape = x.stored_shape = None
    return outputs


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


def _is_long(draft: Draft, sequence: Tensor, size: int) -> bool:
    shapes = draft.facts.shapes(sequence) or [(0,)]
    if len({shape[0] for shape in shapes}) > 1:
        return True
    return shapes[0][0] > 2 * size and math.prod(shapes[0]) * np.dtype(sequence.dtype).itemsize > _LEAST_COPIED_BYTES
