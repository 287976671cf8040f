"""Moves out of a counted loop whatever does not depend on its state, to be done for all trips at once.

That is how a recurrent layer's input products become one matrix product, whatever the cell is.
"""

import contextlib
from collections.abc import Mapping

from nnrun.graph import Graph, Operand, Operation, constant
from nnrun.ops.base import Pointwise, Refusal
from nnrun.ops.indexing import Gather
from nnrun.ops.integer_elementwise import LookUp
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.reductions import Softmax
from nnrun.ops.state import Effect
from nnrun.ops.views import BroadcastTo, Transpose
from nnrun.passes.rewriter import Rewriter

MOST_HOISTED_ELEMENTS = 1 << 26  # Beyond this, the memory costs more than the time is worth.


def hoist(
    rewriter: Rewriter, body: Graph, sequences: Mapping[Operand, Operand], trips: int
) -> tuple[Graph, dict[Operand, Operand]]:
    """`sequences` holds, for operands of the body, their values on all trips. Returns the body that remains,
    with the rows that it reads as further inputs, and the sequences of those."""
    sequences, inside, kept = dict(sequences), set(body.inputs), []
    for node in body.operations:
        movable = not isinstance(node.operator, Effect) and inside.isdisjoint(node.inputs)
        movable = movable and not any(operand.dynamic for operand in node.outputs)
        if movable and sequences.keys().isdisjoint(node.inputs):
            rewriter.append(node)
            continue
        movable = movable and 0 < trips * node.output.size <= MOST_HOISTED_ELEMENTS
        with contextlib.suppress(Refusal):  # Left in the loop, a bad index is reported on its own trip.
            if movable and isinstance(node.operator, Recurrent) and sequences.keys().isdisjoint(node.inputs[1:]):
                sequences.update(
                    zip(node.outputs, _as_one_batch(rewriter, node, sequences[node.inputs[0]]), strict=True)
                )
                continue
            if movable and (sequence := _for_all_trips(rewriter, node, sequences, trips)):
                sequences[node.output] = sequence
                continue
        kept.append(node)
        inside.update(node.outputs)
    read = {*body.outputs, *(operand for node in kept for operand in node.inputs)}
    sequences = {row: sequence for row, sequence in sequences.items() if row in read}
    return Graph((*body.inputs, *sequences), body.outputs, tuple(kept)), sequences


def _for_all_trips(
    rewriter: Rewriter, node: Operation, sequences: Mapping[Operand, Operand], trips: int
) -> Operand | None:
    operator, layer, row = node.operator, node.layer, node.output
    varying = [operand in sequences for operand in node.inputs]
    inputs = [sequences.get(operand, operand) for operand in node.inputs]
    if isinstance(operator, Pointwise | LookUp) and not _has_channels(node):
        for position, operand in enumerate(node.inputs):
            if varying[position]:
                inputs[position] = rewriter.reshape(
                    layer, inputs[position], (trips, *[1] * (row.rank - operand.rank), *operand.shape)
                )
        result = rewriter.derive(layer, operator, *inputs, like=row)
    elif isinstance(operator, FullyConnected | Softmax) and not any(varying[1:]):
        result = rewriter.derive(layer, operator, *inputs, like=row)
    elif (
        operator.keeps_order
        and not any(varying[1:])
        and (row.dtype, row.quantization) == (inputs[0].dtype, inputs[0].quantization)
    ):
        result = inputs[0]
    elif isinstance(operator, Gather) and varying == [False, True] and not operator.batch_dims:
        if inputs[0].shape == (trips, *row.shape) and not operator.axes(node)[1] and _counts_up(inputs[1]):
            return inputs[0]
        result = rewriter.derive(layer, operator, *inputs, like=row)
        if axis := operator.axes(node)[1]:
            order = [axis, *range(axis), *range(axis + 1, result.rank)]
            result = rewriter.derive(layer, Transpose(), result, constant(order))
    else:
        return None
    return rewriter.reshape(layer, result, (trips, *row.shape))


def _as_one_batch(rewriter: Rewriter, node: Operation, sequence: Operand) -> list[Operand]:
    """A recurrent layer that starts every trip from the same state takes the trips as further rows of its batch."""
    operator, layer, trips = node.operator, node.layer, sequence.shape[0]
    axis, x = operator.layout.batch_axis, node.inputs[0]
    batch = x.shape[axis]

    def swap_time(tensor: Operand) -> Operand:
        return rewriter.derive(layer, Transpose(), tensor, constant([1, 0, 2, 3])) if axis else tensor

    inputs = list(node.inputs)
    inputs[0] = rewriter.reshape(layer, swap_time(sequence), (*x.shape[:axis], trips * batch, *x.shape[axis + 1 :]))
    for slot in operator.state_slots:
        state = rewriter.derive(layer, BroadcastTo(), inputs[slot], constant([trips, *inputs[slot].shape]))
        inputs[slot] = rewriter.reshape(layer, state, (trips * batch, inputs[slot].size // batch))
    output, *states = rewriter.add(Operation(operator, tuple(inputs), node.outputs, layer))
    shape = node.output.shape
    output = swap_time(rewriter.reshape(layer, output, (*shape[:axis], trips, *shape[axis:])))
    return [
        output,
        *(rewriter.reshape(layer, new, (trips, *old.shape)) for new, old in zip(states, node.outputs[1:], strict=True)),
    ]


def _has_channels(node: Operation) -> bool:
    return any(x.quantization and x.quantization.per_channel for x in (*node.inputs, node.output))


def _counts_up(indices: Operand) -> bool:
    return indices.data is not None and indices.data.tolist() == list(range(indices.size))
