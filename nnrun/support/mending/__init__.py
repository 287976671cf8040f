"""Rewrites a TFLite file until a stock runtime's rules take it.

Each pass edits the file's own layers. What it needs to know, it learns from nnrun's plan for the file as it then is.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnrun.errors import InputError, explains_memory
from nnrun.formats.tflite.document import read_document, write_document
from nnrun.graph import Format, Network
from nnrun.runtime import entry
from nnrun.runtime.fixed_shapes import fixed_shapes
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.support.mending import (
    finishing,
    flex,
    fusing,
    halves,
    loop_defects,
    loops,
    shapes,
    speeding,
    states,
    tidying,
    unrolling,
)
from nnrun.support.mending.editor import Editor, always, never
from nnrun.support.mending.refusals import mend_refusals, objections_of

TARGETS = "litert", "tflm"


class Mended(NamedTuple):
    content: bytes
    changes: Sequence[str]  # Empty if the file is as it was.


@explains_memory
def mend(
    network: Network, target: str, sizes: Mapping[str, Sequence[int]], unroll: bool, signature: str | None
) -> Mended:
    """`sizes` is for the inputs of `signature`, which is by default the first."""
    if target not in TARGETS:
        raise InputError(f"A model is converted for {' or '.join(TARGETS)}, not for {target!r}.")
    if network.format is not Format.TFLITE:
        raise InputError("Only a TFLite file can be converted, and this is an NNAPI model.")
    is_micro = target == "tflm"
    is_fixed = is_micro or bool(sizes)
    model = Model(network, Settings("reference"), entry.given_or_first(network, signature))
    for key in [model.signature] if is_micro else entry.entry_points(network):
        analysis = model.with_signature(key).engine.analysis
        analysis.checked(analysis.example.shapes)
    editor = Editor(read_document(network))
    if is_fixed:
        own = editor.document.signatures[model.signature].inputs if model.signature is not None else None
        inputs = list(own.values()) if own else editor.document.listed[0].inputs
        fixed = fixed_shapes(model, sizes)
        model.engine.analysis.checked(fixed)  # The mends rely on layers that run.
        shapes.fix_inputs(editor, dict(zip(inputs, fixed, strict=True)))
    if is_micro:
        _keep_signature(editor, model.signature)
    has_loops = unroll and bool(loops.loops_in(editor))
    if editor.is_changed or has_loops or network.external or _needs_mending(editor, target):
        _mend(editor, target, is_fixed, unroll)
    if not editor.is_changed and not network.external:
        return Mended(bytes(network.content), [])
    finishing.finish(editor)
    if network.external:
        editor.changed("The weights from other files are now inside")
    return Mended(write_document(editor.document), editor.changes() or ["The tensors' shapes are now stated"])


def _keep_signature(editor: Editor, key: str | None) -> None:
    document = editor.document
    if key is not None and document.listed != [document.signatures[key].graph]:
        others = ", ".join(repr(other) for other in document.signatures if other != key)
        document.signatures = {key: document.signatures[key]}
        document.listed = [document.signatures[key].graph]
        editor.changed(f"The runtime has one entry point, so {key!r} is kept, and not {others or 'subgraph 0'}")


def _needs_mending(editor: Editor, target: str) -> bool:
    subjects = editor.facts.subjects
    has_wrong_shapes = target == "tflm" and not all(layer.stores_output_shapes for layer in subjects.values())
    return has_wrong_shapes or any(map(flex.is_flex, subjects)) or bool(objections_of(editor.facts, target))


def _mend(editor: Editor, target: str, is_fixed: bool, unroll: bool) -> None:
    is_micro = target == "tflm"
    editor.unshare()
    if is_fixed and states.are_in(editor.document.listed):
        shapes.state_shapes(editor, everywhere=True)  # The states get their batch size before any layer is replaced.
    shapes.inline_known_branches(editor)
    if is_micro or unroll:
        editor.rewrite(loop_defects.read_rows_by_gathering, "of one row, now GATHER")
    flex.replace_flex(editor)
    if is_micro or unroll:
        editor.rewrite(loop_defects.update_rows_in_place, "of growing slices, now DYNAMIC_UPDATE_SLICE")
    if is_micro:
        editor.rewrite(loop_defects.fit_first_values, is_news=never)
        editor.rewrite(shapes.without_empty_parts, "now without its empty parts")
    loop_defects.copy_crossing_values(editor)
    shapes.fold(editor, everything=is_fixed, decodes=is_micro)
    if is_micro:
        halves.compute_in_float32(editor)
    tidying.tidy(editor)
    if unroll:
        unrolling.unroll(editor)
    mend_refusals(editor, target)
    if unroll:  # A mend may have made a loop.
        unrolling.unroll(editor)
        mend_refusals(editor, target)
    fuse = functools.partial(fusing.fused_lstm, saves_memory=is_micro)
    if editor.rewrite(fuse, "now UNIDIRECTIONAL_SEQUENCE_LSTM, which starts afresh on each call", is_news=always):
        shapes.fold(editor)
    if not is_micro:
        speeding.speed_up(editor)
    mend_refusals(editor, target)
    states.require_undivided(editor.document)
    shapes.state_shapes(editor, everywhere=is_fixed)
    finishing.number_versions(editor)
