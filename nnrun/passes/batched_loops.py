"""Runs many instances of a counted loop as one, whose body works on all of them at once."""

from collections.abc import Sequence

from nnrun.graph import Graph, Node, Operand, Operation, Shape, applies
from nnrun.ops.fixed_control import Scan, enclosing
from nnrun.ops.lists import SetItem
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.fusion import fuse, unfused
from nnrun.passes.hoisting import Sequences, hoist
from nnrun.passes.queries import operands_read
from nnrun.passes.rewriter import Rewriter


def batched_loop(rewriter: Rewriter, node: Node, batches: Sequences, count: int) -> Sequence[Operand]:
    """`batches` has the inputs that differ, along a leading axis of `count`. Returns the outputs in that form, or
    none if the body has no such form."""
    if not applies(node, Scan) or node.operator.has_effects:
        return ()
    body = node.operator.body
    carried = body.inputs[: len(node.outputs)]
    sources = dict(zip(body.inputs, node.inputs, strict=False))
    operations = list(unfused(body).operations)
    # A list that is written in place keeps its items on axis 0, with the batch behind.
    writes = {x.inputs[0]: x for x in operations if applies(x, SetItem) and x.operator.in_place}
    operations = [x for x in operations if x not in writes.values()]
    pairs = list(zip(carried, body.outputs, strict=True))
    needed: list[Operand] = []
    for parameter, result in pairs:
        needed += writes[parameter].inputs[1:] if parameter in writes else [result]
    read = {*needed, *operands_read(operations)}
    if any(not read.isdisjoint([items, write.output]) for items, write in writes.items()):
        return ()

    def batch_axis(x: Operand) -> int:
        return 1 if x in writes else 0

    varying = [x for x in body.inputs if x in carried or sources[x] in batches]
    parameters = {x: x.with_shape(_batched_shape(x, count, batch_axis(x))) for x in varying}
    inner = Rewriter(rewriter.weights, rewriter.rewrites)
    rest, made = hoist(inner, Graph((), tuple(needed), tuple(operations)), {**batches, **parameters}, count)
    if rest.operations or any(write.inputs[1] in made for write in writes.values()):
        return ()

    def batch_of(x: Operand, known: Sequences, target: Rewriter) -> Operand:
        return known.get(x) or target.repeated(node.layer, x, count)

    def next_value(parameter: Operand, result: Operand) -> Operand:
        if parameter not in writes:
            return batch_of(result, made, inner)
        _, index, item = writes[parameter].inputs
        items = parameters[parameter]
        inputs = items, index, batch_of(item, made, inner)
        return inner.append(Operation(SetItem(in_place=True), inputs, (items.fresh(),), writes[parameter].layer))[0]

    def argument(x: Operand) -> Operand:
        if x not in parameters:
            return sources[x]
        axis = batch_axis(x) if x in carried else 1  # A sequence keeps its iterations on axis 0.
        return rewriter.move_axis(node.layer, batch_of(sources[x], batches, rewriter), 0, axis)

    results = tuple(next_value(*pair) for pair in pairs)
    graph = Graph(tuple(parameters.get(x, x) for x in body.inputs), results, tuple(inner.operations))
    scan = Scan(fuse(remove_dead_code(graph)), node.operator.iterations)
    outputs = [parameters[x].fresh() for x in carried]
    rewriter.append(enclosing(scan, list(map(argument, body.inputs)), outputs, node.layer))
    return [rewriter.move_axis(node.layer, out, batch_axis(x), 0) for x, out in zip(carried, outputs, strict=True)]


def _batched_shape(x: Operand, count: int, axis: int) -> Shape:
    return *x.shape[:axis], count, *x.shape[axis:]
