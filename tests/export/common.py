"""Models that between them reach all that a library does in its own way. Each is many layers, to spare exports."""

import numpy as np

from tests.harness import given, quantization, quantized
from tools.builder import Graph, constant, op
from tools.builder.images import convolution, pool
from tools.builder.keras import gru_cell, keras_layer
from tools.builder.layers import dense, float16_constant, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import assign, call_once, conditional, for_loop, read
from tools.builder.quantized import integer_lstm_operands, quantized_dense


def shaped(x, *shape):
    x.shape = shape
    return x


def last_step(sequence):
    return op(
        "STRIDED_SLICE",
        sequence,
        [0, -1],
        [0, 0],
        [1, 1],
        begin_mask=1,
        end_mask=1,
        shrink_axis_mask=2,
        quantization=sequence.quantization,
    )


def integer_lstm(x, units):
    operands, options = integer_lstm_operands(x, x.shape[0], lstm_weights(x.shape[2], units))
    return sequence_lstm(x, operands, **options)


def inverted_residual(x, **options):
    spread = shaped(convolution("DEPTHWISE_CONV_2D", x, x.shape[3], (3, 3), **options), *x.shape)
    mixed = shaped(convolution("CONV_2D", spread, x.shape[3], (1, 1), **options), *x.shape)
    return op("ADD", mixed, x, shape=x.shape, quantization=x.quantization)


def floats():
    stem = shaped(
        convolution("CONV_2D", given(2, 15, 12, 3), 10, (3, 2), strides=(2, 1), dilation=(1, 2)), 2, 8, 12, 10
    )
    return [
        pool("MAX_POOL_2D", inverted_residual(stem), (3, 3), (2, 2)),
        last_step(sequence_lstm(given(1, 5, 7), lstm_weights(7, 6))),
        op("SOFTMAX", dense(dense(given(3, 21), 13, store=float16_constant), 3), beta=1.0),
        op("BATCH_MATMUL", given(2, 3, 5), given(2, 5, 9)),
        op("POW", given(5, low=0.5), given(5)),  # It calls libm, with floats in registers.
    ]


def integers():
    words = quantized(2, 19, dtype="int16")
    probabilities = op("SOFTMAX", quantized_dense(words, 7), beta=1.0, quantization=quantization("int16", 2**-15))
    stored = {"weight_type": "int8", "per_channel": True}
    stem = shaped(convolution("DEPTHWISE_CONV_2D", quantized(1, 9, 8, 1), 16, (4, 3), **stored), 1, 9, 8, 16)
    return [
        inverted_residual(stem, **stored),
        integer_lstm(quantized(2, 4, 9), 10),
        quantized_dense(quantized(3, 37, dtype="uint8"), 6, weight_type="uint8"),
        probabilities,
        op("TANH", words, quantization=quantization("int16", 2**-15)),
    ]


def control():
    total = op("ADD", read("total", 3), given(3), shape=(3,))
    outputs = [
        total,
        *keras_layer(given(2, 5, 4), gru_cell(4, 6), "flex"),
        for_loop(given(dtype="int32", low=2, high=5), lambda i, x: [dense(x, 4)], given(2, 4))[0],
        *conditional(
            given(dtype="bool", low=0), lambda x: op("TANH", x, shape=(2, 4)), lambda x: dense(x, 4), given(2, 4)
        ),
        op("GATHER", random_weights(5, 3), given(2, dtype="int32", low=0, high=5)),
    ]
    return Graph(outputs, effects=[call_once(total=np.float32([1, 2, 3])), assign("total", total)])


def ends():
    """Outputs that no step writes for themselves, and every kind of type."""
    x = given(2, 3)
    doubled = op("ADD", x, x)
    return [
        x,
        doubled,
        op("RESHAPE", doubled, [6]),
        op("SLICE", doubled, [1, 0], [1, 3]),
        op("BITCAST", doubled, dtype="uint8"),
        op("ADD", constant([1.0, 2.0]), 3.0),
        op("ADD", given(0, 3), 1.0),
        op("LESS", x, 0.0, dtype="bool"),
        op("CAST", x, dtype="float16"),
        op("CAST", x, dtype="complex64"),
        op("ADD", given(dtype="int64"), np.int64(-(2**63) + 2)),
    ]


MODELS = {"floats": floats, "integers": integers, "control": control, "ends": ends}
