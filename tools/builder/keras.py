"""Recurrent layers as Keras's converters write them, in loops.

sequence, hidden, cell = keras_layer(x, lstm_cell(lstm_weights(8, 16)), "flex")
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tools.builder.graph import Tensor
from tools.builder.layers import GATES, Array, Store, random_weights
from tools.builder.loops import extent, tensor_list, while_loop
from tools.builder.operators import multi_op, op
from tools.builder.tensors import Operand, constant

Form: TypeAlias = Literal["last_step", "slices", "old_slices", "update_slice", "flex", "flex_inputs"]
"""How a loop collects its outputs.

last_step     not at all: it overwrites a carried value, so there is no sequence to return
slices        buffer[:i], the row and buffer[i+1:], concatenated
old_slices    the same from RANK and FILL, with weights and constants as loop inputs that a CAST hands on
update_slice  DYNAMIC_UPDATE_SLICE
flex          TensorListReserve, TensorListSetItem and TensorListStack
flex_inputs   those, and TensorListFromTensor, TensorListLength and TensorListGetItem for the input
"""


def write_row(buffer: Tensor, index: Operand, row: Tensor, rank: int) -> Tensor:
    """`buffer`, which has this rank, with one row replaced by slicing and concatenating."""
    size = op("CONCATENATION", op("RESHAPE", index, [1]), [-1] * (rank - 1))
    begin = op("CONCATENATION", op("RESHAPE", op("ADD", index, 1), [1]), [0] * (rank - 1))
    head = op("SLICE", buffer, [0] * rank, size)
    tail = op("SLICE", buffer, begin, [-1] * rank)
    return op("CONCATENATION", head, op("EXPAND_DIMS", row, 0), tail)


def _write_row_of_any_rank(buffer: Tensor, index: Operand, row: Tensor, numbers: Sequence[Tensor]) -> Tensor:
    zero, one, minus_one = numbers
    rank, row_rank = (op("EXPAND_DIMS", op("RANK", x, dtype="int32"), zero) for x in (buffer, row))
    size = op("CONCATENATION", op("EXPAND_DIMS", index, zero), op("FILL", row_rank, minus_one))
    begin = op("CONCATENATION", op("EXPAND_DIMS", op("ADD", index, one), zero), op("FILL", row_rank, zero))
    head = op("SLICE", buffer, op("FILL", rank, zero), size)
    tail = op("SLICE", buffer, begin, op("FILL", rank, minus_one))
    return op("CONCATENATION", head, op("EXPAND_DIMS", row, zero), tail)


class Cell(NamedTuple):
    """`step` takes an input row, the states and the weights. It returns the next states, the output first."""

    units: int
    states: int
    weights: Sequence[Array]
    step: Callable[..., list[Tensor]]


def lstm_cell(weights: Mapping[str, Array], activation: str = "TANH") -> Cell:
    """The same network as `sequence_lstm` makes from these plain `lstm_weights`."""

    def step(x: Tensor, hidden: Tensor, cell: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor) -> list[Tensor]:
        signals = op("ADD", op("ADD", _product(x, kernel), _product(hidden, recurrent)), bias)
        input_gate, forget_gate, candidate, output_gate = _split(signals, 4)
        kept = op("MUL", op("LOGISTIC", forget_gate), cell)
        cell = op("ADD", kept, op("MUL", op("LOGISTIC", input_gate), op(activation, candidate)))
        return [op("MUL", op("LOGISTIC", output_gate), op(activation, cell)), cell]

    slots = "input_to_{}", "recurrent_to_{}", "{}_bias"
    stacked = [np.concatenate([weights[slot.format(gate)] for gate in GATES]) for slot in slots]
    return Cell(len(weights["cell_bias"]), 2, stacked, step)


def gru_cell(depth: int, units: int, seed: int = 0) -> Cell:
    """Keras's default, which applies the reset gate after the recurrent product."""

    def step(x: Tensor, hidden: Tensor, *weights: Tensor) -> list[Tensor]:
        kernel, bias, recurrent, recurrent_bias = weights
        new = _split(_product(x, kernel, bias), 3)
        old = _split(_product(hidden, recurrent, recurrent_bias), 3)
        update, reset = (op("LOGISTIC", op("ADD", new[gate], old[gate])) for gate in (0, 1))
        candidate = op("TANH", op("ADD", new[2], op("MUL", reset, old[2])))
        return [op("ADD", op("MUL", update, hidden), op("MUL", op("SUB", 1.0, update), candidate))]

    return Cell(units, 1, _weights(seed, (3 * units, depth), (3 * units,), (3 * units, units), (3 * units,)), step)


def simple_cell(depth: int, units: int, activation: str = "TANH", seed: int = 0) -> Cell:
    def step(x: Tensor, hidden: Tensor, kernel: Tensor, bias: Tensor, recurrent: Tensor) -> list[Tensor]:
        return [op(activation, op("ADD", _product(x, kernel, bias), _product(hidden, recurrent)))]

    return Cell(units, 1, _weights(seed, (units, depth), (units,), (units, units)), step)


