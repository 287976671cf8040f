"""Turns a WHILE whose shapes are fixed into the fastest loop that does the same."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnrun.graph import Graph, Layer, Node, Operand, applies, integers_operand
from nnrun.ops.fixed_control import Loop, Scan, enclosing
from nnrun.ops.indexing import Gather
from nnrun.ops.lists import SetItem
from nnrun.ops.shapes import Range
from nnrun.passes.counters import Counter
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.fusion import fuse, unfused
from nnrun.passes.hoisting import hoist
from nnrun.passes.queries import operands_read
from nnrun.passes.rewriter import Rewriter


def counted_loop(
    rewriter: Rewriter,
    layer: Layer,
    body: Graph,
    initial: Sequence[Operand],
    counters: Mapping[Operand, Counter],
    iterations: int,
) -> list[Operand]:
    """A counter becomes a sequence like any other, so that what depends on no other state can leave the loop."""
    final = {x: x.fresh() for x in body.inputs}
    for x, counter in counters.items():
        final[x] = integers_operand(np.full(x.shape, counter.after(iterations), object), x.dtype)
    carried = [slot for slot, x in enumerate(body.inputs) if x not in counters]
    parameters = tuple(body.inputs[slot] for slot in carried)
    results = tuple(body.outputs[slot] for slot in carried)
    starts = [initial[slot] for slot in carried]
    inner = remove_dead_code(Graph(parameters, results, body.operations))
    read = {*results, *operands_read(inner.operations)}
    sequences = {x: _values_of(rewriter, layer, x, counter, iterations) for x, counter in counters.items() if x in read}
    inner, sequences = hoist(rewriter, inner, sequences, iterations)
    operator = Scan(fuse(_write_in_place(inner)), iterations)
    rewriter.append(enclosing(operator, [*starts, *sequences.values()], [final[x] for x in parameters], layer))
    return list(final.values())


def with_large_rows_hoisted(rewriter: Rewriter, graph: Graph) -> Graph:
    """For a GPU, which even a large row leaves mostly idle."""
    for node in graph.operations:
        if not applies(node, Scan):
            rewriter.append(node)
            continue
        body = node.operator.body
        iterations = node.operator.iterations
        carried = len(node.outputs)
        rows = dict(zip(body.inputs[carried:], node.inputs[carried:], strict=False))
        inner = replace(unfused(body), inputs=body.inputs[:carried])
        inner, rows = hoist(rewriter, inner, rows, iterations, large_rows=True)
        inputs = [*node.inputs[:carried], *rows.values()]
        rewriter.append(enclosing(Scan(fuse(inner), iterations), inputs, node.outputs, node.layer))
    return graph.with_operations(rewriter.operations)


def _values_of(rewriter: Rewriter, layer: Layer, x: Operand, counter: Counter, iterations: int) -> Operand:
    ends = (integers_operand(number, x.dtype) for number in (counter.start, counter.after(iterations), counter.step))
    return rewriter.reshape(layer, rewriter.derive(layer, Range(), *ends), (iterations, *x.shape))


def open_loop(
    rewriter: Rewriter, layer: Layer, condition: Graph, body: Graph, initial: Sequence[Operand], limit: int
) -> Sequence[Operand]:
    operator = Loop(fuse(remove_dead_code(condition)), fuse(_write_in_place(remove_dead_code(body))), limit)
    return rewriter.append(enclosing(operator, initial, [x.fresh() for x in body.inputs], layer))


def _write_in_place(body: Graph) -> Graph:
    """Mark the writes to a carried sequence after which nothing needs its old rows."""
    if not any(isinstance(node.operator, SetItem) for node in body.operations):
        return body
    next_value = dict(zip(body.inputs, body.outputs, strict=False))
    last_reader = {operand: node for node in body.operations for operand in node.inputs}
    # A gather copies. Any other reader might be a view that is used after the write.
    viewed = operands_read(node for node in body.operations if not isinstance(node.operator, Gather | SetItem))
    viewed.update(body.outputs)

    def marked(node: Node) -> Node:
        if isinstance(node.operator, SetItem):
            items = node.inputs[0]
            if next_value.get(items) is node.output and last_reader[items] is node and items not in viewed:
                return node.with_operator(SetItem(in_place=True))
        return node

    return body.with_operations(map(marked, body.operations))
