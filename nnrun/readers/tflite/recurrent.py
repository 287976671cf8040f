"""TFLite's recurrent operators. Slot numbers end here, and state tensors become variables."""

from collections.abc import Sequence

import tflite

from nnrun.graph import ABSENT, Operand, constant
from nnrun.ops.base import require, require_rank
from nnrun.ops.joins import Concatenate
from nnrun.ops.lstm import Gate, Lstm, LstmParts
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.recurrent import Layout
from nnrun.ops.views import StridedSlice
from nnrun.readers.lstm import lstm_parts
from nnrun.readers.tflite.layer import LayerSource


def _layout(time_major: bool) -> Layout:
    return Layout.TIME_MAJOR if time_major else Layout.BATCH_MAJOR


def _emit_lstm(
    source: LayerSource, operator: Lstm, parts: LstmParts, output: Operand, last_cell: Operand = ABSENT
) -> Operand:
    """Run an LSTM between reading and writing its state. Returns the hidden state that it started from."""
    hidden, cell = (
        source.read_state(state, parts.x, operator.layout.batch_axis) for state in (parts.hidden, parts.cell)
    )
    results = output, hidden.with_shape(()), last_cell or cell.with_shape(())
    source.emit(operator, parts._replace(hidden=hidden, cell=cell).flatten(), results)
    source.write_state(parts.hidden, results[1])
    source.write_state(parts.cell, results[2])
    return hidden


def _full_lstm(source: LayerSource, kind: str, layout: Layout) -> None:
    options, slots = source.options(kind), source.inputs(20, 24)
    require(len(source.outputs) == 1, f"it has {len(source.outputs)} outputs but produces 1")
    operator = Lstm(layout, source.activation(kind), options.CellClip(), options.ProjClip())
    _emit_lstm(source, operator, lstm_parts(slots[0], slots[1:18], slots[18:20], slots[20:]), source.outputs[0])


def sequence_lstm(source: LayerSource) -> None:
    kind = "UnidirectionalSequenceLSTM"
    _full_lstm(source, kind, _layout(source.options(kind).TimeMajor()))


def lstm(source: LayerSource) -> None:
    if source.options("LSTM").KernelType() == tflite.LSTMKernelType.BASIC:
        _basic_lstm(source)
    else:
        _full_lstm(source, "LSTM", Layout.STEP)


def _basic_lstm(source: LayerSource) -> None:
    """One matrix holds all weights: a block of rows for each gate, the input's columns first."""
    x, hidden, weights, bias, cell = source.inputs(5)
    require(len(source.outputs) == 4, f"it has {len(source.outputs)} outputs but produces 4")
    require_rank(weights, 2, 2, "weights")
    rows, columns = weights.shape
    units = rows // 4
    require(
        rows % 4 == 0 and columns > units and bias.shape == (rows,),
        "its weights or bias do not hold four gates",
    )

    def block(tensor: Operand, begin: Sequence[int], end: Sequence[int]) -> Operand:
        return source.derive(StridedSlice(), tensor, constant(begin), constant(end), constant([1] * len(end)))

    gates = {}
    for position, name in enumerate(("input", "candidate", "forget", "output")):
        top, bottom, depth = position * units, (position + 1) * units, columns - units
        gates[name] = Gate(
            block(weights, [top, 0], [bottom, depth]),
            block(weights, [top, depth], [bottom, columns]),
            bias=block(bias, [top], [bottom]),
        )
    output, last_cell, joined, signals = source.outputs
    parts = LstmParts(x, hidden, cell, ABSENT, ABSENT, gates)
    previous = _emit_lstm(source, Lstm(Layout.STEP), parts, output, last_cell)
    # The last two outputs are scratch space. They cost nothing unless something reads them.
    source.emit(Concatenate(1), [x, previous], [joined])
    source.emit(FullyConnected(), [joined, weights, bias], [signals])