def keras_layer(
    x: Tensor,
    cell: Cell,
    form: Form = "slices",
    *,
    return_sequences: bool = True,
    backwards: bool = False,
    mask: Tensor | None = None,
    initial_state: Sequence[Tensor] = (),
    store: Store = constant,
) -> list[Tensor]:
    """A loop over [batch, time, depth]. Returns the output, then the last states. `mask` is bool [batch, time]."""
    return_sequences = return_sequences and form != "last_step"
    batch = extent(x, 0)
    steps = extent(x, 1)
    item_shape = [-1, cell.units]
    rows = steps if return_sequences else 1
    zeros = op("FILL", op("PACK", batch, cell.units, values_count=2), 0.0)

    sequences = [x] if mask is None else [x, op("EXPAND_DIMS", mask, 2)]
    sequences = [op("TRANSPOSE", sequence, [1, 0, 2]) for sequence in sequences]
    if backwards:
        sequences = [op("REVERSE_V2", sequence, [0]) for sequence in sequences]
    types = [sequence.dtype for sequence in sequences]
    if form == "flex_inputs":
        sequences = [tensor_list("FromTensor", sequence, [-1, -1], dtype=sequence.dtype) for sequence in sequences]
        steps = tensor_list("Length", sequences[0])
    if form in ("flex", "flex_inputs"):
        buffer = tensor_list("Reserve", item_shape, rows)
    elif form == "last_step":
        buffer = zeros
    else:
        buffer = op("FILL", op("PACK", rows, batch, cell.units, values_count=3), 0.0)
    passed = [*map(constant, (0, 1, -1)), *map(store, cell.weights)] if form == "old_slices" else []

    def condition(iteration: Tensor, time: Tensor, limit: Tensor, *_: Tensor) -> Tensor:
        return op("LOGICAL_AND", *(op("LESS", counter, limit, dtype="bool") for counter in (iteration, time)))

    def body(iteration: Tensor, time: Tensor, limit: Tensor, buffer: Tensor, *rest: Tensor) -> list[Tensor]:
        states = rest[: cell.states]
        unchanged = rest[cell.states :]
        sources = unchanged[: len(types)]
        numbers = unchanged[len(types) :][:3]
        weights = unchanged[len(types) + 3 :]
        # As in converted files, the counters move on before anything reads them.
        counters = [op("ADD", counter, numbers[1] if numbers else 1) for counter in (iteration, time)]
        row, *wanted = (
            tensor_list("GetItem", source, time, [-1, -1], dtype=dtype)
            if form == "flex_inputs"
            else op("GATHER", source, time)
            for source, dtype in zip(sources, types, strict=True)
        )
        updated = cell.step(row, *states, *(weights or map(store, cell.weights)))
        if wanted:
            updated = [op("SELECT_V2", wanted[0], *pair) for pair in zip(updated, states, strict=True)]
        buffer = _collect(form, buffer, time if return_sequences else 0, updated[0], numbers)
        if form == "old_slices":
            unchanged = tuple(op("CAST", tensor) for tensor in unchanged)
        return [*counters, limit, buffer, *updated, *unchanged]

    start = constant(0)
    states = initial_state or [zeros] * cell.states
    output, *rest = while_loop(condition, body, start, start, steps, buffer, *states, *sequences, *passed)[3:]
    if form in ("flex", "flex_inputs"):
        output = tensor_list("Stack", output, item_shape)
    if return_sequences:
        output = op("TRANSPOSE", output, [1, 0, 2])
    elif form != "last_step":
        output = op("STRIDED_SLICE", output, [-1, 0, 0], [0, 0, 0], [1, 1, 1], end_mask=0b110, shrink_axis_mask=1)
    if x.shape:
        output.shape = (*x.shape[: 2 if return_sequences else 1], cell.units)
    return [output, *rest[: cell.states]]


def _collect(form: Form, buffer: Tensor, index: Operand, row: Tensor, numbers: Sequence[Tensor]) -> Tensor:
    if form == "last_step":
        return row
    if form == "slices":
        return write_row(buffer, index, row, rank=3)
    if form == "old_slices":
        return _write_row_of_any_rank(buffer, index, row, numbers)
    if form == "update_slice":
        return op("DYNAMIC_UPDATE_SLICE", buffer, op("EXPAND_DIMS", row, 0), op("PACK", index, 0, 0, values_count=3))
    return tensor_list("SetItem", buffer, index, row)


def _product(x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    return op("FULLY_CONNECTED", x, weights, bias)


def _split(x: Tensor, parts: int) -> list[Tensor]:
    return multi_op("SPLIT", 1, x, num_splits=parts, outputs=parts)


def _weights(seed: int, *shapes: tuple[int, ...]) -> list[Array]:
    rng = np.random.default_rng(seed)
    return [random_weights(*shape, seed=rng) for shape in shapes]
