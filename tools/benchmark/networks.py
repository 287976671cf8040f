"""The models that the benchmarks build for themselves, with random weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tools.builder import Quantization, Tensor, build, op, placeholder
from tools.builder.images import convolution
from tools.builder.layers import dense, lstm_weights, sequence_lstm
from tools.builder.loops import gru_cell, keras_layer, lstm_cell
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands, quantized_dense

BYTES = Quantization(0.03, -3)


class Product(NamedTuple):
    """A float matrix product that a network must do `times` in turn."""

    rows: int
    depth: int
    columns: int
    times: int = 1


class Recurrence(NamedTuple):
    """What ONNX needs to build the same layer."""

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


class Network(NamedTuple):
    name: str
    content: bytes
    products: Sequence[Product] = ()
    recurrence: Recurrence | None = None


def _recurrent(name: str, form: str, layer: Recurrence) -> Network:
    x = placeholder(layer.batch, layer.steps, layer.depth)
    weights = lstm_weights(layer.depth, layer.units)
    cell = lstm_cell(weights) if layer.operator == "LSTM" else gru_cell(layer.depth, layer.units)
    if form == "fused":
        return Network(name, build(sequence_lstm(x, weights)), layer.products, layer)
    return Network(
        name, build(keras_layer(x, cell, "flex" if form == "flex" else "last_step")[0]), layer.products, layer
    )


def _mlp(x: Tensor) -> Tensor:
    layer = dense if x.dtype == "float32" else quantized_dense
    return layer(layer(x, 512, fused_activation_function="RELU"), 512, seed=1)


def _attention(length: int, width: int) -> Tensor:
    x = placeholder(1, length, width)
    queries, keys, values = (dense(x, width, keep_num_dims=True, seed=seed) for seed in range(3))
    return op("BATCH_MATMUL", op("SOFTMAX", op("BATCH_MATMUL", queries, keys, adj_y=True), beta=width**-0.5), values)


def _separable(x: Tensor) -> Tensor:
    assert x.shape
    shape = x.shape
    for operator, size in [("DEPTHWISE_CONV_2D", (3, 3)), ("CONV_2D", (1, 1))] * 3:
        x = convolution(operator, x, 64, size, weight_type="int8", per_channel=True, fused_activation_function="RELU")
        x.shape = shape
    return x


def networks(more: Sequence[str] = ()) -> list[Network]:
    """`more` is the paths of other models to include."""
    lstm = Recurrence("LSTM", 1, 100, 64, 128)
    weights = lstm_weights(64, 128)
    stored = placeholder(1, 100, 64, dtype="int8", quantization=BYTES)
    operands, options = integer_lstm_operands(stored, 1, weights)
    return [
        _recurrent("LSTM 32", "fused", Recurrence("LSTM", 1, 128, 9, 32)),
        _recurrent("LSTM 128", "fused", lstm),
        _recurrent("LSTM 128, batch 16", "fused", Recurrence("LSTM", 16, 50, 64, 128)),
        _recurrent("LSTM 128, WHILE", "while", lstm),
        _recurrent("LSTM 128, Flex", "flex", lstm),
        _recurrent("GRU 128, WHILE", "while", lstm._replace(operator="GRU")),
        Network("LSTM 128, hybrid", build(sequence_lstm(placeholder(1, 100, 64), hybrid_lstm_weights(weights)))),
        Network("LSTM 128, int8", build(sequence_lstm(stored, operands, **options))),
        Network("MLP, batch 1", build(_mlp(placeholder(1, 512))), [Product(1, 512, 1024)]),
        Network("MLP, batch 64", build(_mlp(placeholder(64, 512))), [Product(64, 512, 1024)]),
        Network("MLP, batch 64, int8", build(_mlp(placeholder(64, 512, dtype="int8", quantization=BYTES)))),
        Network("Attention", build(_attention(128, 128)), [Product(128, 128, 128, 5)]),
        Network(
            "Separable convolutions, int8",
            build(_separable(placeholder(1, 32, 32, 64, dtype="int8", quantization=BYTES))),
        ),
        *(Network(Path(path).stem, Path(path).read_bytes()) for path in more),
    ]
