"""Mends for the forms in and around a loop that a runtime refuses or gets wrong."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.support.mending.draft import BOOL, Draft, constant
from nnrun.support.mending.editor import Editor
from nnrun.support.mending.loops import loops_in


def read_rows_by_gathering(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """x[i], which TensorFlow writes as a slice whose bounds are computed."""
    if operation.operator != "STRIDED_SLICE" or operation.options != {"shrink_axis_mask": 1}:
        return None
    x, begin, *_ = operation.inputs
    if begin.dtype != "int32" or begin.shape != (1,) or draft.facts.value(begin) is not None:
        return None
    index = draft.reshape(begin, [])
    is_negative = draft.cast(draft.op("LESS", index, 0, like=BOOL), "int32")
    return [draft.op("GATHER", x, draft.op("ADD", index, draft.op("MUL", is_negative, draft.extent(x, 0))))]


def update_rows_in_place(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """buffer[:i], a row and buffer[i+1:], joined. If the result has a known shape, planning has proved that form."""
    facts = draft.facts
    if operation.operator != "CONCATENATION" or len(operation.inputs) != 3 or not facts.shapes(operation.outputs[0]):
        return None
    head, row, tail = operation.inputs
    if facts.shapes(head) or not (rest := facts.producer(tail)):
        return None
    buffer, after, _ = rest.inputs
    start = draft.op("SUB", draft.cast(after, "int32"), [1, *[0] * (facts.rank(buffer) - 1)])
    return [draft.op("DYNAMIC_UPDATE_SLICE", buffer, row, start)]


def fit_first_values(draft: Draft, loop: Operation) -> Sequence[Tensor] | None:
    """A value that a loop overwrites unread may start in another shape."""
    if loop.operator != "WHILE":
        return None
    inputs = list(loop.inputs)
    for slot, (first, last) in enumerate(zip(loop.inputs, loop.outputs, strict=True)):
        if (shape := draft.facts.shape(last)) not in (None, draft.facts.shape(first)):
            inputs[slot] = constant(np.zeros(shape or (), last.dtype), last.quantization)
    return None if inputs == loop.inputs else draft.again(loop, inputs)


def copy_crossing_values(editor: Editor) -> None:
    """A runtime would overwrite a value that one slot hands straight to another."""
    for _, loop in loops_in(editor):
        body = loop.body
        for slot, x in enumerate(body.outputs):
            if x in body.inputs and not loop.is_unchanged(slot):
                draft = Draft(editor.facts)
                body.outputs[slot] = draft.copy(x)
                body.operations += (replace(made, origin=loop.operation.origin) for made in draft.operations)
                editor.changed(f"In {loop.operation.origin}, a value that moves to another slot is now copied")
