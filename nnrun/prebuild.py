"""Compiles the common kernels into the package, for this CPU: python -m nnrun.prebuild

They are found by lowering a small layer of every usual kind, type and tile shape, so they are the very kernels that a
run would compile. Any others are compiled when they are first needed.
"""

import itertools
import shutil
from collections.abc import Iterator, Sequence

import numpy as np

from nnrun.backends.cpu.abi import Kernel
from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.encoding import encode
from nnrun.backends.cpu.kernels import control, threads
from nnrun.backends.cpu.kernels.dots import PANEL
from nnrun.backends.cpu.loading import cache
from nnrun.backends.cpu.loading.processes import COMPILERS
from nnrun.backends.cpu.lowering.tiles import NARROW_HEIGHT, SHORT, TALL
from nnrun.backends.cpu.target import Target
from nnrun.backends.reference import ReferenceBackend
from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.formats.emitter import Emitter
from nnrun.graph import (
    ABSENT,
    Format,
    Graph,
    Layer,
    Network,
    Operand,
    Operation,
    Operator,
    Quantization,
    Tensor,
    constant,
    tensor,
)
from nnrun.ops.attention import Attention
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.indexing import Gather
from nnrun.ops.integer_lstm import IntegerLstm
from nnrun.ops.joins import Concatenate
from nnrun.ops.lists import SetItem
from nnrun.ops.lstm import Gate, GateKind, Lstm, LstmParts
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.normalisation import Softmax
from nnrun.ops.padding import Pad
from nnrun.ops.pooling import Pool
from nnrun.ops.quantization import Dequantize, Quantize, QuantizeInput
from nnrun.ops.ranking import ArgExtreme
from nnrun.ops.recurrent import SequenceLayout
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.resizing import ResizeBilinear
from nnrun.ops.views import BroadcastTo, Transpose
from nnrun.ops.windows import Windows
from nnrun.runtime.engine import Engine
from nnrun.runtime.settings import Settings

Example = tuple[Operator, Sequence[Operand], Sequence[Operand]]  # With its inputs, and outputs of the right types.
_USUAL_TYPES = "float32", "int8"
_BIAS_TYPES = {"float32": np.float32, "int8": np.int32, "int16": np.int64}
_SCALE = Quantization((2.0**-7,), (0,))
_WITH_ZERO_POINT = Quantization(_SCALE.scales, (1,))
_DEPTH = 8
_STEERING = control.advance, control.count_iteration, control.jump, control.restart, threads.fork, threads.serve


def _data(dtype: str, *shape: int) -> Operand:
    return tensor(dtype, shape, {"float32": None, "int16": _SCALE}.get(dtype, _WITH_ZERO_POINT))


def _weights(dtype: str, *shape: int, per_channel: int | None = None) -> Operand:
    quantization = None if dtype == "float32" else _SCALE
    if quantization and per_channel is not None:
        count = shape[per_channel]
        quantization = Quantization(_SCALE.scales * count, _SCALE.zero_points * count, per_channel)
    return constant(np.full(shape, 100), dtype, quantization)


def _bias(x: Operand, count: int) -> Operand:
    return constant(np.ones(count), _BIAS_TYPES[x.dtype.name])


def _dense(x: Operand, weights: Operand) -> Example:
    return FullyConnected(), [x, weights, _bias(x, weights.shape[0])], [x]


