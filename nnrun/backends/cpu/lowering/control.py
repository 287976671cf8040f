"""Loops and branches, as jumps within the program."""

from collections.abc import Callable, Sequence

import numpy as np

from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.driver import lower_operations
from nnrun.backends.cpu.view import View
from nnrun.graph import Array, Graph, Operand, Operation
from nnrun.ops.control import endless, nested_operations
from nnrun.passes.blocks import Branch, Loop, Scan

PAUSE_MASK = 255  # Every 256 trips a loop hands over to Python, which is when Ctrl-C is seen.


def _pause_mask(body: Graph) -> int:
    """A loop around other loops pauses on every trip, since those count from zero each time."""
    return 0 if any(isinstance(node.operator, Scan | Loop) for node in nested_operations([body])) else PAUSE_MASK


def _carry_in(builder: Builder, node: Operation) -> list[View]:
    """Storage of its own for each carried value, which is also where the loop leaves its outputs."""
    slots = [builder.output(output) for output in node.outputs]
    for parameter, slot, initial in zip(node.operator.body.inputs, slots, node.inputs, strict=False):
        builder.copy(slot, builder.view(initial))
        builder.views[parameter] = slot
    return slots


def _run_into(builder: Builder, graph: Graph, slots: Sequence[View]) -> None:
    lower_operations(builder, graph)
    moves = [(slot, builder.view(result)) for slot, result in zip(slots, graph.outputs, strict=True)]
    moves = [(slot, value) for slot, value in moves if value.identity != slot.identity]
    # All slots change at once, so a value that lies in one is set aside first.
    overwritten = {slot.buffer for slot, _ in moves}
    for slot, value in [
        (slot, builder.clone(value) if value.buffer in overwritten else value) for slot, value in moves
    ]:
        builder.copy(slot, value)


def _skip_unless(builder: Builder, flag: Operand) -> Callable[[], None]:
    """Add a jump that is taken if the flag is false. Call the result where it should land."""
    view = builder.reshape(builder.view(flag), (1,))
    start = builder.position
    builder.call("control.choose", if_false=0, if_true=0, flag=view)
    builder.words[start + 2] = builder.position - start
    return lambda: builder.land(start)


@lowers(Scan)
def scan(builder: Builder, node: Operation) -> None:
    body, slots = node.operator.body, _carry_in(builder, node)
    with builder.repeat(node.operator.trips, _pause_mask(body)) as trip:
        for row, sequence in zip(body.inputs[len(slots) :], node.inputs[len(slots) :], strict=False):
            builder.views[row] = builder.view(sequence)[trip]
        _run_into(builder, body, slots)


@lowers(Loop)
def loop(builder: Builder, node: Operation) -> None:
    operator, slots, trips = node.operator, _carry_in(builder, node), builder.zeros((1,), np.int64)

    def check_limit(count: Array) -> None:
        if count[0] > operator.limit:
            raise endless(operator.limit)

    with builder.looping() as looping:
        lower_operations(builder, operator.condition)
        land = _skip_unless(builder, operator.condition.outputs[0])
        builder.guard(
            "control.count_trip",
            node.layer,
            check_limit,
            trips,
            pause_mask=_pause_mask(operator.body),
            limit=operator.limit,
        )
        _run_into(builder, operator.body, slots)
        builder.control("control.jump", looping.start - builder.position)
    land()


@lowers(Branch)
def branch(builder: Builder, node: Operation) -> None:
    slots = [builder.output(output) for output in node.outputs]
    land = _skip_unless(builder, node.inputs[0])
    _run_into(builder, node.operator.if_true, slots)
    leap = builder.control("control.jump", 0)
    land()
    _run_into(builder, node.operator.if_false, slots)
    builder.land(leap)
