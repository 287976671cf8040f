"""Turns a WHILE whose shapes are fixed into the fastest loop that does the same."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.graph import Graph, Layer, Operand, Operation, constant
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.indexing import Gather
from nnrun.ops.lists import SetItem
from nnrun.passes.blocks import Loop, Scan, block
from nnrun.passes.hoisting import hoist
from nnrun.passes.rewriter import Rewriter
from nnrun.passes.sequences import sums
from nnrun.passes.tidy import fuse_chains, prune, tidy

# For "counter OP bound": which way the counter must move, and whether the bound itself still passes.
_COMPARISONS = {"less": (1, 0), "less_equal": (1, 1), "greater": (-1, 0), "greater_equal": (-1, 1)}


class Counter(NamedTuple):
    start: int
    step: int


def find_counters(rewriter: Rewriter, body: Graph, initial: Sequence[Operand]) -> dict[Operand, Counter]:
    counters = {}
    for parameter, result, start in zip(body.inputs, body.outputs, initial, strict=True):
        if start.data is not None and start.size == 1:
            for base, step in sums(rewriter, result):
                if base is parameter and step:
                    counters[parameter] = Counter(start.data.item(), step)
    return counters


def count_trips(rewriter: Rewriter, flag: Operand, counters: Mapping[Operand, Counter]) -> int | None:
    """How often the condition holds, if counters alone decide that."""
    node = rewriter.producers.get(flag)
    if not node or not isinstance(node.operator, Elementwise):
        return 0 if flag.data is not None and not flag.data.any() else None
    if node.operator.function == "logical_and":
        left, right = (count_trips(rewriter, operand, counters) for operand in node.inputs)
        return None if left is None or right is None else min(left, right)
    if node.operator.function not in _COMPARISONS:
        return None
    direction, inclusive = _COMPARISONS[node.operator.function]
    for (counter, bound), sign in (node.inputs, direction), (node.inputs[::-1], -direction):
        if counter in counters and bound.data is not None and counters[counter].step * sign > 0:
            start, step = counters[counter]
            return max(-(((start - bound.data.item()) * sign - inclusive) // abs(step)), 0)
    return None


def stays_in_range(counters: Mapping[Operand, Counter], trips: int) -> bool:
    return all(abs(start + step * trips) < 1 << 8 * x.dtype.itemsize - 1 for x, (start, step) in counters.items())


def counted_loop(
    rewriter: Rewriter,
    layer: Layer,
    body: Graph,
    initial: Sequence[Operand],
    counters: Mapping[Operand, Counter],
    trips: int,
) -> list[Operand]:
    """A counter becomes a sequence like any other, so that what depends on no other state can leave the loop."""
    final, carried = {}, []
    for parameter, result, start in zip(body.inputs, body.outputs, initial, strict=True):
        if parameter in counters:
            last = counters[parameter].start + counters[parameter].step * trips
            final[parameter] = parameter.holding(np.full(parameter.shape, last, parameter.dtype))
        else:
            final[parameter] = parameter.with_shape(parameter.shape)
            carried.append((parameter, result, start))
    parameters, results, starts = zip(*carried, strict=True) if carried else ((), (), ())
    inner = prune(Graph(parameters, results, body.operations))
    read = {*results, *(operand for node in inner.operations for operand in node.inputs)}
    sequences = {
        counter: constant(np.arange(start, start + step * trips, step).reshape(trips, *counter.shape), counter.dtype)
        for counter, (start, step) in counters.items()
        if counter in read
    }
    inner, sequences = hoist(rewriter, inner, sequences, trips)
    operator = Scan(fuse_chains(_write_in_place(inner)), trips)
    rewriter.append(block(operator, [*starts, *sequences.values()], [final[x] for x in parameters], layer))
    return list(final.values())


def open_loop(
    rewriter: Rewriter, layer: Layer, condition: Graph, body: Graph, initial: Sequence[Operand], limit: int
) -> Sequence[Operand]:
    operator = Loop(tidy(condition), fuse_chains(_write_in_place(prune(body))), limit)
    return rewriter.append(block(operator, initial, [x.with_shape(x.shape) for x in body.inputs], layer))


def _write_in_place(body: Graph) -> Graph:
    """Mark the writes to a carried sequence after which nothing needs its old rows."""
    slots = dict(zip(body.inputs, body.outputs, strict=False))
    if not any(isinstance(node.operator, SetItem) for node in body.operations):
        return body
    last_reader = {operand: node for node in body.operations for operand in node.inputs}
    # A gather copies. Any other reader might be a view that is used after the write.
    viewed = {x for node in body.operations if not isinstance(node.operator, Gather | SetItem) for x in node.inputs}

    def marked(node: Operation) -> Operation:
        if isinstance(node.operator, SetItem):
            items = node.inputs[0]
            if slots.get(items) is node.output and last_reader[items] is node and items not in (*viewed, *body.outputs):
                return Operation(SetItem(in_place=True), node.inputs, node.outputs, node.layer)
        return node

    return Graph(body.inputs, body.outputs, tuple(map(marked, body.operations)))
