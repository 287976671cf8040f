"""WHILE loops: their parts, and how they are made plain."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

import numpy as np

from nnrun.formats.tflite.document import Operation, Subgraph, Tensor
from nnrun.graph import Array
from nnrun.support.mending.draft import BOOL, Draft, fresh, value_of
from nnrun.support.mending.editor import Editor, has_effects, is_original, needed_for, never
from nnrun.support.mending.facts import NEW

_LINEAR: dict[str, Callable[..., Array]] = {
    "ADD": np.add,
    "CONCATENATION": lambda *parts: np.concatenate(parts),
    "MUL": np.multiply,
    "PACK": lambda *parts: np.stack(parts),
    "RESHAPE": np.reshape,
    "SUB": np.subtract,
}


class Loop:
    """A view of a WHILE, whose subgraphs nothing else calls."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self.condition: Subgraph = operation.options["cond_subgraph_index"]
        self.body: Subgraph = operation.options["body_subgraph_index"]
        self.producers = producers_in(self.body)

    @property
    def slots(self) -> range:
        return range(len(self.body.inputs))

    @property
    def is_touched(self) -> bool:
        return not all(map(is_original, [self.operation, *self.body.operations, *self.condition.operations]))

    @property
    def has_effects(self) -> bool:
        return has_effects(self.operation)

    def is_unchanged(self, slot: int) -> bool:
        return self.body.inputs[slot] is self.body.outputs[slot]

    def readers(self, x: Tensor) -> list[Operation]:
        return [operation for operation in self.body.operations if x in operation.inputs]

    def progression(self, slot: int) -> tuple[int, int] | None:
        """A counter's start and step."""
        start = value_of(self.operation.inputs[slot])
        adder = self.producers.get(self.body.outputs[slot])
        if start is None or start.shape or start.dtype != np.int32 or not adder or adder.operator != "ADD":
            return None
        step = value_of(adder.inputs[1])
        is_plain = adder.inputs[0] is self.body.inputs[slot] and not adder.options.get("fused_activation_function")
        return (int(start), int(step)) if is_plain and step is not None and not step.shape else None

    def count(self) -> tuple[int, Tensor] | None:
        """If it runs from 0 to a bound that stays fixed: the counter's slot, and the bound as the caller has it."""
        if len(self.condition.operations) != 1 or (test := self.condition.operations[0]).operator != "LESS":
            return None
        slots = {x: slot for slot, x in enumerate(self.condition.inputs)}
        counter, bound = test.inputs
        if test.outputs != self.condition.outputs or counter not in slots or self.progression(slots[counter]) != (0, 1):
            return None
        if bound in slots and not self.is_unchanged(slots[bound]):
            return None
        return slots[counter], self.operation.inputs[slots[bound]] if bound in slots else bound

    def at_step(self, x: Tensor, counter: int, step: int) -> Array | None:
        """The value of integers that are linear in the counter."""
        if x is self.body.inputs[counter]:
            return np.array(step)
        made = self.producers.get(x)
        if (
            not made
            or x.dtype != "int32"
            or made.options.get("fused_activation_function")
            or made.operator not in _LINEAR
        ):
            return value_of(x)
        values = [self.at_step(each, counter, step) for each in made.inputs]
        is_linear = made.operator != "MUL" or value_of(made.inputs[1]) is not None
        return _LINEAR[made.operator](*values) if is_linear and all(value is not None for value in values) else None

    def read_row(self, x: Tensor, counter: int) -> int | None:
        """The slot of the unchanged sequence of which `x` is this iteration's row."""
        made = self.producers.get(x)
        if (
            not made
            or made.operator != "GATHER"
            or any(made.options.values())
            or made.inputs[1] is not self.body.inputs[counter]
        ):
            return None
        return next((n for n in self.slots if self.body.inputs[n] is made.inputs[0] and self.is_unchanged(n)), None)

    def written_row(self, slot: int, counter: int) -> Tensor | None:
        """If all that an iteration does with a sequence is to write its own row: that row, with its leading 1."""
        before, after = self.body.inputs[slot], self.body.outputs[slot]
        made = self.producers.get(after)
        if not made or made.operator != "DYNAMIC_UPDATE_SLICE" or self.readers(before) != [made] or self.readers(after):
            return None
        starts = [self.at_step(made.inputs[2], counter, step) for step in (0, 1)]
        is_own = all(start is not None and start[0] == n and not start[1:].any() for n, start in enumerate(starts))
        is_seen = before in self.body.outputs or self.body.outputs.count(after) > 1
        return made.inputs[1] if is_own and made.inputs[0] is before and not is_seen else None

    def carry(self, first: Tensor) -> Tensor:
        """Adds a value that does not change, and returns it as the body has it."""
        inner = fresh(first)
        self.operation.inputs.append(first)
        self.operation.outputs.append(fresh(first))
        self.condition.inputs.append(fresh(first))
        self.body.inputs.append(inner)
        self.body.outputs.append(inner)
        return inner

    def drop(self, slots: Collection[int]) -> None:
        body = self.body
        for side in self.operation.inputs, self.operation.outputs, self.condition.inputs, body.inputs, body.outputs:
            side[:] = [x for slot, x in enumerate(side) if slot not in slots]


def producers_in(graph: Subgraph) -> dict[Tensor, Operation]:
    return {x: operation for operation in graph.operations for x in operation.outputs}


def touched_loop(operation: Operation) -> Loop | None:
    """None unless it is a WHILE that has been changed."""
    return loop if operation.operator == "WHILE" and (loop := Loop(operation)).is_touched else None


def loops_in(editor: Editor) -> list[tuple[Subgraph, Loop]]:
    """Inner ones first."""
    graphs = reversed(editor.document.graphs())
    return [(graph, Loop(x)) for graph in graphs for x in graph.operations if x.operator == "WHILE"]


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


def tidy(editor: Editor) -> None:
    """Of each loop that has been changed. A runtime copies every carried value in every iteration."""
    editor.rewrite(_after_last_step, is_news=never)
    for graph, loop in loops_in(editor):
        if loop.is_touched:
            loop.operation.version = NEW
            editor.substitute(graph, _repeated_results(editor, loop))
            for inner in loop.condition, loop.body:
                editor.substitute(inner, _repeated_scalars(inner))
    for _ in range(2):  # What an outer loop drops, an inner one need not give.
        editor.prune()
        for graph, loop in loops_in(editor):
            if loop.is_touched:
                loop.drop(_unneeded_slots(editor, graph, loop))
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


def copy_crossing_values(editor: Editor) -> None:
    """A runtime would overwrite a value that one slot hands straight to another."""
    for _, loop in loops_in(editor):
        body = loop.body
        for slot, x in enumerate(body.outputs):
            if x in body.inputs and not loop.is_unchanged(slot):
                draft = Draft(editor.facts)
                body.outputs[slot] = draft.op("RESHAPE", x, draft.shape(x))
                body.operations += (replace(made, origin=loop.operation.origin) for made in draft.operations)
                editor.changed()
