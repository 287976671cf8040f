"""LSTMs that TFLite Micro has no kernel for, from the equations that nnrun runs."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.expr import Expr, clamp
from nnrun.expr.tables import Curve
from nnrun.formats.tflite.document import Operation, Subgraph, Tensor
from nnrun.graph import Operand
from nnrun.ops.lstm import Lstm, LstmParts
from nnrun.ops.recurrent import SequenceLayout
from nnrun.support.mending.control import counted_loop
from nnrun.support.mending.draft import Draft, constant
from nnrun.support.mending.formulas import Formulas, loaded

_STATE = slice(18, 20)
_RESOURCE = Tensor(dtype="resource")


class _Rows(Formulas):
    """A `RowEvaluator` that drafts operations."""

    def __init__(self, draft: Draft, tensors: Mapping[Operand, Tensor]) -> None:
        super().__init__(draft)
        self._given = tensors

    def read(self, operand: Operand) -> Expr:
        return loaded(self._given[operand])

    def store(self, x: Expr) -> Expr:
        return x

    def sum_rows(self, x: Expr) -> Expr:
        return loaded(self._draft.op("SUM", self.tensor(x), [1], keep_dims=True))

    def apply(self, curve: Curve, x: Expr) -> Expr:
        return curve(x)

    def product(self, x: Tensor, weights: Operand, bias: Operand | None = None) -> Expr:
        return loaded(self._draft.op("FULLY_CONNECTED", x, self._given[weights], self._given[bias] if bias else None))


def zero_state(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    """A float16 model widens zeros into each state tensor once. A variable starts so anyway."""
    if operation.operator != "DEQUANTIZE" or not operation.outputs[0].is_variable:
        return None
    return None if np.any(draft.facts.value(operation.inputs[0])) else operation.outputs


def by_equations(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    facts = draft.facts
    node = next((node for node in facts.nodes(operation) if type(node.operator) is Lstm), None)
    states = operation.inputs[_STATE]
    if not node or operation.operator not in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM") or not states:
        return None
    readers = [step for graph in facts.graphs for step in graph.operations if not set(states).isdisjoint(step.inputs)]
    lstm = node.operator
    parts = LstmParts.of(node)
    has_own_state = all(x.is_variable for x in states) and readers == [operation]
    has_plain_weights = all(x.data is not None and x.dtype == np.float32 for x in node.inputs[3:])
    if not (has_own_state and has_plain_weights and operation.inputs[0].dtype == "float32"):
        return None
    assert isinstance(lstm, Lstm)
    tensors = dict(zip(facts.layer(operation).inputs, operation.inputs, strict=True))
    steps, batch, _ = lstm.extents(facts.probed(parts.x)[0])
    shapes = (batch, parts.output_size), (batch, parts.units)
    handles = _new_variables(draft, f"{operation.origin}, {states[0].name}", shapes)
    firsts = [draft.op("READ_VARIABLE", handle, like=states[0]) for handle in handles]
    x = operation.inputs[0]
    if lstm.layout is SequenceLayout.STEP:
        lasts = _step(_Rows(draft, tensors), lstm, parts, x, *firsts)
        result = lasts[0]
    else:

        def iteration(inner: Draft, step: Tensor, _: Tensor, carried: list[Tensor]) -> Sequence[Tensor]:
            rows, results, *state = carried
            state = _step(_Rows(inner, tensors), lstm, parts, inner.op("GATHER", rows, step), *state)
            row = inner.reshape(state[0], (1, *shapes[0]))
            return [rows, inner.op("DYNAMIC_UPDATE_SLICE", results, row, inner.row_start(step, 3)), *state]

        def swapped(sequence: Tensor) -> Tensor:
            return draft.op("TRANSPOSE", sequence, [1, 0, 2]) if lstm.layout is SequenceLayout.BATCH_MAJOR else sequence

        empty = constant(np.zeros((steps, *shapes[0]), np.float32))
        _, sequence, *lasts = counted_loop(draft, constant(steps), 1, [swapped(x), empty, *firsts], iteration)
        result = swapped(sequence)
    for handle, last in zip(handles, lasts, strict=True):
        draft.several("ASSIGN_VARIABLE", handle, last, likes=[])
    return [result]


def _new_variables(draft: Draft, name: str, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    """Their handles. They start as zeros."""

    def handles(place: Draft) -> list[Tensor]:
        return [
            place.op("VAR_HANDLE", like=_RESOURCE, container="", shared_name=f"{name}, {n}") for n in range(len(shapes))
        ]

    first = Draft(draft.facts)
    for handle, shape in zip(handles(first), shapes, strict=True):
        first.several("ASSIGN_VARIABLE", handle, np.zeros(shape, np.float32), likes=[])
    draft.several("CALL_ONCE", likes=[], init_subgraph_index=Subgraph(operations=first.operations))
    return handles(draft)


def _step(rows: _Rows, lstm: Lstm, parts: LstmParts, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
    sums = {}
    for (kind, gate), bias in zip(parts.gates.items(), parts.early_biases, strict=True):
        sums[kind] = rows.product(x, gate.weights, bias)
        if not parts.diagonal:
            sums[kind] += rows.product(hidden, gate.recurrent_weights)
    gates = lstm.gates(rows, parts, sums, loaded(hidden))
    next_cell = lstm.next_cell(parts, gates, loaded(cell))
    result = lstm.gated_output(rows, parts, gates, next_cell)
    if parts.projection:
        result = rows.product(rows.tensor(result), parts.projection, parts.projection_bias)
        result = clamp(result, *lstm.projection_bounds) if lstm.projection_clip else result
    return [rows.tensor(result), rows.tensor(next_cell)]
