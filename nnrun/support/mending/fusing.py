"""Turns a loop that is a plain LSTM into UNIDIRECTIONAL_SEQUENCE_LSTM."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.support.mending.draft import Draft, constant, value_of
from nnrun.support.mending.loops import Loop, has_activation, touched_loop

# About what TFLite Micro keeps for a loop's layers and tensors, beyond what it keeps for one fused layer.
_LOOP_BYTES = 2500
_MOST_MULTIPLY_ADDS = 1 << 14  # Of a step. With more, LiteRT runs a loop's products sooner than the fused layer.


class _Cell(NamedTuple):
    """The slots of a loop, and its parameters in the fused layer's order of gates."""

    sequence: int
    hidden: int
    cell: int
    weights: list[Tensor]
    biases: list[Tensor]


def fused_lstm(draft: Draft, operation: Operation, saves_memory: bool) -> Sequence[Tensor] | None:
    """Only at a fixed batch size: LiteRT allocates a variable before it knows the shape that a layer gives it."""
    if not (loop := touched_loop(operation)) or not (count := loop.count()):
        return None
    facts = draft.facts
    counter = count[0]
    found = next(_cells(loop, counter), None)
    if not found or not facts.is_closed(operation.outputs[0]):
        return None
    x, first_hidden, first_cell = (operation.inputs[slot] for slot in (found.sequence, found.hidden, found.cell))
    shape = facts.shape(x)
    state = facts.shape(first_hidden)
    if not shape or not state or len(shape) != 3 or facts.iterations(operation) != shape[0]:
        return None
    collected = [slot for slot in loop.slots if _collects(loop, slot, counter, loop.body.outputs[found.hidden])]
    lasts = [slot for slot in loop.slots if loop.body.outputs[slot] is loop.body.outputs[found.hidden]]
    lacking = [operation.outputs[slot] for slot in loop.slots if slot not in (*collected, *lasts)]
    fits = facts.shape(first_cell) == state and state[:-1] == shape[1:2]
    fits &= all(facts.shape(operation.inputs[slot]) == (shape[0], *state) for slot in collected)
    if not fits or any(map(facts.is_used, lacking)) or loop.has_effects:
        return None
    steps, batch, depth = shape
    units = state[-1]
    # The fused layer always makes its whole sequence, while a loop holds two more copies of its input.
    is_smaller = collected or 4 * steps * batch * (units - 2 * depth) < _LOOP_BYTES
    is_quicker = batch * 4 * units * (depth + units) <= _MOST_MULTIPLY_ADDS
    if not (is_smaller if saves_memory else is_quicker):
        return None
    states = [_reset_on_each_call(draft, first, state) for first in (first_hidden, first_cell)]
    peepholes = [None] * 3
    projection = [None] * 2
    norms = [None] * 4
    inputs = x, *found.weights, *peepholes, *found.biases, *projection, *states, *norms
    is_hybrid = found.weights[0].dtype == "int8"
    options = {"fused_activation_function": "TANH", "time_major": True, "asymmetric_quantize_inputs": is_hybrid}
    (sequence,) = draft.several("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, likes=[x], **options)
    last = draft.entry(sequence, shape[0] - 1, rank=3)
    return [sequence if slot in collected else last if slot in lasts else operation.inputs[slot] for slot in loop.slots]


def _reset_on_each_call(draft: Draft, first: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The fused layer needs a variable, which would carry from call to call if no layer wrote it first."""
    value = value_of(first)
    is_zero = value is not None and not value.any()
    state = draft.op("ZEROS_LIKE", first) if is_zero else draft.op("NEG", draft.op("NEG", first))
    state.is_variable = True
    state.shape = shape
    return state


def _collects(loop: Loop, slot: int, counter: int, hidden: Tensor) -> bool:
    row = loop.written_row(slot, counter)
    return bool(row) and hidden in [*_operands(loop, row, "EXPAND_DIMS")[:1], *_operands(loop, row, "RESHAPE")[:1]]


def _operands(loop: Loop, x: Tensor | None, operator: str) -> list[Tensor]:
    """Empty unless that operator makes `x`, without an activation."""
    made = loop.producers.get(x) if x else None
    is_plain = made and made.operator == operator and not has_activation(made)
    return made.inputs if made and is_plain else []


def _gated(loop: Loop, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The readings of `x` as logistic(gate) * value."""
    for factor, value in itertools.permutations(_operands(loop, x, "MUL"), 2):
        yield from ((gate, value) for gate in _operands(loop, factor, "LOGISTIC"))


def _cells(loop: Loop, counter: int) -> Iterator[_Cell]:
    inputs = loop.body.inputs
    outputs = loop.body.outputs
    for hidden, cell in itertools.permutations(loop.slots, 2):
        output_gates = [
            gate for gate, x in _gated(loop, outputs[hidden]) if _operands(loop, x, "TANH") == [outputs[cell]]
        ]
        for kept, added in itertools.permutations(_operands(loop, outputs[cell], "ADD") if output_gates else (), 2):
            forget_gates = [gate for gate, x in _gated(loop, kept) if x is inputs[cell]]
            candidates = [(gate, z) for gate, x in _gated(loop, added) for z in _operands(loop, x, "TANH")]
            if forget_gates and candidates:
                gates = candidates[0][0], forget_gates[0], candidates[0][1], output_gates[0]
                yield from _with_parameters(loop, counter, hidden, cell, gates)


def _with_parameters(loop: Loop, counter: int, hidden: int, cell: int, gates: Sequence[Tensor]) -> Iterator[_Cell]:
    split = loop.producers.get(gates[0])
    if not split or split.operator != "SPLIT" or Counter(gates) != Counter(split.outputs):
        return
    axis = value_of(split.inputs[0])
    if axis is None or axis.item() not in (1, -1):
        return
    matrices: dict[int | None, Tensor] = {}
    biases: list[Tensor] = []
    for term in _terms(loop, split.inputs[1]):
        if product := _operands(loop, term, "FULLY_CONNECTED"):
            slot = hidden if product[0] is loop.body.inputs[hidden] else loop.read_row(product[0], counter)
            matrices[None if slot in matrices else slot] = product[1]
        biases += filter(None, product[2:]) if product else [term]
    sequence = next((slot for slot in matrices if slot != hidden), None)
    if sequence is None or matrices.keys() != {sequence, hidden} or not _are_plain(*matrices.values()):
        return
    length = len(np.asarray(value_of(matrices[hidden])))
    if all((x.shape, x.dtype) == ((length,), "float32") and value_of(x) is not None for x in biases):
        total = constant(sum((np.asarray(value_of(x)) for x in biases), np.zeros(length, np.float32)))
        order = list(map(split.outputs.index, gates))
        weights = _by_gate([matrices[sequence], matrices[hidden]], order)
        yield _Cell(sequence, hidden, cell, weights, _by_gate([total], order))


def _by_gate(parameters: Sequence[Tensor], order: Sequence[int]) -> list[Tensor]:
    return [constant(np.split(np.asarray(value_of(x)), 4)[n], x.quantization) for x in parameters for n in order]


def _terms(loop: Loop, x: Tensor) -> list[Tensor]:
    return [term for addend in _operands(loop, x, "ADD") for term in _terms(loop, addend)] or [x]


def _are_plain(*matrices: Tensor) -> bool:
    """Constant, and either floats or int8 with one scale."""
    has_one_scale = all(x.dtype == "int8" and x.quantization and np.size(x.quantization.scale) == 1 for x in matrices)
    is_symmetric = not any(x.quantization and np.any(x.quantization.zero_point) for x in matrices)
    is_typed = (has_one_scale and is_symmetric) or all(x.dtype == "float32" for x in matrices)
    return is_typed and all(value_of(x) is not None for x in matrices)
