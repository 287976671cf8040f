"""The models that the benchmarks build for themselves, with random weights."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnrun.graph import Array
from tools.benchmark.twins import BYTES, OnnxGraph, Product, Twins, shape_of
from tools.builder import Tensor, build, placeholder
from tools.builder.keras import gru_cell, keras_layer, lstm_cell
from tools.builder.layers import lstm_weights, random_weights, sequence_lstm
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands

HEAD = 64


class Recurrence(NamedTuple):
    operator: str
    batch: int
    steps: int
    depth: int
    units: int

    @property
    def products(self) -> list[Product]:
        columns = self.units * (4 if self.operator == "LSTM" else 3)
        return [
            Product(self.batch * self.steps, self.depth, columns),
            Product(self.batch, self.units, columns, self.steps),
        ]

    def in_onnx(self) -> OnnxGraph:
        """ONNX's own operator of the same sizes, time-major as it prefers."""
        graph = OnnxGraph()
        columns = self.products[0].columns
        x = graph.input(random_weights(self.steps, self.batch, self.depth))
        shapes = (1, columns, self.depth), (1, columns, self.units), (1, 2 * columns)
        weights = [random_weights(*shape) for shape in shapes]
        attributes = {"linear_before_reset": 1} if self.operator == "GRU" else {}
        graph.outputs = [graph.node(self.operator, x, *weights, hidden_size=self.units, **attributes)]
        return graph


class Network(NamedTuple):
    name: str
    kind: str
    content: bytes
    products: Sequence[Product] = ()
    onnx: OnnxGraph | None = None
    inputs: Sequence[Array] = ()  # Without them, it gets random ones.


def _recurrent(name: str, form: str, layer: Recurrence) -> Network:
    x = placeholder(layer.batch, layer.steps, layer.depth)
    weights = lstm_weights(layer.depth, layer.units)
    cell = lstm_cell(weights) if layer.operator == "LSTM" else gru_cell(layer.depth, layer.units)
    if form == "fused":
        y = sequence_lstm(x, weights)
    else:
        y = keras_layer(x, cell, "flex" if form == "flex" else "last_step")[0]
    return Network(name, "recurrent", build(y), layer.products, layer.in_onnx())


def _twinned(name: str, kind: str, structure: Callable[[Twins], list[Tensor]], precision: str = "float") -> Network:
    net = Twins(precision)
    outputs = structure(net)
    net.onnx.outputs = [net.names[y] for y in outputs]
    if precision == "float":
        return Network(name, kind, build(outputs), net.products, net.onnx, net.inputs)
    return Network(f"{name}, {precision}", kind, build(outputs), (), net.onnx, net.inputs)


def _mlp(net: Twins, batch: int = 64) -> list[Tensor]:
    return [net.dense(net.dense(net.random(batch, 512), 512, relu=True), 512)]


def _attend(
    net: Twins, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None, filled: int | None = None
) -> Tensor:
    scores = net.matmul(queries, keys, transposed=True, needed=filled)
    scores = net.multiply(scores, np.float32(shape_of(queries)[-1] ** -0.5))
    return net.matmul(net.softmax(net.add(scores, mask) if mask else scores), values, needed=filled)


def _attention(net: Twins) -> list[Tensor]:
    x = net.random(1, 128, 128)
    queries, keys, values = (net.dense(x, 128) for _ in range(3))
    return [_attend(net, queries, keys, values)]


def _encoder(net: Twins) -> list[Tensor]:
    """One block, as wide as ViT-Tiny's."""
    length = 128
    heads = 3
    width = heads * HEAD
    x = net.random(1, length, width)
    normal = net.norm(x, centred=True)
    queries, keys, values = (
        net.transpose(net.reshape(net.dense(normal, width), 1, length, heads, HEAD), 0, 2, 1, 3) for _ in range(3)
    )
    blend = net.reshape(net.transpose(_attend(net, queries, keys, values), 0, 2, 1, 3), 1, length, width)
    x = net.add(x, net.dense(blend, width))
    return [net.add(x, net.dense(net.gelu(net.dense(net.norm(x, centred=True), 4 * width)), width))]


