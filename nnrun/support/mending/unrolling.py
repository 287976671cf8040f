"""Writes each iteration of every loop out."""

from collections.abc import Iterable, Sequence

from nnrun import limits
from nnrun.formats.tflite.document import Operation, Subgraph, Tensor
from nnrun.formats.tflite.document.parts import with_called
from nnrun.graph import Refusal, require
from nnrun.support.mending import shapes
from nnrun.support.mending.draft import Draft, constant, value_of
from nnrun.support.mending.editor import Editor, always, has_effects, never
from nnrun.support.mending.facts import Facts
from nnrun.support.mending.loops import Loop, loops_in


def unroll(editor: Editor) -> None:
    """Outer loops first, since an inner one's length may follow from their counters."""
    if not loops_in(editor):
        return
    while loops := loops_in(editor):
        inner = _nested([graph for _, loop in loops for graph in loop.operation.graphs])
        _unroll(editor, {loop.operation for _, loop in loops}.difference(inner))
        shapes.fold(editor, everything=True)
    editor.rewrite(_in_plainer_form, is_news=never)
    updated = {x.inputs[0] for x in editor.operations() if x.operator == "DYNAMIC_UPDATE_SLICE"}
    editor.rewrite(lambda draft, x: _joined(draft, x) if updated.isdisjoint(x.outputs) else None, is_news=never)
    editor.prune()


def _nested(graphs: Sequence[Subgraph]) -> list[Operation]:
    return [operation for graph in with_called(graphs) for operation in graph.operations]


def _unroll(editor: Editor, outermost: set[Operation]) -> None:
    count = _size(editor.facts, editor.operations())

    def change(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
        nonlocal count
        if operation not in outermost:
            return None
        loop = Loop(operation)
        iterations = draft.facts.iterations(operation)
        if iterations is None or any(map(has_effects, loop.condition.operations)):
            is_closed = draft.facts.is_closed(operation.outputs[0])
            raise Refusal("its length depends on data" if is_closed else "its length is open; fix it with --shape")
        count += (iterations - 1) * _size(draft.facts, _nested([loop.body]))
        most = limits.MOST_OPERATIONS
        require(
            count <= most, f"its {iterations:,} iterations would make {count:,} operations, and the limit is {most:,}"
        )
        carried = operation.inputs
        for _ in range(iterations):
            carried = draft.inline(loop.body, carried)
        return carried

    editor.rewrite(change, "unrolled", is_news=always)


def _size(facts: Facts, operations: Iterable[Operation]) -> int:
    return sum(len(facts.nodes(operation)) for operation in operations)


def _in_plainer_form(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """More delegates and quantisers take a slice than a GATHER of one row, and RESHAPE than EXPAND_DIMS."""
    if operation.operator == "EXPAND_DIMS" and draft.facts.is_closed(operation.outputs[0]):
        shape = draft.facts.shape(operation.outputs[0])
        return [draft.reshape(operation.inputs[0], shape)] if shape else None
    if operation.operator != "GATHER" or any(operation.options.values()):
        return None
    x, index = operation.inputs
    position = value_of(index)
    if position is None or position.ndim or not draft.facts.shapes(x):
        return None
    return [draft.entry(x, int(position), draft.facts.rank(x))]


def _joined(draft: Draft, last: Operation) -> Sequence[Tensor] | None:
    """Updates that between them write every row."""
    facts = draft.facts
    if last.operator != "DYNAMIC_UPDATE_SLICE" or not (whole := facts.shapes(last.outputs[0])):
        return None
    lengths = {shape[0] for shape in whole}
    rows: dict[int, Tensor] = {}
    update: Operation | None = last
    while update and update.operator == "DYNAMIC_UPDATE_SLICE" and len(lengths) == 1:
        earlier, row, start = update.inputs
        position = value_of(start)
        found = facts.shapes(row) or ()
        if position is None or {(1, *shape[1:]) for shape in whole} != set(found) or not 0 <= position[0] < whole[0][0]:
            return None
        rows.setdefault(int(position[0]), row)
        if len(rows) in lengths:
            return [draft.join([rows[n] for n in sorted(rows)])]
        if (first := value_of(earlier)) is not None:  # The first updates were of constants, and have been folded.
            return [
                draft.join([rows.get(n) or constant(first[n : n + 1], earlier.quantization) for n in range(len(first))])
            ]
        update = facts.producer(earlier)
    return None
