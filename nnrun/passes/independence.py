"""Proves, for a batch of a fixed size, that each row of the outputs depends on that row of the inputs alone.

Every element gets a mark for the rows that can reach it: row r's has r's bits and their complement,
and mixing is OR, so a mixed mark is never a row's own. An operator mixes all but its parallel axes.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nnrun.graph import Array, Flattened, Graph, Node, Operand, ParallelAxis, Shape, applies
from nnrun.ops.arranging import ArrayArranger
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.elementwise import Fused
from nnrun.ops.fixed_control import Scan
from nnrun.ops.joins import Join
from nnrun.ops.variables import AssignVariable, ReadVariable
from nnrun.ops.views import Rearrange

NO_ROW = np.uint64(0)


def rows_are_independent(graph: Graph, batch: int) -> bool:
    """For one call from fresh state, with the batch on axis 0 of every input and output."""
    if any(x.dynamic or x.shape[:1] != (batch,) for x in (*graph.inputs, *graph.outputs)):
        return False
    rows = np.arange(batch, dtype=np.uint64)
    own = rows | (~rows << np.uint64(32))

    def by_row(x: Operand) -> Array:
        return np.broadcast_to(own.reshape(-1, *[1] * (x.rank - 1)), x.shape)

    tracer = _Tracer()
    marks = tracer.trace(graph, map(by_row, graph.inputs))
    return tracer.sound and not any((found & ~by_row(x)).any() for found, x in zip(marks, graph.outputs, strict=True))


def _mix(marks: Array, axes: Iterable[int]) -> Array:
    return np.asarray(np.bitwise_or.reduce(marks, tuple(axes), initial=NO_ROW))


class _Tracer:
    def __init__(self) -> None:
        self.sound = True
        self._marks: dict[Operand, Array] = {}
        self._assigned: set[str] = set()
        self._depth = 0

    def _of(self, x: Operand) -> Array:
        return np.broadcast_to(self._marks.get(x, NO_ROW), x.shape)

    def trace(self, graph: Graph, inputs: Iterable[Array]) -> list[Array]:
        self._marks.update(zip(graph.inputs, inputs, strict=True))
        self._run(graph.operations)
        return list(map(self._of, graph.outputs))

    def _run(self, operations: Sequence[Node]) -> None:
        for node in operations:
            if applies(node, Fused):
                self._run(node.operator.members)
            elif applies(node, AssignVariable):
                self._assigned.add(node.operator.variable(node))
                self.sound &= not self._depth
            elif applies(node, ReadVariable):
                self.sound &= node.operator.variable(node) not in self._assigned
            elif node.is_dynamic or self._hides_state(node):
                self.sound = False
            else:
                outputs = self._outputs(node, list(map(self._of, node.inputs)))
                self._marks.update(zip(node.outputs, outputs, strict=True))

    def _hides_state(self, node: Node) -> bool:
        """Only a Scan is traced inside. Other loops and branches could pass rows on through a variable."""
        if applies(node, Scan) or not applies(node, Control):
            return False
        reads = (applies(inner, ReadVariable) for inner in nested_operations(node.operator.graphs))
        return node.operator.has_effects or (bool(self._assigned) and any(reads))

    def _outputs(self, node: Node, marks: list[Array]) -> Sequence[Array]:
        """What only moves elements moves their marks."""
        if applies(node, Rearrange):
            return node.operator.arrange(node, marks[0], ArrayArranger())
        if applies(node, Join):
            return node.operator.evaluate(node.with_inputs(map(Operand.holding, node.inputs, marks)))
        if applies(node, Scan):
            carried = len(node.outputs)
            return self._scan(node.operator.body, marks[:carried], marks[carried : len(node.operator.body.inputs)])
        parallel = node.operator.axes(node).parallel
        return [_along(parallel, marks, slot, output) for slot, output in enumerate(node.outputs)]

    def _scan(self, body: Graph, carried: list[Array], sequences: list[Array]) -> Sequence[Array]:
        """Any iteration sees a mix of every row of each sequence. Marks only grow, so this settles."""
        self._depth += 1
        rows = [_mix(sequence, [0]) for sequence in sequences]
        while True:
            grown = [old | new for old, new in zip(carried, self.trace(body, [*carried, *rows]), strict=True)]
            if all(map(np.array_equal, grown, carried)):
                self._depth -= 1
                return carried
            carried = grown


def _along(parallel: Sequence[ParallelAxis], inputs: Sequence[Array], output_slot: int, output: Operand) -> Array:
    """An output's marks."""
    shape, targets = _seen_as(output.shape, [axis.outputs[output_slot] for axis in parallel])
    total = np.zeros([1] * len(shape), np.uint64)
    for slot, marks in enumerate(inputs):
        shared = [
            (axis.inputs[slot], target) for axis, target in zip(parallel, targets, strict=True) if slot in axis.inputs
        ]
        shared.sort(key=lambda pair: pair[1])
        seen, sources = _seen_as(marks.shape, [source for source, _ in shared])
        in_order = np.moveaxis(marks.reshape(seen), sources, range(len(sources)))
        mixed = _mix(in_order, range(len(sources), len(seen)))
        others = set(range(len(shape))).difference(target for _, target in shared)
        total = total | np.expand_dims(mixed, tuple(others))
    return np.broadcast_to(total, shape).reshape(output.shape)


def _seen_as(shape: Shape, positions: Sequence[int | Flattened]) -> tuple[Shape, list[int]]:
    """The shape in which the operator sees an operand, and its parallel axes there."""
    for position in positions:
        if isinstance(position, Flattened):
            return (math.prod(shape) // position.width, position.width), [0]
    return shape, [position for position in positions if isinstance(position, int)]