def _decoder(net: Twins) -> list[Tensor]:
    """One token through two blocks. The caches are a quarter full, and go in and out with each call."""
    length = 512
    filled = 128
    heads = 6
    groups = 2
    hidden = 1024
    width = heads * HEAD
    x = net.random(1, 1, width)
    position = net.given(np.array([filled - 1], np.int32))
    mask = net.given(np.where(np.arange(length) < filled, 0, -np.inf).astype(np.float32).reshape(1, 1, 1, length))
    caches = []
    for _ in range(2):
        normal = net.norm(x, centred=False)
        # The heads that share keys are the rows of one matrix.
        queries, key, value = (
            net.reshape(net.dense(normal, count * HEAD, bias=False), 1, groups, count // groups, HEAD)
            for count in (heads, groups, groups)
        )
        keys, values = (net.update(net.random(1, groups, length, HEAD), entry, position) for entry in (key, value))
        caches += [keys, values]
        blend = net.reshape(_attend(net, queries, keys, values, mask, filled), 1, 1, width)
        x = net.add(x, net.dense(blend, width, bias=False))
        normal = net.norm(x, centred=False)
        gate, signal = (net.dense(normal, hidden, bias=False) for _ in range(2))
        x = net.add(x, net.dense(net.multiply(net.multiply(gate, net.sigmoid(gate)), signal), width, bias=False))
    return [x, *caches]


def _residual(net: Twins) -> list[Tensor]:
    x = net.random(1, 24, 24, 64, is_image=True)
    for _ in range(2):
        x = net.add(x, net.convolution(net.convolution(x, 3), 3, relu=False), relu=True)
    return [x]


def _separable(net: Twins) -> list[Tensor]:
    x = net.random(1, 32, 32, 64, is_image=True)
    for _ in range(3):
        x = net.convolution(net.convolution(x, 3, depthwise=True), 1)
    return [x]


def networks(more: Sequence[str] = ()) -> list[Network]:
    """Those of a kind are together. `more` is the paths of other models to include."""
    lstm = Recurrence("LSTM", 1, 100, 64, 128)
    weights = lstm_weights(64, 128)
    hybrid = sequence_lstm(placeholder(1, 100, 64), hybrid_lstm_weights(weights))
    return [
        _recurrent("LSTM 32", "fused", Recurrence("LSTM", 1, 128, 9, 32)),
        _recurrent("LSTM 128", "fused", lstm),
        _recurrent("LSTM 128, batch 16", "fused", Recurrence("LSTM", 16, 50, 64, 128)),
        _recurrent("LSTM 128, WHILE", "while", lstm),
        _recurrent("LSTM 128, Flex", "flex", lstm),
        _recurrent("GRU 128, WHILE", "while", lstm._replace(operator="GRU")),
        Network("LSTM 128, hybrid", "recurrent", build(hybrid)),
        _integer_lstm("LSTM 128, int8", 100, 64, 128),
        _twinned("MLP, batch 1", "dense", lambda net: _mlp(net, batch=1)),
        _twinned("MLP, batch 64", "dense", _mlp),
        _twinned("MLP, batch 64", "dense", _mlp, "int8"),
        _twinned("Attention", "transformer", _attention),
        _twinned("Encoder block", "transformer", _encoder),
        _twinned("Encoder block", "transformer", _encoder, "hybrid"),
        _twinned("Residual convolutions", "vision", _residual),
        _twinned("Residual convolutions", "vision", _residual, "int8"),
        _twinned("Separable convolutions", "vision", _separable),
        _twinned("Separable convolutions", "vision", _separable, "int8"),
        _twinned("Decoder step", "decoder", _decoder),
        _twinned("Decoder step", "decoder", _decoder, "hybrid"),
        *_others(more),
    ]


def _integer_lstm(name: str, steps: int, depth: int, units: int) -> Network:
    x = placeholder(1, steps, depth, dtype="int8", quantization=BYTES)
    operands, options = integer_lstm_operands(x, 1, lstm_weights(depth, units))
    return Network(name, "recurrent", build(sequence_lstm(x, operands, **options)))


def _small_mlp(net: Twins) -> list[Tensor]:
    return [net.dense(net.dense(net.dense(net.random(1, 250), 128, relu=True), 64, relu=True), 10)]


def _small_separable(net: Twins) -> list[Tensor]:
    x = net.convolution(net.random(1, 12, 12, 32, is_image=True), 3)
    return [net.convolution(net.convolution(x, 3, depthwise=True), 1)]


def small_networks(more: Sequence[str] = ()) -> list[Network]:
    """Of a microcontroller's size."""
    return [
        _twinned("MLP 250-128-64-10", "dense", _small_mlp),
        _twinned("MLP 250-128-64-10", "dense", _small_mlp, "int8"),
        _recurrent("LSTM 64", "fused", Recurrence("LSTM", 1, 16, 40, 64)),
        _recurrent("LSTM 64, Flex", "flex", Recurrence("LSTM", 1, 16, 40, 64)),
        _recurrent("GRU 64, WHILE", "while", Recurrence("GRU", 1, 16, 40, 64)),
        _integer_lstm("LSTM 20, int8", 28, 28, 20),
        _integer_lstm("LSTM 128, int8", 16, 64, 128),
        _twinned("Convolutions", "vision", _small_separable),
        _twinned("Convolutions", "vision", _small_separable, "int8"),
        *_others(more),
    ]


def _others(paths: Sequence[str]) -> list[Network]:
    return [Network(Path(path).stem, "other", Path(path).read_bytes()) for path in paths]
