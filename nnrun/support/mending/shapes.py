"""Fixes shapes, folds what is then constant, and states the shapes of new tensors."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.graph import Shape, format_shape
from nnrun.graph.symbols import estimate
from nnrun.support.mending import states
from nnrun.support.mending.draft import Draft, constant
from nnrun.support.mending.editor import Editor, has_effects, is_original
from nnrun.support.mending.facts import Facts, common

_DECODERS = "DENSIFY", "DEQUANTIZE"


def fix_inputs(editor: Editor, shapes: Mapping[Tensor, Shape]) -> None:
    for x, shape in shapes.items() if states.are_in(editor.document.listed) else ():
        states.resize_for(editor.facts, x, shape)
    for x, shape in shapes.items():
        if None in (x.shape or ()):
            x.shape = shape
            x.stored_shape = None
            editor.changed(f"The input {x.name!r} is now {format_shape(shape)}")


def inline_known_branches(editor: Editor) -> None:
    """Planning does not enter the other branch, so nothing would be known with which to mend it."""

    def change(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
        if operation.operator != "IF" or (flag := draft.facts.value(operation.inputs[0])) is None:
            return None
        taken = operation.options["then_subgraph_index" if flag.all() else "else_subgraph_index"]
        return draft.inline(taken, operation.inputs[1:])

    while editor.rewrite(change, "now the branch that it always takes"):
        pass


def fold(editor: Editor, everything: bool = False, decodes: bool = False) -> None:
    """By default only the new operations. Unless it `decodes`, weights stay as small as they are stored."""
    facts = editor.facts
    ends = {x for graph in facts.graphs for x in editor.ends_of(graph)}

    def change(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
        is_kept = is_original(operation) and (not everything or (operation.operator in _DECODERS and not decodes))
        is_copy = operation.operator == "RESHAPE" and operation.outputs[0] in ends
        if is_kept or is_copy or has_effects(operation) or any(facts.value(x) is None for x in operation.outputs):
            return None
        return [_constant_for(facts, x) for x in operation.outputs]

    # A loop's body gets its own constants, which a runtime then need not copy.
    handed_in = {
        graph: {x: _constant_for(facts, x) for x in graph.inputs if facts.value(x) is not None}
        for graph in facts.graphs
        if everything and graph not in editor.document.listed
    }
    editor.rewrite(change, "now a constant")
    for graph, constants in handed_in.items():
        read = {x for operation in graph.operations for x in operation.inputs}
        if not read.isdisjoint(constants):
            for operation in graph.operations:
                operation.inputs = [constants.get(x, x) for x in operation.inputs]
            editor.changed()
    editor.prune()


def _constant_for(facts: Facts, x: Tensor) -> Tensor:
    made = constant(np.asarray(facts.value(x)), x.quantization)
    made.name = x.name
    return made


def without_empty_parts(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """TFLite Micro takes an empty tensor for one of unknown size."""
    if operation.operator != "CONCATENATION":
        return None
    parts = [x for x in operation.inputs if 0 not in (draft.facts.shape(x) or ())]
    return draft.again(operation, parts) if 0 < len(parts) < len(operation.inputs) else None


def state_shapes(editor: Editor, everywhere: bool) -> None:
    """By default only where the file states none. An axis is open if the probes differ on it."""
    facts = editor.facts
    has_states = states.are_in(editor.document.listed)
    for x in (x for graph in facts.graphs for x in graph.tensors()):
        shapes = facts.shapes(x)
        if not (shapes and facts.is_reached(x) and facts.probed(x)[0].is_tensor) or len(set(map(len, shapes))) > 1:
            continue
        shape = tuple(map(common, zip(*shapes, strict=True)))
        if shape != (x.shape or ()) and (x.shape is None or (everywhere and facts.is_closed(x))):
            editor.changed()
        elif x.shape is not None:
            continue
        x.shape = shape
        x.stored_shape = tuple(map(estimate, shapes[0]))
        if has_states:
            states.resize_for(facts, x, x.stored_shape)
        x.others.pop("shape_signature", None)
