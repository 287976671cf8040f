"""Moves out of a counted loop whatever does not depend on its state, to be done for all iterations at once.

That is how a recurrent layer's input products become one matrix product, whatever the cell is. A *sequence* holds an
operand's value in every iteration, along a new leading axis.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from nnrun.expr.activations import Activation
from nnrun.graph import (
    Flattened,
    Graph,
    Node,
    Operand,
    Operation,
    ParallelAxis,
    Refusal,
    Shape,
    applies,
    integers_operand,
)
from nnrun.graph.symbols import alike
from nnrun.ops.checks import integers
from nnrun.ops.effects import Effect
from nnrun.ops.indexing import Gather
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.views import Rearrange, StridedSlice, Tile
from nnrun.passes.queries import operands_read, works_on_text
from nnrun.passes.rewriter import Rewriter

# Beyond these, the memory costs more than the time is worth. A large row keeps a CPU busy by itself.
MOST_HOISTED_ELEMENTS = 1 << 26
MOST_HOISTED_ELEMENTS_OF_LARGE_ROWS = 1 << 20
LARGE_ROW = 1 << 15
_COUNTERS = 8  # The most numbers that place a slice.
Sequences = Mapping[Operand, Operand]
# Gives an effect's outputs as sequences, or none.
EffectBatcher = Callable[[Rewriter, Node, Sequences, int], Sequence[Operand]]


def hoist(
    rewriter: Rewriter,
    body: Graph,
    sequences: Sequences,
    iterations: int,
    batch_effect: EffectBatcher | None = None,
    large_rows: bool = False,
) -> tuple[Graph, dict[Operand, Operand]]:
    """Returns the body that remains, with the rows that it reads as further inputs, and the sequences of those."""
    sequences = dict(sequences)
    inside = set(body.inputs)
    kept = []

    def batched(node: Node) -> Sequence[Operand]:
        """The outputs' sequences, or none if the operation must stay in the loop."""
        if not _fits(node, iterations, large_rows) or not (rewriter.hoists_work or _takes_no_memory(node, sequences)):
            return ()
        if isinstance(node.operator, Effect):
            return batch_effect(rewriter, node, sequences, iterations) if batch_effect else ()
        return _Batcher(rewriter, node, sequences, iterations).results()

    for node in body.operations:
        is_movable = not node.is_dynamic and not works_on_text(node) and inside.isdisjoint(node.inputs)
        is_invariant = not isinstance(node.operator, Effect) and sequences.keys().isdisjoint(node.inputs)
        if is_movable and is_invariant:
            rewriter.append(node)
        elif is_movable and (results := batched(node)):
            sequences.update(zip(node.outputs, results, strict=True))
        else:
            kept.append(node)
            inside.update(node.outputs)
    read = {*body.outputs, *operands_read(kept)}
    sequences = {row: sequence for row, sequence in sequences.items() if row in read}
    return Graph((*body.inputs, *sequences), body.outputs, tuple(kept)), sequences


def _fits(node: Node, iterations: int, large_rows: bool) -> bool:
    def is_affordable(row: Operand) -> bool:
        most = MOST_HOISTED_ELEMENTS if large_rows or row.size < LARGE_ROW else MOST_HOISTED_ELEMENTS_OF_LARGE_ROWS
        return 0 < iterations * row.size <= most

    return all(map(is_affordable, node.outputs))


def _takes_no_memory(node: Node, sequences: Sequences) -> bool:
    """A view; rows that a counter picks, which become one; or arithmetic on counters, which is folded."""
    is_known = [sequences.get(x, x).data is not None for x in node.inputs]
    if applies(node, Gather):
        return is_known[1] and node.inputs[1].size == 1 and (is_known[0] or node.inputs[0] not in sequences)
    return applies(node, Rearrange) or (all(is_known) and all(x.size <= _COUNTERS for x in node.outputs))


