"""Models of one operator each, for every family that LiteRT also runs, in several types and sizes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tools.builder import Quantization, Tensor, build, multi_op, op, variable
from tools.builder.images import Pair, convolution, pool
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands, quantized_dense
from tools.operator_examples import Example, Sample, example

_TYPES = {
    "float32": Sample("float32"),
    "hybrid": Sample("float32", weight_type="int8"),
    "int8": Sample("int8", Quantization(0.03, -3), "int8"),
    "int16": Sample("int16", Quantization(0.001), "int8"),
}
_FLOAT = "float32"
_WEIGHTED = "float32 hybrid int8"

# A large call is meant to take about 0.1 to 2 ms. The types share their shapes, so some int8 calls take less.
_SIZES = "small", "odd", "large"
_IMAGES = (1, 8, 8, 8), (1, 37, 29, 19), (1, 96, 96, 64)
_FEATURES = (1, 8, 8, 8), (1, 19, 17, 13), (1, 32, 32, 64)  # For operators that do more to each element.
_PHOTOS = (1, 16, 16, 3), (1, 45, 37, 3), (1, 160, 160, 3)
_ROWS = (4, 32), (37, 101), (256, 1024)
_PRODUCTS = (4, 32, 32), (13, 101, 67), (64, 512, 512)  # Rows, depth and columns.
_VECTOR_PRODUCTS = (1, 32, 32), (1, 301, 203), (1, 1024, 2048)
_BATCHED_PRODUCTS = (2, 8, 8, 8), (3, 37, 29, 19), (8, 128, 64, 128)
_SEQUENCES = (1, 8, 8, 16), (3, 13, 19, 37), (1, 100, 64, 128)  # Batch, steps, depth and units.
_SIGNALS = (1, 1, 64), (7, 1, 256), (100, 1, 512)
_PLANES = (1, 8, 8), (3, 16, 32), (4, 128, 128)

# The format fixes how these results are quantised.
_RESULTS = {
    "L2_NORMALIZATION": Quantization(1 / 128),
    "LOGISTIC": Quantization(1 / 256, -128),
    "LOG_SOFTMAX": Quantization(1 / 16, 127),
    "SOFTMAX": Quantization(1 / 256, -128),
    "TANH": Quantization(1 / 128),
}


class Row(NamedTuple):
    """A case for each of the operators, in each of the types, at each size."""

    operators: str
    make: Example = example
    variant: str = ""
    types: str = "float32 int8"
    shapes: tuple[tuple[int, ...], ...] = _IMAGES


class Case(NamedTuple):
    family: str
    label: str
    size: str
    operator: str
    make: Example
    sample: Sample

    @property
    def name(self) -> str:
        return f"{self.family}-{self.label}-{self.size}"

    def content(self) -> bytes:
        return build(self.make(self.operator, self.sample))


def _with(*operands: Any, **options: Any) -> Example:
    """The operator on one input, then these constants."""

    def make(name: str, x: Sample) -> Tensor:
        quantization = x.quantization and _RESULTS.get(name, x.quantization)
        return op(name, x.whole(), *operands, quantization=quantization, **options)

    return make


def _indices(limit: int, *shape: int) -> Any:
    """Constants, because the runners would fill an integer input with zeros."""
    return np.random.default_rng(0).integers(limit, size=shape, dtype=np.int32)


def _select(name: str, x: Sample) -> Tensor:
    return x.op(name, _indices(2, *x.shape).astype(bool), x.whole(), x.whole())


def _extreme(axis: int) -> Example:
    return lambda name, x: op(name, x.whole(), axis, dtype="int32", output_type="INT32")


def _dense(_: str, x: Sample) -> Tensor:
    rows, depth, columns = x.shape
    return (
        quantized_dense(x(rows, depth), columns, per_channel=True) if x.weight_type else dense(x(rows, depth), columns)
    )


def _matmul(adj_y: bool) -> Example:
    def make(name: str, x: Sample) -> Tensor:
        batch, rows, depth, columns = x.shape
        right = x(batch, columns, depth) if adj_y else x(batch, depth, columns)
        return x.op(name, x(batch, rows, depth), right, adj_y=adj_y)

    return make


def _convolution(size: Pair, channels: int | None = None, **options: Any) -> Example:
    return lambda name, x: convolution(
        name, x.whole(), channels or x.shape[-1], size, weight_type=x.weight_type, per_channel=True, **options
    )


def _pad(name: str, x: Sample) -> Tensor:
    return x.op(name, x.whole(), [[0, 0], [1, 2], [1, 2], [0, 0]])


def _even(x: Sample, batch: int = 1) -> Tensor:
    """An image that 2x2 blocks divide."""
    _, height, width, depth = x.shape
    return x(batch, height // 2 * 2, width // 2 * 2, depth)


def _split(axis: int) -> Example:
    def make(name: str, x: Sample) -> list[Tensor]:
        shape = [2 * length if index == axis else length for index, length in enumerate(x.shape)]
        part = replace(x(), shape=None)
        return multi_op(name, axis, x(*shape), outputs=[part, part], num_splits=2)

    return make


def _lstm(_: str, x: Sample) -> Tensor:
    batch, steps, depth, units = x.shape
    source = x(batch, steps, depth)
    weights = lstm_weights(depth, units)
    if x.quantization:
        operands, options = integer_lstm_operands(source, batch, weights)
        return sequence_lstm(source, operands, **options)
    return sequence_lstm(source, hybrid_lstm_weights(weights) if x.weight_type else weights)


def _rnn(name: str, x: Sample) -> Tensor:
    batch, steps, depth, units = x.shape
    cell = x.weights(units, depth), x.weights(units, units), random_weights(units), variable(batch, units)
    return x.op(name, x(batch, steps, depth), *cell, fused_activation_function="TANH")


def _svdf(name: str, x: Sample) -> Tensor:
    batch, memory, depth, units = x.shape
    filters = 8 * units
    weights = x.weights(filters, depth), x.weights(filters, memory), random_weights(filters // 2)
    return x.op(name, x(batch, depth), *weights, variable(batch, filters * memory), rank=2)


def _fft(name: str, x: Sample) -> Tensor:
    return op(name, x.whole(), x.shape[1:], dtype="complex64")


_FAMILIES = {
    "unary": [Row("ABS"), Row("NEG FLOOR ROUND SQUARE SQRT", types=_FLOAT), Row("RSQRT", shapes=_FEATURES)],
    "transcendental": [Row("EXP LOG"), Row("SIN COS POW ATAN2", types=_FLOAT, shapes=_FEATURES)],
    "binary": [
        Row("ADD MUL MAXIMUM SQUARED_DIFFERENCE"),
        Row("DIV", types=_FLOAT),
        Row("FLOOR_MOD", types=_FLOAT, shapes=_FEATURES),
    ],
    "broadcast": [
        Row("ADD", lambda name, x: x.op(name, x.whole(), x(x.shape[-1])), "row"),
        Row("SUB", lambda name, x: x.op(name, x.whole(), x(*x.shape[:-1], 1)), "column"),
        Row("MUL", lambda name, x: x.op(name, x.whole(), x(1)), "scalar"),
    ],
    "compare": [Row("EQUAL LESS"), Row("SELECT_V2", _select)],
    "cast": [
        Row("CAST", lambda name, x: op(name, x.whole(), dtype="int32"), "to_int32", _FLOAT),
        Row("CAST", lambda name, x: op(name, Tensor(x.shape, "uint8"), dtype="float32"), "from_uint8", _FLOAT),
    ],
    "quantise": [Row("QUANTIZE"), Row("DEQUANTIZE", types="int8")],
    "activation": [
        Row("RELU6 HARD_SWISH LOGISTIC TANH ELU GELU", _with()),
        Row("LEAKY_RELU"),
        Row("PRELU", lambda name, x: x.op(name, x.whole(), x.weights(x.shape[-1]))),
    ],
    "reduce": [
        *(
            Row("SUM REDUCE_MAX", _with([axis]), variant, shapes=tuple(shape[1:] for shape in _IMAGES))
            for axis, variant in enumerate(["first", "middle", "last"])
        ),
        Row("MEAN", _with([1, 2]), "image"),
        Row("MEAN", _with([3]), "last"),
    ],
    "arg": [Row("ARG_MAX", _extreme(1), "last", shapes=_ROWS), Row("ARG_MIN", _extreme(0), "first", shapes=_ROWS)],
    "top_k": [
        Row("TOPK_V2", lambda name, x: multi_op(name, x.whole(), 5, outputs=[x(), Tensor((), "int32")]), shapes=_ROWS)
    ],
    "cumsum": [Row("CUMSUM", _with(0), "first", _FLOAT, _ROWS), Row("CUMSUM", _with(1), "last", _FLOAT, _ROWS)],
    "softmax": [Row("SOFTMAX", _with(beta=1.0), shapes=_ROWS), Row("LOG_SOFTMAX", _with(), shapes=_ROWS)],
    "normalise": [
        Row("L2_NORMALIZATION", _with(), shapes=_ROWS),
        Row("LOCAL_RESPONSE_NORMALIZATION", _with(radius=2, bias=1.0, alpha=0.1, beta=0.75), "", _FLOAT, _FEATURES),
    ],
    "dense": [
        Row("FULLY_CONNECTED", _dense, "batch", f"{_WEIGHTED} int16", _PRODUCTS),
        Row("FULLY_CONNECTED", _dense, "vector", f"{_WEIGHTED} int16", _VECTOR_PRODUCTS),
    ],
    "matmul": [
        Row("BATCH_MATMUL", _matmul(False), shapes=_BATCHED_PRODUCTS),
        Row("BATCH_MATMUL", _matmul(True), "adjoint", shapes=_BATCHED_PRODUCTS),
    ],
    "conv": [
        Row("CONV_2D", _convolution((1, 1)), "1x1"),
        Row("CONV_2D", _convolution((3, 3)), "3x3", _WEIGHTED, _FEATURES),
        Row("CONV_2D", _convolution((3, 3), 32, strides=(2, 2)), "stem", shapes=_PHOTOS),
    ],
    "depthwise": [
        Row("DEPTHWISE_CONV_2D", _convolution((3, 3)), "3x3"),
        Row("DEPTHWISE_CONV_2D", _convolution((5, 5), strides=(2, 2)), "5x5_strided"),
    ],
    "transposed_conv": [Row("TRANSPOSE_CONV", _convolution((3, 3), strides=(2, 2)), shapes=_FEATURES)],
    "pool": [
        Row("MAX_POOL_2D", lambda name, x: pool(name, x.whole(), (3, 3), (2, 2))),
        Row("AVERAGE_POOL_2D", lambda name, x: pool(name, x.whole(), (2, 2), (2, 2), "VALID")),
    ],
    "resize": [
        Row(
            "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
            lambda name, x: x.op(name, x.whole(), [2 * x.shape[1], 2 * x.shape[2]], half_pixel_centers=True),
            shapes=_FEATURES,
        )
    ],
    "transpose": [
        Row("TRANSPOSE", _with([1, 0]), "matrix", shapes=_ROWS),
        Row("TRANSPOSE", _with([0, 3, 1, 2]), "channels_first"),
        Row("TRANSPOSE", _with([0, 2, 1, 3]), "heads"),
    ],
    "join": [
        Row("CONCATENATION", lambda name, x: x.op(name, x.whole(), x.whole(), axis=3)),
        Row("PACK", lambda name, x: x.op(name, x.whole(), x.whole(), values_count=2, axis=4), shapes=_FEATURES),
        Row("SPLIT", _split(3)),
        Row("TILE", _with([1, 2, 1, 2]), shapes=_FEATURES),
    ],
    "slice": [
        Row("SLICE", _with([0, 1, 1, 1], [-1] * 4)),
        Row("STRIDED_SLICE", lambda name, x: x.op(name, x.whole(), [0] * 4, x.shape, [1, 1, 2, 2])),
        Row("REVERSE_V2", _with([1]), shapes=_ROWS),
    ],
    "pad": [Row("PAD", _pad), Row("MIRROR_PAD", _pad, shapes=_FEATURES)],
    "blocks": [
        Row("SPACE_TO_DEPTH", lambda name, x: x.op(name, _even(x), block_size=2)),
        Row(
            "DEPTH_TO_SPACE",
            lambda name, x: x.op(name, x(*x.shape[:3], 4 * x.shape[3]), block_size=2),
            shapes=_FEATURES,
        ),
        Row("SPACE_TO_BATCH_ND", lambda name, x: x.op(name, _even(x), [2, 2], [[0, 0]] * 2)),
        Row("BATCH_TO_SPACE_ND", lambda name, x: x.op(name, _even(x, 4), [2, 2], [[0, 0]] * 2), shapes=_FEATURES),
    ],
    "gather": [
        Row("GATHER", lambda name, x: x.op(name, x.whole(), _indices(x.shape[0], x.shape[0])), "rows", shapes=_ROWS),
        Row(
            "GATHER",
            lambda name, x: x.op(name, x.whole(), _indices(x.shape[1], x.shape[1]), axis=1),
            "columns",
            shapes=_ROWS,
        ),
        Row("GATHER_ND", lambda name, x: x.op(name, x(*x.shape[1:]), _indices(min(x.shape[1:3]), *x.shape[1:3], 2))),
        Row(
            "EMBEDDING_LOOKUP",
            lambda name, x: x.op(name, Tensor(x.shape[:1], "int32"), x.weights(256, x.shape[1])),
            types="float32 hybrid",
            shapes=_ROWS,
        ),
    ],
    "scatter": [
        Row(
            "SCATTER_ND",
            lambda name, x: x.op(name, _indices(x.shape[0], x.shape[0], 1), x.whole(), x.shape),
            shapes=_ROWS,
        ),
        Row(
            "ONE_HOT",
            lambda name, x: x.op(name, Tensor(x.shape[:1], "int32"), x.shape[1], 1.0, 0.0, axis=-1),
            types=_FLOAT,
            shapes=_ROWS,
        ),
        Row("DYNAMIC_UPDATE_SLICE", lambda name, x: x.op(name, x.whole(), x(1, 1, *x.shape[2:]), [0, 3, 0, 0])),
    ],
    "recurrent": [
        Row("UNIDIRECTIONAL_SEQUENCE_LSTM", _lstm, "", _WEIGHTED, _SEQUENCES),
        Row("UNIDIRECTIONAL_SEQUENCE_RNN", _rnn, "", "float32 hybrid", _SEQUENCES),
        Row("SVDF", _svdf, "", _FLOAT, _SEQUENCES),
    ],
    "fft": [Row("RFFT2D", _fft, "rows", _FLOAT, _SIGNALS), Row("RFFT2D", _fft, "planes", _FLOAT, _PLANES)],
}


def cases() -> Iterator[Case]:
    for family, rows in _FAMILIES.items():
        for row in rows:
            sizes = zip(_SIZES, row.shapes, strict=True)
            for operator, kind, (size, shape) in itertools.product(row.operators.split(), row.types.split(), sizes):
                label = "-".join(filter(None, [operator.lower(), row.variant, kind]))
                yield Case(family, label, size, operator, row.make, replace(_TYPES[kind], shape=shape))
