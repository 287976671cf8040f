"""Rewrites a TFLite file until a stock runtime's rules take it.

Each pass edits the file's own layers. What it needs to know, it learns from nnrun's plan for the file as it then is.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnrun.errors import InputError, UnsupportedError
from nnrun.formats.tflite.document import Operation, Tensor, read_document, write_document
from nnrun.graph import Format, Network, Refusal
from nnrun.runtime import entry
from nnrun.runtime.fixed_shapes import fixed_shapes
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.support.mending import (
    defects,
    expressing,
    finishing,
    flex,
    fusing,
    halves,
    loops,
    recurrent,
    shapes,
    spectra,
    speeding,
    types,
    unrolling,
)
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.editor import Change, Editor, always, never
from nnrun.support.mending.facts import Facts
from nnrun.support.targets import catalogue
from nnrun.support.targets.engine import judge
from nnrun.support.targets.tables.common import adds_axes, shape_varies
from nnrun.support.verdicts import LayerVerdict

TARGETS = "litert", "tflm"
_MOST_ROUNDS = 8  # A mend's result may need another.
# The first that applies is taken. None changes a value by more than rounding does.
_FOR_ANY_SHAPE: dict[Change, str] = {
    defects.scales_on_their_axis: "its bias's scales are now on axis 0",
    defects.known_version: "now of a version that the runtime takes",
    defects.with_bias: "now with a bias of zeros",
    defects.int32_positions: "its indices or sizes are now int32",
    defects.activation_apart: "its activation is now a layer of its own",
    defects.axis_by_axis: "now one axis at a time",
    types.float_weights: "its weights are now float32",
}
_FOR_FIXED_SHAPES: dict[Change, str] = {
    defects.true_multiplier: "now with its true depth multiplier",
    recurrent.zero_state: "no longer needed",
    recurrent.by_equations: "now its equations, with its state in resource variables",
    expressing.by_other_operators: "",
    types.moved_in_another_type: "its elements now move in a type that the runtime has",
}
_LAST_RESORTS: dict[Change, str] = {
    types.in_floats: "now computed in float32",
    types.conversion_by_floats: "",
    expressing.by_formula: "",
}


class Mended(NamedTuple):
    content: bytes
    changes: Sequence[str]  # Empty if the file is as it was.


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
    model = Model(network, Settings("reference"), signature or next(iter(network.signatures), None))
    for key in [model.signature] if is_micro else entry.entry_points(network):
        analysis = model.with_signature(key).engine.analysis
        analysis.checked(analysis.example.shapes)
    editor = Editor(read_document(network))
    if is_fixed:
        own = editor.document.signatures[model.signature].inputs if model.signature is not None else None
        inputs = list(own.values()) if own else editor.document.listed[0].inputs
        shapes.fix_inputs(editor, dict(zip(inputs, fixed_shapes(model, sizes), strict=True)))
    if is_micro:
        _keep_signature(editor, model.signature)
    has_loops = unroll and bool(loops.loops_in(editor))
    if editor.is_changed or has_loops or network.external or _needs_mending(editor, target):
        _mend(editor, target, is_fixed, unroll)
    if not editor.is_changed and not network.external:
        return Mended(bytes(network.content), [])
    finishing.finish(editor)
    editor.notes += ["The weights from other files are now inside"] * bool(network.external)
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
    return has_wrong_shapes or any(map(flex.is_flex, subjects)) or bool(_objections(editor.facts, target))


def _mend(editor: Editor, target: str, is_fixed: bool, unroll: bool) -> None:
    is_micro = target == "tflm"
    editor.unshare()
    if is_micro or unroll:
        editor.rewrite(loops.read_rows_by_gathering, "of one row, now GATHER")
    flex.replace_flex(editor)
    if is_micro or unroll:
        editor.rewrite(loops.update_rows_in_place, "of growing slices, now DYNAMIC_UPDATE_SLICE")
    if is_micro:
        editor.rewrite(shapes.fit_first_values, is_news=never)
    loops.copy_crossing_values(editor)
    shapes.fold(editor, everything=is_fixed, decodes=is_micro)
    if is_micro:
        halves.compute_in_float32(editor)
    loops.tidy(editor)
    if unroll:
        unrolling.unroll(editor)
    _mend_refusals(editor, target)
    if unroll:  # A mend may have made a loop.
        unrolling.unroll(editor)
        _mend_refusals(editor, target)
    fuse = functools.partial(fusing.fused_lstm, saves_memory=is_micro)
    if editor.rewrite(fuse, "now UNIDIRECTIONAL_SEQUENCE_LSTM, which starts afresh on each call", is_news=always):
        shapes.fold(editor)
    if not is_micro:
        speeding.speed_up(editor)
    shapes.state_shapes(editor, everywhere=is_fixed)
    finishing.number_versions(editor)


def _mend_refusals(editor: Editor, target: str) -> None:
    is_micro = target == "tflm"
    mends = _FOR_ANY_SHAPE | (_FOR_FIXED_SHAPES if is_micro else {}) | _LAST_RESORTS
    mends |= {expressing.by_gathering: ""} if is_micro else {spectra.by_matrix: "now a product with a matrix"}
    for _ in range(_MOST_ROUNDS):
        objections = _objections(editor.facts, target)
        if not objections:
            return
        if not any(_mend_those(editor, set(objections), *pair) for pair in mends.items()):
            break
        shapes.fold(editor)
    operation, found = next(iter(objections.items()))
    remedy = f"; {found.remedy}" if found.remedy else ""
    became = "" if f"({operation.name})" in operation.origin else f"it needs {operation.name}, but "
    raise UnsupportedError(f"Cannot mend {operation.origin}: {became}{found.reason}{remedy}.")


def _mend_those(editor: Editor, refused: set[Operation], change: Change, how: str) -> bool:
    def attempt(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
        try:
            return change(draft, operation) if operation in refused else None
        except Refusal:
            return None

    return editor.rewrite(attempt, how)


def _objections(facts: Facts, target: str) -> dict[Operation, LayerVerdict]:
    """The refusals, and the doubts that TFLite Micro would settle by giving wrong values."""
    device = catalogue.find(target, Format.TFLITE)
    objections = {}
    for operation, layer in facts.subjects.items():
        found = judge(device, layer)
        is_unstated = any(x.shape is None and facts.shapes(x) is None for x in operation.outputs)
        if found.verdict == "no" or (target == "tflm" and adds_axes(layer)):
            objections[operation] = found
        elif target == "tflm" and (shape_varies(layer) or is_unstated):
            objections[operation] = LayerVerdict(
                "no", "its sizes are not the same on each run, and the runtime never resizes a tensor"
            )
    return objections
