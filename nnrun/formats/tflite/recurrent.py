"""TFLite's recurrent operators. Slot numbers end here, and state tensors become variables."""

from collections.abc import Sequence

import numpy as np

from nnrun.formats import recurrent
from nnrun.formats.recurrent import Direction, lstm_parts, sequence_layout
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.graph import ABSENT, Operand, Refusal, require
from nnrun.ops.checks import require_rank
from nnrun.ops.integer_lstm import BasicIntegerLstm, IntegerLstm
from nnrun.ops.joins import Concatenate
from nnrun.ops.lstm import Gate, Lstm, LstmParts
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.recurrent import Recurrent, SequenceLayout
from nnrun.ops.rnn import Rnn


def _lstm_operator(source: TfliteEmitter, kind: str, layout: SequenceLayout) -> Lstm:
    options = source.options(kind)
    return Lstm(
        layout,
        source.activation(kind),
        options.CellClip(),
        options.ProjClip(),
        asymmetric=options.AsymmetricQuantizeInputs(),
    )


def _rnn_operator(source: TfliteEmitter, kind: str, layout: SequenceLayout) -> Rnn:
    return Rnn(layout, source.activation(kind), asymmetric=source.options(kind).AsymmetricQuantizeInputs())


def _byte_lstm(lstm: Lstm, intermediates: Sequence[Operand]) -> Recurrent:
    from nnrun.ops.byte_lstm import ByteLstm  # Very few models have one.

    scales = tuple(x.quantization for x in intermediates if x.quantization)
    require(len(scales) == len(intermediates), "an intermediate tensor has no scale")
    return ByteLstm(
        lstm.layout,
        lstm.activation,
        cell_clip=lstm.cell_clip,
        projection_clip=lstm.projection_clip,
        intermediates=scales,
    )


def _integer_lstm(source: TfliteEmitter, operator: Lstm) -> Recurrent:
    intermediates = source.intermediates()
    if len(intermediates) == 12 and operator.layout is SequenceLayout.STEP:
        return _byte_lstm(operator, intermediates)
    gated = intermediates[4].quantization if len(intermediates) == 5 else None
    if not gated:
        raise Refusal("an integer LSTM needs five intermediate tensors, the last with a scale")
    return IntegerLstm.like(operator, [x.scale if x.quantization else 1 for x in intermediates[:4]], gated)


def _full_lstm(source: TfliteEmitter, kind: str, layout: SequenceLayout) -> None:
    slots = source.inputs(20, 24)
    real_form = _lstm_operator(source, kind, layout)
    state, last = source.state(slots[18:20], slots[0], layout.batch_axis)
    parts = lstm_parts(slots[0], slots[1:18], state, slots[20:])
    operator = _integer_lstm(source, real_form) if parts.x.dtype == np.int8 else real_form
    if operator is real_form:
        parts = recurrent.with_real_vectors(source, parts)
    source.emit(operator, parts.flatten(), [*source.outputs(1), *last])
    source.update_state(slots[18:20], last)


def sequence_lstm(source: TfliteEmitter) -> None:
    kind = "UnidirectionalSequenceLSTM"
    _full_lstm(source, kind, sequence_layout(source.options(kind).TimeMajor()))


def lstm(source: TfliteEmitter) -> None:
    if source.options("LSTM").KernelType() != bindings.LSTMKernelType.BASIC:
        _full_lstm(source, "LSTM", SequenceLayout.STEP)
    elif source.inputs(5)[0].dtype == np.uint8:
        _basic_integer_lstm(source)
    else:
        _basic_lstm(source)


def _basic_integer_lstm(source: TfliteEmitter) -> None:
    x, hidden, weights, bias, cell = source.inputs(5)
    output, last_cell, joined, signals = source.outputs(4)
    (previous, previous_cell), _ = source.state([hidden, cell], x, 0)
    # Unlike CONCATENATION, this joins the stored values whatever their scales.
    source.emit_as_is(Concatenate(1), [x, previous], [joined])
    source.emit(BasicIntegerLstm(), [joined, weights, bias, previous_cell], [output, last_cell, signals])
    source.update_state([hidden, cell], [output, last_cell])


