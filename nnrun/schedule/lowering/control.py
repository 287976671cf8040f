"""Loops, branches, and calls to another backend."""

from collections.abc import Sequence

from nnrun.graph import Dispatch, Graph, Node, Operand, Operation
from nnrun.graph.symbols import alike
from nnrun.ops.effects import Effect
from nnrun.ops.fixed_control import Conditional, Loop, Scan
from nnrun.records import frozen
from nnrun.schedule.builder import Builder
from nnrun.schedule.steps import Branch, HostCall, Schedule, While
from nnrun.schedule.view import View

RULES = Dispatch[Builder, None]()


@frozen()
class Partition(Effect):
    """Operations that the backend's fallback has lowered."""

    schedule: Schedule


@RULES.handles(Partition)
def _partition(builder: Builder, node: Operation[Partition]) -> None:
    inputs = tuple(map(builder.place, node.inputs))
    outputs = tuple(map(builder.new_place, node.outputs))
    builder.steps.append(HostCall(node.operator.schedule, inputs, outputs))


def _carry_in(builder: Builder, node: Node, body: Graph) -> list[View]:
    """Storage of its own for each carried value, which is also where the loop leaves its outputs."""
    slots = [builder.output(output) for output in node.outputs]
    for parameter, slot, initial in zip(body.inputs, slots, node.inputs, strict=False):
        builder.copy(slot, builder.view(initial))
        builder.views[parameter] = slot
    return slots


def _run_into(builder: Builder, graph: Graph, slots: Sequence[View]) -> None:
    builder.lower(graph)
    results = zip(slots, map(builder.view, graph.outputs), strict=True)
    moves = [(slot, value) for slot, value in results if not alike(value, slot)]
    # All slots change at once, so a value that lies in one is set aside first.
    overwritten = {slot.buffer for slot, _ in moves}
    moves = [(slot, builder.clone(value) if value.buffer in overwritten else value) for slot, value in moves]
    for slot, value in moves:
        builder.copy(slot, value)


def _flag(builder: Builder, operand: Operand) -> View:
    return builder.reshape(builder.view(operand), (1,))


@RULES.handles(Scan)
def _scan(builder: Builder, node: Operation[Scan]) -> None:
    body = node.operator.body
    slots = _carry_in(builder, node, body)
    with builder.repeat(node.operator.iterations, interruptible=True) as iteration:
        for row, sequence in zip(body.inputs[len(slots) :], node.inputs[len(slots) :], strict=False):
            builder.views[row] = builder.view(sequence)[iteration]
        _run_into(builder, body, slots)


@RULES.handles(Loop)
def _loop(builder: Builder, node: Operation[Loop]) -> None:
    loop = node.operator
    slots = _carry_in(builder, node, loop.body)
    with builder.block() as condition:
        builder.lower(loop.condition)
        flag = _flag(builder, loop.condition.outputs[0])
    with builder.block() as body:
        _run_into(builder, loop.body, slots)
    builder.steps.append(While(node.layer.location, tuple(condition), flag, tuple(body), loop.limit))


@RULES.handles(Conditional)
def _conditional(builder: Builder, node: Operation[Conditional]) -> None:
    slots = [builder.output(output) for output in node.outputs]
    flag = _flag(builder, node.inputs[0])
    with builder.block() as if_true:
        _run_into(builder, node.operator.if_true, slots)
    with builder.block() as if_false:
        _run_into(builder, node.operator.if_false, slots)
    builder.steps.append(Branch(flag, tuple(if_true), tuple(if_false)))