class _Batcher:
    """Applies one operation to whole sequences, as far as its operator's axes allow."""

    def __init__(self, rewriter: Rewriter, node: Node, sequences: Sequences, iterations: int) -> None:
        self._rewriter = rewriter
        self._node = node
        self._iterations = iterations
        self._varying = {slot: sequences[x] for slot, x in enumerate(node.inputs) if x in sequences}

    def results(self) -> Sequence[Operand]:
        node = self._node
        try:
            results = self._batched()
        except Refusal:  # Left in the loop, a bad index is reported in its own iteration.
            return ()
        return [self._reshape(x, (self._iterations, *row.shape)) for x, row in zip(results, node.outputs, strict=False)]

    def _batched(self) -> Sequence[Operand]:
        node = self._node
        if node.operator.keeps_order and self._varying.keys() == {0} and _has_same_elements(node):
            return [self._varying[0]]
        axes = node.operator.axes(node)
        if axes.stacked and self._varying.keys() <= axes.stacked.inputs.keys():
            return self._stacked(axes.stacked, axes.broadcasts)
        if not axes.broadcasts and (usable := list(filter(self._can_merge, axes.parallel))):
            return self._merged(min(usable, key=self._repeated_elements))
        if self._varying.keys() == {0} and (stacked := _for_a_further_axis(node, self._varying[0])):
            return self._rewriter.add(stacked)
        return self._with_own_weights(node) if applies(node, FullyConnected) and 1 in self._varying else ()

    def _with_own_weights(self, node: Operation[FullyConnected]) -> Sequence[Operand]:
        """Converters write attention's products so. For each iteration its own weights, that is a batched product."""
        x, weights, bias = node.inputs
        if bias or node.operator.activation is not Activation.NONE or weights.dtype.kind != "f":
            return ()
        matrix = x.size // weights.shape[1], weights.shape[1]
        if 0 in self._varying:
            rows = self._reshape(self._varying[0], (self._iterations, *matrix))
        else:
            rows = self._reshape(x, matrix)
        product = node.with_operator(BatchMatmul(adjoint_right=True))
        return self._rewriter.add(product.with_inputs([rows, self._varying[1]]))

    def _can_merge(self, axis: ParallelAxis) -> bool:
        if axis.sized_by or not self._varying.keys() <= axis.inputs.keys():
            return False
        for slot, position in axis.inputs.items():
            # A new innermost axis would scatter each row, and change the order in which its elements are summed.
            if _index(position) and alike(math.prod(self._node.inputs[slot].shape[_index(position) :]), 1):
                return False
        return self._repeated_elements(axis) <= sum(x.size for x in self._node.outputs)

    def _repeated_elements(self, axis: ParallelAxis) -> int:
        """Of the inputs that do not vary, but would have to be copied for each iteration."""
        return sum(self._node.inputs[slot].size for slot in axis.inputs if slot not in self._varying)

    def _stacked(self, axis: ParallelAxis, broadcasts: bool) -> Sequence[Operand]:
        """The iterations are a further leading axis."""
        node = self._node
        inputs = list(node.inputs)
        for slot, sequence in self._varying.items():
            padding = [1] * (node.output.rank - inputs[slot].rank) if broadcasts else []
            inputs[slot] = self._reshape(sequence, (self._iterations, *padding, *inputs[slot].shape))
        results = self._rewriter.add(node.with_inputs(inputs))
        return [self._move_axis(x, _index(position), 0) for x, position in zip(results, axis.outputs, strict=True)]

    def _merged(self, axis: ParallelAxis) -> Sequence[Operand]:
        """The iterations lengthen an axis that is there already."""
        node = self._node
        inputs = list(node.inputs)
        for slot, position in axis.inputs.items():
            row = inputs[slot]
            sequence = self._varying.get(slot) or self._rewriter.repeated(node.layer, row, self._iterations)
            index = _index(position)
            shape = list((row.size // position.width, position.width) if isinstance(position, Flattened) else row.shape)
            shape[index] *= self._iterations
            inputs[slot] = self._reshape(self._move_axis(sequence, 0, index), tuple(shape))
        results = self._rewriter.add(node.with_inputs(inputs))
        sequences = []
        for result, row, position in zip(results, node.outputs, axis.outputs, strict=True):
            index = _index(position)
            divided = self._reshape(result, (*row.shape[:index], self._iterations, *row.shape[index:]))
            sequences.append(self._move_axis(divided, index, 0))
        return sequences

    def _reshape(self, x: Operand, shape: Shape) -> Operand:
        return self._rewriter.reshape(self._node.layer, x, shape)

    def _move_axis(self, x: Operand, source: int, target: int) -> Operand:
        return self._rewriter.move_axis(self._node.layer, x, source, target)


def _for_a_further_axis(node: Node, sequence: Operand) -> Node | None:
    """These name every axis in their parameters, so the sequence's own axis needs an entry."""

    def extended(*first: int) -> list[Operand]:
        pairs = zip(first, node.inputs[1:], strict=True)
        return [sequence, *(integers_operand([entry, *integers(x)], x.dtype) for entry, x in pairs)]

    if applies(node, Tile):
        return node.with_inputs(extended(1))
    if applies(node, StridedSlice):
        return node.with_inputs(extended(0, 0, 1)).with_operator(node.operator.behind_whole_axis())
    return None


def _index(position: int | Flattened) -> int:
    return 0 if isinstance(position, Flattened) else position


def _has_same_elements(node: Node) -> bool:
    x = node.inputs[0]
    return (x.dtype, x.quantization) == (node.output.dtype, node.output.quantization)