def _basic_lstm(source: TfliteEmitter) -> None:
    """One matrix holds all weights: a block of rows for each gate, the input's columns first."""
    x, hidden, weights, bias, cell = source.inputs(5)
    require_rank(weights, 2, 2, "weights")
    rows, columns = weights.shape
    units = rows // 4
    require(rows % 4 == 0 and columns > units and bias.shape == (rows,), "its weights or bias do not hold four gates")
    depth = columns - units
    gates = {}
    for position, kind in enumerate(BasicIntegerLstm.GATE_ORDER):
        block = slice(position * units, (position + 1) * units)
        gates[kind] = Gate(
            source.sliced(weights, block, slice(0, depth)),
            source.sliced(weights, block, slice(depth, columns)),
            bias=source.sliced(bias, block),
        )
    output, last_cell, joined, signals = source.outputs(4)
    (previous, previous_cell), (last_hidden, _) = source.state([hidden, cell], x, 0)
    parts = LstmParts(x, previous, previous_cell, ABSENT, ABSENT, gates)
    source.emit(Lstm(SequenceLayout.STEP), parts.flatten(), [output, last_hidden, last_cell])
    source.update_state([hidden, cell], [last_hidden, last_cell])
    # The last two outputs are scratch space. They cost nothing unless something reads them.
    source.emit(Concatenate(1), [x, previous], [joined])
    source.emit(FullyConnected(), [joined, weights, bias], [signals])


def _rnn(source: TfliteEmitter, kind: str, layout: SequenceLayout) -> None:
    *inputs, hidden = source.inputs(5)
    state, last = source.state([hidden], inputs[0], layout.batch_axis)
    source.emit(_rnn_operator(source, kind, layout), [*inputs, *state], [*source.outputs(1), *last])
    source.update_state([hidden], last)


def rnn(source: TfliteEmitter) -> None:
    _rnn(source, "RNN", SequenceLayout.STEP)


def sequence_rnn(source: TfliteEmitter) -> None:
    _rnn(source, "SequenceRNN", sequence_layout(source.options("SequenceRNN").TimeMajor()))


def _bidirectional(
    source: TfliteEmitter, operator: Lstm | Rnn, merge: bool, auxiliary: Operand, *halves: Sequence[Sequence[Operand]]
) -> None:
    """Each half is its weights, its auxiliary weights and its state tensors."""
    x = source.layer.inputs[0]
    directions = [
        Direction(weights, more, *source.state(state, x, operator.layout.batch_axis)) for weights, more, state in halves
    ]
    recurrent.bidirectional(source, operator, x, auxiliary, directions, source.outputs(1 if merge else 2))
    for (_, _, state), direction in zip(halves, directions, strict=True):
        source.update_state(state, direction.last_state)


def bidirectional_lstm(source: TfliteEmitter) -> None:
    kind = "BidirectionalSequenceLSTM"
    slots = source.inputs(48)
    options = source.options(kind)
    operator = _lstm_operator(source, kind, sequence_layout(options.TimeMajor()))
    forward = (slots[1:18], slots[40:44], slots[35:37])
    backward = (slots[18:35], slots[44:48], slots[37:39])
    _bidirectional(source, operator, options.MergeOutputs(), slots[39], forward, backward)


def bidirectional_rnn(source: TfliteEmitter) -> None:
    kind = "BidirectionalSequenceRNN"
    slots = source.inputs(12)
    options = source.options(kind)
    operator = _rnn_operator(source, kind, sequence_layout(options.TimeMajor()))
    forward = (slots[1:4], slots[10:11], slots[4:5])
    backward = (slots[5:8], slots[11:12], slots[8:9])
    _bidirectional(source, operator, options.MergeOutputs(), slots[9], forward, backward)


def svdf(source: TfliteEmitter) -> None:
    *inputs, memory = source.inputs(5)
    state, last = source.state([memory], inputs[0], 0)
    options = source.options("SVDF")
    activation = source.activation("SVDF")
    (output,) = source.outputs(1)
    asymmetric = options.AsymmetricQuantizeInputs()
    recurrent.svdf(source, [*inputs, *state], options.Rank(), activation, output, last[0], asymmetric)
    source.update_state([memory], last)