def _products() -> Iterator[Example]:
    widths = [PANEL // 2, *range(PANEL, (TALL + 1) * PANEL, PANEL)]
    for dtype, rows, units in itertools.product(_USUAL_TYPES, range(1, NARROW_HEIGHT + 1), widths):
        if dtype == "float32" or rows in (1, 2, SHORT, TALL, NARROW_HEIGHT):
            yield _dense(_data(dtype, rows, _DEPTH), _weights(dtype, units, _DEPTH))
    for rows in 1, NARROW_HEIGHT:  # As a hybrid recurrent layer may quantise its rows.
        x = _data("float32", rows, _DEPTH)
        yield FullyConnected(asymmetric=False), [x, _weights("int8", 4 * PANEL, _DEPTH)], [x]
    for units in widths:
        yield _dense(_data("int16", 1, _DEPTH), _weights("int8", units, _DEPTH))
    for dtype, rows in itertools.product(("float32", "int8", "int16"), (1, NARROW_HEIGHT)):
        for units, per_channel in itertools.product((PANEL // 2, 4 * PANEL), (None, 0)):
            yield _dense(_data(dtype, rows, _DEPTH), _weights("int8", units, _DEPTH, per_channel=per_channel))
    for dtype, adjoint in itertools.product(_USUAL_TYPES, (False, True)):
        x, y = (_data(dtype, 2, PANEL, PANEL) for _ in range(2))
        yield BatchMatmul(adjoint_right=adjoint), [x, y], [x]
    x = _data("float32", 2, PANEL, PANEL)
    yield Attention(0.5), [x, x, x], [x]
    yield Attention(0.5), [x, x, x, x], [x]
    for units in PANEL, 2 * PANEL:  # Any number of rows, which includes one that is left over from a block.
        x = Operand(Tensor(np.dtype(np.float32), (1, 1, _DEPTH), open_axes=(1,)))
        yield _dense(x, _weights("float32", units, _DEPTH))


def _images() -> Iterator[Example]:
    windows = Windows(same_padding=True)
    for dtype, (side, channels) in itertools.product(_USUAL_TYPES, [(5, 8), (5, 32), (1, 32)]):
        x = _data(dtype, 1, side, side, channels)
        bias = _bias(x, channels)
        yield Convolution(windows), [x, _weights(dtype, channels, 3, 3, channels, per_channel=0), bias], [x]
        yield Depthwise(windows), [x, _weights(dtype, 1, 3, 3, channels, per_channel=3), bias], [x]
        if side > 1:
            yield Pool(Reduction.MAX, (1, 1), Windows()), [x], [x]
        yield Pool(Reduction.MEAN, (1, 1), Windows()), [x], [x]
    x = _data("float32", 1, 2, 2, _DEPTH)
    yield ResizeBilinear(False, False), [x, constant([3, 3])], [x]


def _recurrent() -> Iterator[Example]:
    layout = SequenceLayout.BATCH_MAJOR
    for dtype, batch, clip in itertools.product(_USUAL_TYPES, (1, NARROW_HEIGHT), (0, 1)):
        x = _data(dtype, batch, 2, PANEL)
        hidden = _data(dtype, batch, PANEL)
        cell = _data("float32" if dtype == "float32" else "int16", batch, PANEL)
        gate = Gate(_weights(dtype, PANEL, PANEL), _weights(dtype, PANEL, PANEL), bias=_bias(x, PANEL))
        lstm = Lstm(layout, Activation.TANH, clip)
        if dtype != "float32":
            lstm = IntegerLstm.like(lstm, [1.0] * len(GateKind), _SCALE)
            cell = tensor(cell.dtype, cell.shape, Quantization((2.0**-11,), (0,)))
        parts = LstmParts(x, hidden, cell, ABSENT, ABSENT, dict.fromkeys(GateKind, gate))
        yield lstm, parts.flatten(), [x, hidden, cell]


def _others() -> Iterator[Example]:
    index = tensor(np.int32)
    for dtype in (*_USUAL_TYPES, "int16", "uint8"):
        x = _data(dtype, 2, PANEL, PANEL)
        real = _data("float32", *x.shape)
        yield Softmax(1.0), [x], [x]
        yield Elementwise(functions.logistic), [x], [x]
        yield Transpose(), [x, constant([0, 2, 1])], [x]
        yield Concatenate(2), [x, x], [x]
        yield BroadcastTo(), [_data(dtype), constant([PANEL])], [x]
        yield Pad(), [x, constant([[1, 1]] * 3)], [x]
        if x.is_quantized:
            yield Quantize(), [real], [x]
            yield QuantizeInput(refuses_nan=True), [real], [x, index]
            yield Dequantize(), [x], [real]
    for dtype in _USUAL_TYPES:
        x = _data(dtype, 2, PANEL, PANEL)
        yield Gather(), [x, index], [x]
        yield ArgExtreme(largest=True), [x, constant(2)], [index]
        for function, shape in itertools.product((functions.add, functions.multiply), (x.shape, (PANEL,))):
            yield Elementwise(function), [x, _data(dtype, *shape)], [x]
        for reduction, axis in itertools.product((Reduction.MEAN, Reduction.SUM, Reduction.MAX), (1, 2)):
            yield Reduce(reduction, keep_dims=False), [x, constant([axis])], [x]


def _graph(example: Example) -> Graph:
    operator, inputs, likes = example
    outputs = tuple(like.fresh() for like in likes)
    emitter = Emitter(Layer(0, 0, type(operator).__name__))
    emitter.emit(operator, inputs, outputs)
    return Graph(tuple(dict.fromkeys(x for x in inputs if x.data is None)), outputs, tuple(emitter.operations))


def _writing_a_row() -> Graph:
    """As a loop does. Only the passes make this form."""
    inputs = _data("float32", 2, PANEL), tensor(np.int32), _data("float32", PANEL)
    items = inputs[0].fresh()
    return Graph(inputs, (items,), (Operation(SetItem(), inputs, (items,), Layer(0, 0, "SetItem")),))


def common_kernels(target: Target) -> list[Kernel]:
    backend = CpuBackend(target, ReferenceBackend())
    kernels = list(map(Kernel, _STEERING))
    examples = itertools.chain(_products(), _images(), _recurrent(), _others())
    for graph in *map(_graph, examples), _writing_a_row():
        engine = Engine(Network(Format.TFLITE, b"", (graph,), (), ()), graph, Settings(), backend)
        kernels += encode(engine.plan(engine.analysis.stored_shapes).schedule).all_kernels
    return list(dict.fromkeys(kernels))


def main() -> None:
    target = Target.host()
    kernels = {cache.symbol_of(kernel, target): kernel for kernel in common_kernels(target)}
    shutil.rmtree(cache.PREBUILT, ignore_errors=True)  # A build folder may be used again.
    cache.PREBUILT.mkdir()
    for symbol, compiled in COMPILERS.compile(kernels, target):
        (cache.PREBUILT / f"{symbol}.kernel").write_bytes(cache.entry_bytes(symbol, compiled))


if __name__ == "__main__":
    main()
