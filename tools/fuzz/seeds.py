"""The sound models that mutations start from."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from flatbuffers import flexbuffers

import nnrun
from nnrun import formats
from nnrun.formats.tflite import OPERATORS
from tools import family_examples, flex_cases
from tools.builder import Graph, Quantization, Tensor, build, constant, op, placeholder
from tools.builder.graph import Blocks
from tools.builder.images import convolution, pool
from tools.builder.keras import Form, gru_cell, keras_layer, lstm_cell
from tools.builder.layers import LSTM_SLOTS, dense, float16_constant, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import assign, call_once, read
from tools.builder.nnapi import FLAG, Typed, nnapi_operation, power_loop
from tools.builder.quantized import blockwise_weights, quantized_dense, quantized_weights
from tools.builder.sparse import sparse_constant
from tools.fuzz.metadata import described_models
from tools.operator_examples import Sample, example

MODELS = Path(__file__).parents[2] / "models"
_STEP = Quantization(0.05, -3)
_STRING_OPERATORS = "CONCATENATION EQUAL FILL GATHER PACK RESHAPE SELECT_V2 SLICE STRIDED_SLICE TILE TRANSPOSE"


def _supported(contents: Iterable[bytes]) -> list[bytes]:
    return [content for content in dict.fromkeys(contents) if nnrun.validate(content, commands=False).supported]


@functools.cache
def operators() -> list[bytes]:
    samples = Sample("float32"), Sample("int8", _STEP, "int8"), Sample("float32", None, "int8"), Sample("int32")
    return _supported(build(example(name, sample)) for name in OPERATORS for sample in samples)


@functools.cache
def families() -> list[bytes]:
    graphs = [make() for make in family_examples.examples().values()]
    for family in flex_cases.families():
        graphs += [family_examples.flex_model(family, name)[0] for name in flex_cases.cases_of(family)]
    return _supported(map(build, graphs))


@functools.cache
def custom_codes() -> list[str]:
    return [name for name in family_examples.examples() if name not in OPERATORS]


@functools.cache
def strings_and_tables() -> list[bytes]:
    def has_them(content: bytes) -> bool:
        layers = formats.read(content).layers
        return any("table" in x.name.lower() or any(y.is_text for y in (*x.inputs, *x.outputs)) for x in layers)

    moving = _supported(build(example(name, Sample("string"))) for name in _STRING_OPERATORS.split())
    return [*filter(has_them, families()), *moving]


@functools.cache
def networks() -> list[bytes]:
    """Of several layers, so that the passes have work."""
    frame = placeholder(1, 3)
    total = op("ADD", read("total", 1, 3), frame, shape=(1, 3))
    cache = op("DYNAMIC_UPDATE_SLICE", placeholder(4, 3), frame, [1, 0], shape=(4, 3))
    queries, keys, values = (placeholder(1, 2, None, 4) for _ in range(3))
    weights = op("SOFTMAX", op("MUL", op("BATCH_MATMUL", queries, keys, adj_y=True), 0.5), beta=1.0)
    graphs: list[Any] = [keras_layer(placeholder(2, 3, 3), lstm_cell(lstm_weights(3, 4)), x) for x in get_args(Form)]
    graphs += [
        keras_layer(placeholder(None, None, 3), gru_cell(3, 4), backwards=True),
        _image_network(placeholder(1, 6, 6, 4)),
        _image_network(placeholder(1, 6, 6, 4, dtype="int8", quantization=_STEP), weight_type="int8"),
        op("BATCH_MATMUL", weights, values),
        Graph(total, effects=[call_once(total=[[1.0, 2.0, 3.0]]), assign("total", total)]),
        [op("SUM", cache, [0]), cache],
    ]
    signatures = build(*(Graph(op(name, placeholder(None, 3)), signature=name) for name in ("ABS", "NEG")))
    return [*(path.read_bytes() for path in sorted(MODELS.glob("*.tflite"))), *map(build, graphs), signatures]


def _image_network(x: Tensor, **options: Any) -> Tensor:
    y = x
    for name, size in ("CONV_2D", (3, 3)), ("DEPTHWISE_CONV_2D", (3, 3)), ("CONV_2D", (1, 1)):
        y = convolution(name, y, 4, size, **options)
        y.shape = x.shape
    return pool("MAX_POOL_2D", op("ADD", y, x, shape=x.shape, quantization=x.quantization), (2, 2), (2, 2))


@functools.cache
def encoded_weights() -> list[bytes]:
    return _supported(map(build, (*_few_bits(), *_in_blocks(), *_halves(), *_sparse(), *_by_channel())))


def _few_bits() -> Iterator[Tensor]:
    for dtype in "int2", "int4", "uint4":
        for x in placeholder(3, 32), placeholder(3, 32, dtype="int8", quantization=_STEP):
            yield quantized_dense(x, 5, weight_type=dtype, per_channel=True)
        table = quantized_weights(random_weights(4, 6), dtype, 0)
        yield op("EMBEDDING_LOOKUP", placeholder(3, dtype="int32"), table, dtype="float32")
        yield op("CONCATENATION", op("CAST", placeholder(3), dtype=dtype), constant([1, 0, 1], dtype))
    yield convolution(
        "CONV_2D", placeholder(1, 3, 3, 2, dtype="int8", quantization=_STEP), 3, (2, 2), weight_type="int4"
    )
    spec = flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 0.5})
    weights = constant(np.ones((2, 32)), "int2", quantization=Quantization([0.5, 2], [0, 0]))
    yield op("FULLY_CONNECTED", placeholder(3, 32), weights, None, quant_spec=list(spec))


def _in_blocks() -> Iterator[Tensor]:
    scales = constant(np.full((2, 2), 0.5), "float16")
    for size in 4, 32:
        for blocks in Blocks(scales, size), Blocks(scales, 0, constant([[1, 0]]), (1, size)):
            weights = blockwise_weights(np.ones((2, 2 * size), np.float32), "int4", blocks)
            yield op("FULLY_CONNECTED", placeholder(3, 2 * size), weights, [1.0, 2.0])
            yield op("EMBEDDING_LOOKUP", placeholder(3, dtype="int32"), weights, dtype="float32")
            yield op("DEQUANTIZE", weights, dtype="float32")


def _halves() -> Iterator[Tensor]:
    yield dense(placeholder(3, 8), 5, store=float16_constant)
    yield convolution("CONV_2D", placeholder(1, 3, 3, 2), 3, (2, 2), store=float16_constant)
    yield sequence_lstm(placeholder(1, 2, 3), lstm_weights(3, 4), store=float16_constant)
    for dtype in "float16", "bfloat16":
        yield op("CONCATENATION", op("CAST", placeholder(3), dtype=dtype), constant([1, 0, 1], dtype))


def _by_channel() -> Iterator[Tensor]:
    """Inputs and outputs with a scale for each index of an axis."""
    for axis in 0, 1:
        scales = Quantization([0.5, 0.25], [0, 0], axis)
        yield op("DEQUANTIZE", placeholder(2, 2, 3, dtype="int8", quantization=scales), dtype="float32")
        yield op("QUANTIZE", placeholder(2, 2, 3), shape=(2, 2, 3), dtype="int8", quantization=scales)


def _sparse() -> Iterator[Tensor]:
    values = np.eye(4, 8, dtype=np.float32)
    for weights in (
        sparse_constant(values, "ds"),
        sparse_constant(values, "ss", order=(1, 0), index_type="Uint8Vector"),
        sparse_constant(values, "dsd", blocks={1: 4}, index_type="Uint16Vector"),
        sparse_constant(values, "dsdd", blocks={0: 2, 1: 2}),
    ):
        yield op("FULLY_CONNECTED", placeholder(3, 8), weights, None)
        yield op("ADD", placeholder(4, 8), op("DENSIFY", weights, shape=(4, 8)))


@functools.cache
def nnapi_models() -> list[bytes]:
    weights = lstm_weights(3, 4)
    lstm = list(map(weights.get, LSTM_SLOTS[1:18]))
    rnn = [random_weights(4, 3), random_weights(4, 4), random_weights(4), (2, 4)]
    image = 1, 4, 4, 2
    filters = [random_weights(3, 2, 2, 2), random_weights(3)]
    operations: list[tuple[str, list[Any], int]] = [
        ("LSTM", [(2, 3), *lstm, (2, 4), (2, 4), 4, 0.0, 0.0], 4),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", [(2, 0, 3), *lstm, (2, 4), (2, 4), 4, 0.0, 0.0, False, *[None] * 4], 1),
        ("RNN", [(2, 3), *rnn, 1], 2),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", [(2, 3, 3), *rnn, 1, 0], 1),
        ("SVDF", [(2, 3), random_weights(4, 3), random_weights(4, 2), random_weights(4), (2, 8), 1, 0], 2),
        ("CONV_2D", [image, *filters, 1, 0, 1, 0, 1, 1, 0, False], 1),
        ("DEPTHWISE_CONV_2D", [image, random_weights(1, 2, 2, 4), random_weights(4), 1, 1, 1, 2, 0], 1),
        ("GROUPED_CONV_2D", [image, random_weights(4, 2, 2, 1), random_weights(4), 1, 1, 1, 2, 0, False], 1),
        ("TRANSPOSE_CONV_2D", [(1, 2, 2, 2), *filters, 1, 0, 1, 0, 2, 2, 0, True], 1),
        ("MAX_POOL_2D", [image, 1, 2, 2, 2, 2, 0], 1),
        ("RESIZE_BILINEAR", [(1, 3, 3, 2), 1.5, 2.0, False, False, True], 1),
        ("SPACE_TO_BATCH_ND", [image, [2, 2], [[0, 0], [1, 1]]], 1),
        ("INSTANCE_NORMALIZATION", [image, 1.0, 0.5, 0.001, False], 1),
        ("LOCAL_RESPONSE_NORMALIZATION", [image, 1, 1.0, 0.5, 0.5], 1),
        ("FULLY_CONNECTED", [(0, 3), random_weights(4, 3), random_weights(4), 1], 1),
        ("SOFTMAX", [(2, 3), 1.0, 0], 1),
        ("CHANNEL_SHUFFLE", [(2, 6), 3, -1], 1),
        ("STRIDED_SLICE", [(3, 4), [0, 1], [3, 4], [1, 2], 0, 0, 0], 1),
        ("PAD_V2", [(2, 3), [[1, 0], [0, 2]], 0.5], 1),
        ("MEAN", [(2, 3), [1], 1], 1),
        ("TOPK_V2", [(2, 5), 2], 2),
        ("IF", [FLAG, *(nnapi_operation(name, [(3,)], [(3,)]) for name in ("ABS", "NEG")), (3,)], 1),
    ]
    models = [power_loop((2,), 3)]
    for name, operands, count in operations:
        outputs = [(), Typed("TENSOR_INT32")] if name == "TOPK_V2" else [()] * count
        models.append(nnapi_operation(name, operands, outputs))
    rows = Typed("TENSOR_QUANT8_ASYMM", (2, 3), 0.5, 128)
    matrix = Typed("TENSOR_QUANT8_ASYMM", (3, 3), 0.25, 3, np.arange(9).reshape(3, 3))
    bias = Typed("TENSOR_INT32", (3,), 0.125, 0, [1, 2, 3])
    models.append(nnapi_operation("ADD", [rows, rows, 0], [rows]))
    models.append(nnapi_operation("FULLY_CONNECTED", [rows, matrix, bias, 0], [rows]))
    return [model.to_bytes() for model in models]


def seeds() -> list[bytes]:
    groups = operators, families, strings_and_tables, networks, encoded_weights, nnapi_models
    described = [model.to_bytes() for model in described_models()]
    return list(dict.fromkeys([*(content for group in groups for content in group()), *described]))
