"""NNAPI's recurrent operations. Their state is ordinary inputs and outputs, which the caller feeds back."""

from collections.abc import Sequence

import numpy as np

from nnrun.expr.activations import Activation
from nnrun.formats import recurrent
from nnrun.formats.nnapi.emitter import RECURRENT_CODES, NnapiEmitter
from nnrun.formats.recurrent import Direction, lstm_parts, sequence_layout
from nnrun.graph import Operand, Quantization, constant, require
from nnrun.ops.integer_lstm import BasicIntegerLstm, IntegerLstm
from nnrun.ops.joins import Concatenate
from nnrun.ops.lstm import Lstm
from nnrun.ops.recurrent import SequenceLayout
from nnrun.ops.rnn import Rnn
from nnrun.ops.shapes import ZerosLike
from nnrun.ops.views import Tile


def _or_unused(outputs: Sequence[Operand], likes: Sequence[Operand]) -> list[Operand]:
    return [output or like.with_shape(()) for output, like in zip(outputs, likes, strict=True)]


def _layout(source: NnapiEmitter, time_major: Operand, kinds: str = "b") -> SequenceLayout:
    return sequence_layout(source.scalar(time_major, kinds))


def _lstm_operator(source: NnapiEmitter, layout: SequenceLayout, attributes: Sequence[Operand]) -> Lstm:
    return Lstm(layout, source.activation(attributes[0], RECURRENT_CODES), *source.scalars(attributes[1:3], "f"))


def lstm(source: NnapiEmitter) -> None:
    slots = source.inputs(23, 27)
    scratch, hidden, cell, output = source.outputs(4)
    parts = lstm_parts(slots[0], slots[1:18], slots[18:20], slots[23:])
    source.emit(_lstm_operator(source, SequenceLayout.STEP, slots[20:23]), parts.flatten(), [output, hidden, cell])
    # NNAPI leaves the scratch output's content open, and fixes only its shape.
    source.emit(ZerosLike(), [source.derive(Tile(), cell, constant([1, 4 if slots[1] else 3]))], [scratch])


def sequence_lstm(source: NnapiEmitter) -> None:
    slots = source.inputs(28)
    output, *last = source.outputs(1, 3)
    operator = _lstm_operator(source, _layout(source, slots[23]), slots[20:23])
    parts = lstm_parts(slots[0], slots[1:18], slots[18:20], slots[24:])
    source.emit(operator, parts.flatten(), [output, *_or_unused(last, slots[18:20])])


def _both_directions(
    source: NnapiEmitter, merge: Operand, states: Sequence[Operand]
) -> tuple[list[Operand], list[Operand]]:
    """The one or two sequence outputs, and the last states, which are optional."""
    count = 1 if source.scalar(merge, "b") else 2
    outputs = source.outputs(count, count + len(states))
    return outputs[:count], _or_unused(outputs[count:], states)


def bidirectional_lstm(source: NnapiEmitter) -> None:
    slots = source.inputs(61)
    outputs, last = _both_directions(source, slots[51], slots[35:39])
    forward = Direction(slots[1:18], slots[40:44], slots[35:37], last[:2], slots[53:57])
    backward = Direction(slots[18:35], slots[44:48], slots[37:39], last[2:], slots[57:61])
    operator = _lstm_operator(source, _layout(source, slots[52]), slots[48:51])
    recurrent.bidirectional(source, operator, slots[0], slots[39], [forward, backward], outputs)


def rnn(source: NnapiEmitter) -> None:
    *inputs, code = source.inputs(6)
    hidden, output = source.outputs(2)
    source.emit(Rnn(SequenceLayout.STEP, source.activation(code, RECURRENT_CODES)), inputs, [output, hidden])


def sequence_rnn(source: NnapiEmitter) -> None:
    *inputs, code, time_major = source.inputs(7)
    output, *last = source.outputs(1, 2)
    operator = Rnn(_layout(source, time_major, "iu"), source.activation(code, RECURRENT_CODES))
    source.emit(operator, inputs, [output, *_or_unused(last, inputs[4:])])


def bidirectional_rnn(source: NnapiEmitter) -> None:
    slots = source.inputs(15)
    outputs, last = _both_directions(source, slots[14], [slots[4], slots[8]])
    forward = Direction(slots[1:4], slots[10:11], slots[4:5], last[:1])
    backward = Direction(slots[5:8], slots[11:12], slots[8:9], last[1:])
    operator = Rnn(_layout(source, slots[13]), source.activation(slots[12], RECURRENT_CODES))
    recurrent.bidirectional(source, operator, slots[0], slots[9], [forward, backward], outputs)


def svdf(source: NnapiEmitter) -> None:
    *inputs, rank, code = source.inputs(7)
    memory, output = source.outputs(2)
    filters_per_unit = source.scalar(rank)
    activation = source.activation(code, RECURRENT_CODES)
    recurrent.svdf(source, inputs, filters_per_unit, activation, output, memory, forgets_last=True)


def quantized_lstm(source: NnapiEmitter) -> None:
    slots = source.inputs(32)
    hidden, cell, output = source.outputs(3)
    *signal_scales, gated_scale = source.scalars([*slots[26:30], slots[31]], "f")
    gated_zero_point = source.scalar(slots[30])
    is_usable = 0 < gated_scale < np.inf and -128 <= gated_zero_point <= 127
    require(is_usable, "its hidden state's scale or zero point is unusable")
    real_form = Lstm(SequenceLayout.STEP, Activation.TANH, *source.scalars(slots[24:26], "f"))
    operator = IntegerLstm.like(real_form, signal_scales, Quantization((gated_scale,), (gated_zero_point,)))
    parts = lstm_parts(slots[0], slots[1:18], slots[18:20], slots[20:24])
    source.emit(operator, parts.flatten(), [output, hidden, cell])


def quantized_16bit_lstm(source: NnapiEmitter) -> None:
    x, *parts, cell, hidden = source.inputs(15)
    last_cell, output = source.outputs(2)
    require(len({part.quantization for part in parts[:8]}) == 1, "its weights do not all have the same scale")

    def joined(axis: int, *operands: Operand) -> Operand:
        result = operands[0].with_shape(())
        source.emit_as_is(Concatenate(axis), operands, [result])
        return result

    order = 0, 2, 1, 3  # From input, forget, candidate and output gates to the basic kernel's order.
    # Android lays the recurrent weights first, yet multiplies by the input first. Its conformance tests require that.
    weights = joined(0, *(joined(1, parts[4 + gate], parts[gate]) for gate in order))
    bias = joined(0, *(parts[8 + gate] for gate in order))
    signals = last_cell.with_shape(())
    source.emit(BasicIntegerLstm(), [joined(1, x, hidden), weights, bias, cell], [output, last_cell, signals])
