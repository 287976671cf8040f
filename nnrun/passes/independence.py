"""Proves, for a batch of a fixed size, that each row of the outputs depends on that row of the inputs alone.

Every element gets a mark for the rows that can reach it: row r's has r's bits and their complement,
and mixing is OR, so a mixed mark is never a row's own. An operator with no rule mixes everything.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from nnrun.graph import Array, Graph, Operand, Operation
from nnrun.ops.base import Pointwise
from nnrun.ops.indexing import Gather
from nnrun.ops.integer_elementwise import LookUp
from nnrun.ops.joins import Join
from nnrun.ops.lists import SetItem
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.reductions import Reduce, Softmax
from nnrun.ops.state import AssignVariable, ReadVariable
from nnrun.ops.views import Rearrange
from nnrun.passes.blocks import Scan
from nnrun.passes.tidy import Chain

NO_ROW = np.uint64(0)
_OR: Any = np.bitwise_or


def rows_are_independent(graph: Graph, batch: int) -> bool:
    """For one call from fresh state, with the batch on axis 0 of every input and output."""
    if any(x.dynamic or x.shape[:1] != (batch,) for x in (*graph.inputs, *graph.outputs)):
        return False
    rows = np.arange(batch, dtype=np.uint64)
    own = rows | ~rows << np.uint64(32)

    def by_row(x: Operand) -> Array:
        return np.broadcast_to(own.reshape(-1, *[1] * (x.rank - 1)), x.shape)

    tracer = _Tracer()
    marks = tracer.trace(graph, map(by_row, graph.inputs))
    return tracer.sound and not any((found & ~by_row(x)).any() for found, x in zip(marks, graph.outputs, strict=True))


def _mix(marks: Array, axes: int | tuple[int, ...] | None = None) -> Array:
    return _OR.reduce(marks, axes, keepdims=axes is not None, initial=NO_ROW)


def _mix_all(marks: Iterable[Array]) -> Array:
    return np.asarray(reduce(_OR, map(_mix, marks), NO_ROW))


class _Tracer:
    def __init__(self) -> None:
        self.marks: dict[Operand, Array] = {}
        self.sound = True
        self._assigned: set[str] = set()
        self._depth = 0

    def of(self, x: Operand) -> Array:
        return np.broadcast_to(self.marks.get(x, NO_ROW), x.shape)

    def trace(self, graph: Graph, inputs: Iterable[Array]) -> list[Array]:
        self.marks.update(zip(graph.inputs, inputs, strict=True))
        self._run(graph.operations)
        return list(map(self.of, graph.outputs))

    def _run(self, operations: Sequence[Operation]) -> None:
        for node in operations:
            if isinstance(node.operator, Chain):
                self._run(node.operator.members)
            elif isinstance(node.operator, AssignVariable):
                self._assigned.add(node.operator.name(node))
                self.sound &= not self._depth
            elif isinstance(node.operator, ReadVariable):
                self.sound &= node.operator.name(node) not in self._assigned
            elif any(x.dynamic for x in node.outputs) or (
                node.operator.has_effects and not isinstance(node.operator, Scan)
            ):
                self.sound = False
            else:
                self.marks.update(zip(node.outputs, self._rule(node, list(map(self.of, node.inputs))), strict=True))

    def _rule(self, node: Operation, marks: list[Array]) -> Sequence[Array]:
        operator, x, shape = node.operator, marks[0], node.output.shape
        if isinstance(operator, Pointwise | LookUp):
            return [reduce(_OR, marks)]
        if isinstance(operator, Rearrange):
            return operator.arrange(node, x, np)
        if isinstance(operator, Join):
            return operator.evaluate(
                Operation(operator, tuple(map(Operand.holding, node.inputs, marks)), node.outputs, node.layer)
            )
        if isinstance(operator, Reduce):
            return [_mix(x, operator.axes(node)).reshape(shape)]
        if isinstance(operator, Softmax):
            return [_mix(x, -1)]
        if isinstance(operator, BatchMatmul):
            left, right = x.mT if operator.adjoint_left else x, marks[1].mT if operator.adjoint_right else marks[1]
            return [_mix(left, -1) | _mix(right, -2)]
        if isinstance(operator, FullyConnected):
            rows = _mix(x.reshape(-1, marks[1].shape[1]), 1) | _mix_all(marks[1:])
            return [np.broadcast_to(rows, (len(rows), shape[-1])).reshape(shape)]
        if isinstance(operator, Gather):
            table_shape, indices_shape = operator.folded_shapes(node)
            return [
                (_mix(x.reshape(table_shape), 2) | marks[1].reshape(indices_shape)[:, None, :, None]).reshape(shape)
            ]
        if isinstance(operator, SetItem):
            return [x | _mix(marks[1]) | marks[2]]
        if isinstance(operator, Recurrent):
            return self._recurrent(node, marks)
        if isinstance(operator, Scan):
            return self._scan(
                operator.body, marks[: len(node.outputs)], marks[len(node.outputs) : len(operator.body.inputs)]
            )
        if operator.works_on_each_image:
            return [_mix(x, tuple(range(1, x.ndim))) | _mix_all(marks[1:])]
        return [_mix_all(marks)] * len(node.outputs)

    def _recurrent(self, node: Operation, marks: list[Array]) -> Sequence[Array]:
        operator, states = node.operator, node.operator.state_slots
        rows = _mix(operator.to_time_major(marks[0]), (0, 2))[0]
        for slot, other in enumerate(marks[1:], 1):
            rows = rows | (_mix(other.reshape(len(rows), -1), 1) if slot in states else _mix(other))
        last = [np.broadcast_to(rows, (len(rows), x.size // len(rows))).reshape(x.shape) for x in node.outputs[1:]]
        return [operator.from_time_major(rows[None]), *last]

    def _scan(self, body: Graph, carried: list[Array], sequences: list[Array]) -> Sequence[Array]:
        """Any trip sees a mix of every row of each sequence. Marks only grow, so this settles."""
        self._depth += 1
        rows = [_mix(sequence, 0)[0] for sequence in sequences]
        while True:
            grown = list(map(_OR, carried, self.trace(body, [*carried, *rows])))
            if all(map(np.array_equal, grown, carried)):
                self._depth -= 1
                return carried
            carried = grown
