"""Drops what a mended loop carries for nothing, since a runtime copies every carried value in every iteration."""

from collections.abc import Hashable, Sequence

from nnrun.formats.tflite.document import Operation, Subgraph, Tensor
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.editor import Editor, needed_for, never
from nnrun.support.mending.facts import NEW
from nnrun.support.mending.loops import Loop, touched_loop, touched_loops_in


def tidy(editor: Editor) -> None:
    """Of each loop that has been changed."""
    editor.rewrite(_after_last_step, is_news=never)
    for graph, loop in touched_loops_in(editor):
        loop.operation.version = NEW
        editor.substitute(graph, _repeated_results(editor, loop))
        for inner in loop.condition, loop.body:
            editor.substitute(inner, _repeated_scalars(inner))
        editor.changed()
    for _ in range(2):  # What an outer loop drops, an inner one need not give.
        editor.prune()
        for graph, loop in touched_loops_in(editor):
            loop.drop(_unneeded_slots(editor, graph, loop))
            editor.changed()
    editor.prune()


def _after_last_step(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """A result that is only another's with one more axis is made after the loop."""
    if not (loop := touched_loop(operation)) or not draft.facts.iterations(operation):
        return None
    expanded = {
        slot: made
        for slot, x in enumerate(loop.body.outputs)
        if (made := loop.producers.get(x)) and made.operator in ("EXPAND_DIMS", "RESHAPE")
        if made.inputs[0] in loop.body.outputs and made.inputs[-1].data is not None
    }
    if not expanded:
        return None
    results = draft.again(operation, operation.inputs)
    outputs = list(results)
    for slot, made in expanded.items():
        (outputs[slot],) = draft.again(made, [results[loop.body.outputs.index(made.inputs[0])], *made.inputs[1:]])
    return outputs


def _repeated_results(editor: Editor, loop: Loop) -> dict[Tensor, Tensor]:
    """What stands for each result that is an input or a second counter. Inside, such a counter is replaced."""
    operation = loop.operation
    repeated = {operation.outputs[slot]: operation.inputs[slot] for slot in loop.slots if loop.is_unchanged(slot)}
    firsts: dict[tuple[int, int], int] = {}
    for slot in loop.slots:
        if (progression := loop.progression(slot)) and (first := firsts.setdefault(progression, slot)) != slot:
            repeated[operation.outputs[slot]] = operation.outputs[first]
            for graph in loop.condition, loop.body:
                editor.substitute(graph, {graph.inputs[slot]: graph.inputs[first]})
    return repeated


def _repeated_scalars(graph: Subgraph) -> dict[Tensor, Tensor]:
    """The sums and tests of counters that are computed twice."""
    repeated: dict[Tensor, Tensor] = {}
    firsts: dict[Hashable, Tensor] = {}
    for operation in graph.operations:
        if operation.operator in ("ADD", "LESS", "LOGICAL_AND") and operation.outputs[0].dtype in ("bool", "int32"):
            (result,) = operation.outputs
            inputs = [repeated.get(x, x) for x in operation.inputs]
            contents = (x if x.data is None else (x.shape, bytes(x.data)) for x in inputs)
            key = operation.operator, operation.options.get("fused_activation_function"), *contents
            is_idle = operation.operator == "LOGICAL_AND" and inputs[0] is inputs[1]
            if (first := inputs[0] if is_idle else firsts.setdefault(key, result)) is not result:
                repeated[result] = first
    return repeated


def _unneeded_slots(editor: Editor, graph: Subgraph, loop: Loop) -> set[int]:
    used = {*graph.outputs, *editor.ends_of(graph), *(x for operation in graph.operations for x in operation.inputs)}
    tested = {*loop.condition.outputs, *(x for operation in loop.condition.operations for x in operation.inputs)}
    needed = {
        slot for slot in loop.slots if loop.operation.outputs[slot] in used or loop.condition.inputs[slot] in tested
    }
    while True:
        results = [loop.body.outputs[slot] for slot in needed]
        read = {*results, *(x for operation in needed_for(results, loop.body.operations) for x in operation.inputs)}
        more = {slot for slot in loop.slots if loop.body.inputs[slot] in read} - needed
        if not more:
            return set(loop.slots) - needed
        needed |= more
