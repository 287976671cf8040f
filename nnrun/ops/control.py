"""WHILE, IF and CALL_ONCE. They are handed a runner for their subgraphs."""

import functools
from collections.abc import Iterator, Sequence
from typing import ClassVar

from nnrun import limits
from nnrun.graph import Graph, Operand, Operation
from nnrun.ops.base import ANY_TYPE, Refusal, require, require_same_type
from nnrun.ops.elementwise import Cast
from nnrun.ops.state import Effect, Runner


class Control(Effect):
    slots = "inputs*"
    output_count: ClassVar[int | None] = None
    types = ANY_TYPE

    def __init__(self, *graphs: Graph) -> None:
        self.graphs = graphs
        self.has_effects = any(node.operator.has_effects for graph in graphs for node in graph.operations)


def nested_operations(graphs: Sequence[Graph]) -> Iterator[Operation]:
    """The operations of these graphs, and of those that they call."""
    pending, seen = list(graphs), set(graphs)
    while pending:
        for node in pending.pop().operations:
            yield node
            if isinstance(node.operator, Control):
                pending += set(node.operator.graphs) - seen
                seen.update(node.operator.graphs)


def _require_matching(operands: Sequence[Operand], others: Sequence[Operand], what: str) -> None:
    require(len(operands) == len(others), f"{what} number {len(others)}, not {len(operands)}")
    for operand, other in zip(operands, others, strict=True):
        require_same_type(operand, other)


def require_flag(flag: Operand) -> None:
    if flag.dtype.kind != "b" or (flag.size != 1 and not flag.dynamic):
        raise Refusal(f"its condition is {flag}, not a single bool")


def holds(flag: Operand) -> bool:
    require_flag(flag)
    return bool(flag.value.item())


def trip_limit(inputs: Sequence[Operand]) -> int:
    """A loop may always walk the longest axis of its inputs."""
    return max([limits.MOST_TRIPS, *(extent for operand in inputs for extent in operand.shape)])


def endless(limit: int) -> Refusal:
    return Refusal(f"the loop has not ended after {limit:,} trips, which is the limit")


class While(Control):
    def __init__(self, condition: Graph, body: Graph) -> None:
        super().__init__(condition, body)
        self.condition, self.body = condition, body
        self.condition_has_effects = any(node.operator.has_effects for node in condition.operations)

    @functools.cached_property
    def unchanged_slots(self) -> set[int]:
        """Those that the body hands back as they came. Older converters do that through a CAST."""
        origins: dict[Operand, Operand] = {}
        for node in self.body.operations:
            if type(node.operator) is Cast and node.inputs[0].dtype == node.output.dtype:
                origins[node.output] = origins.get(node.inputs[0], node.inputs[0])
        pairs = enumerate(zip(self.body.inputs, self.body.outputs, strict=True))
        return {slot for slot, (before, after) in pairs if origins.get(after, after) is before}

    @functools.cached_property
    def unread_slots(self) -> set[int]:
        read = {x for graph in self.graphs for node in graph.operations for x in node.inputs}
        read.update(self.body.outputs, self.condition.outputs)
        pairs = enumerate(zip(self.body.inputs, self.condition.inputs, strict=True))
        return {slot for slot, pair in pairs if read.isdisjoint(pair)}

    def check(self, node: Operation) -> None:
        _require_matching(node.inputs, node.outputs, "its outputs")
        _require_matching(node.inputs, self.condition.inputs, "its condition's inputs")
        _require_matching(node.inputs, self.body.inputs, "its body's inputs")
        _require_matching(node.inputs, self.body.outputs, "its body's outputs")
        require(len(self.condition.outputs) == 1, "its condition does not have exactly one output")

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        carried: Sequence[Operand] = node.inputs
        limit = trip_limit(carried)
        for _ in range(limit + 1):
            if not holds(runner.run(self.condition, carried)[0]):
                return carried
            carried = runner.run(self.body, carried)
        raise endless(limit)


class If(Control):
    """The first input is the condition, and the others go to the branch that it picks."""

    def check(self, node: Operation) -> None:
        for branch in self.graphs:
            _require_matching(node.inputs[1:], branch.inputs, "a branch's inputs")
            _require_matching(node.outputs, branch.outputs, "a branch's outputs")

    def branch(self, flag: Operand) -> Graph:
        return self.graphs[0 if holds(flag) else 1]

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        return runner.run(self.branch(node.inputs[0]), node.inputs[1:])


class Initialise(Control):
    """CALL_ONCE. Its subgraph has no inputs, so it ran at load and gave the variables their initial values."""

    slots = ""
    output_count = 0

    def check(self, node: Operation) -> None:
        require(not self.graphs[0].inputs, "its subgraph has inputs")

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        return []
