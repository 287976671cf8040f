"""A WHILE loop in its parts: its counter, and the rows that an iteration reads and writes."""

from collections.abc import Callable, Collection

import numpy as np

from nnrun.formats.tflite.document import Operation, Subgraph, Tensor
from nnrun.graph import Array
from nnrun.support.mending.draft import fresh, value_of
from nnrun.support.mending.editor import Editor, has_effects, is_original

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
        self.producers = {x: step for step in self.body.operations for x in step.outputs}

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
        is_plain = adder.inputs[0] is self.body.inputs[slot] and not has_activation(adder)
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
        if not made or x.dtype != "int32" or has_activation(made) or made.operator not in _LINEAR:
            return value_of(x)
        values = [self.at_step(each, counter, step) for each in made.inputs]
        is_linear = made.operator != "MUL" or value_of(made.inputs[1]) is not None
        return _LINEAR[made.operator](*values) if is_linear and all(value is not None for value in values) else None

    def read_row(self, x: Tensor, counter: int) -> int | None:
        """The slot of the unchanged sequence of which `x` is this iteration's row."""
        made = self.producers.get(x)
        if not made or made.operator != "GATHER" or any(made.options.values()):
            return None
        if made.inputs[1] is not self.body.inputs[counter]:
            return None
        return next((n for n in self.slots if self.body.inputs[n] is made.inputs[0] and self.is_unchanged(n)), None)

    def written_row(self, slot: int, counter: int) -> Tensor | None:
        """If all that an iteration does with a sequence is to write its own row: that row, with its leading 1."""
        before = self.body.inputs[slot]
        after = self.body.outputs[slot]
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


def has_activation(operation: Operation) -> bool:
    return bool(operation.options.get("fused_activation_function"))


def touched_loop(operation: Operation) -> Loop | None:
    """None unless it is a WHILE that has been changed."""
    return loop if operation.operator == "WHILE" and (loop := Loop(operation)).is_touched else None


def loops_in(editor: Editor) -> list[tuple[Subgraph, Loop]]:
    """Inner ones first."""
    graphs = reversed(editor.document.graphs())
    return [(graph, Loop(x)) for graph in graphs for x in graph.operations if x.operator == "WHILE"]


def touched_loops_in(editor: Editor) -> list[tuple[Subgraph, Loop]]:
    return [(graph, loop) for graph, loop in loops_in(editor) if loop.is_touched]
