"""Every family of kernels on seeded random shapes. test_safety.py runs this again with bounds checked."""

import numpy as np
import pytest

from tests.harness import assert_agrees, given, quantized
from tools.builder import op
from tools.builder.images import convolution, pool
from tools.builder.layers import dense, lstm_weights, sequence_lstm
from tools.builder.quantized import quantized_dense

LAYERS = {
    "dense": lambda a, b, c: dense(given(a, b), c),
    "int8": lambda a, b, c: quantized_dense(quantized(a, b), c),
    "matmul": lambda a, b, c: op("SOFTMAX", op("BATCH_MATMUL", given(2, a, b), given(2, b, c)), beta=1.0),
    "lstm": lambda a, b, c: sequence_lstm(given(1, a, b), lstm_weights(b, c)),
    "convolution": lambda a, b, c: convolution("CONV_2D", given(1, a, b, 3), c, (3, 2), strides=(2, 1)),
    "depthwise": lambda a, b, c: convolution("DEPTHWISE_CONV_2D", given(1, a, b, c), c, (2, 3)),
    "pool": lambda a, b, c: pool("AVERAGE_POOL_2D", given(1, a, b, c), (3, 3), (1, 2)),
    "gather": lambda a, b, c: op("MEAN", op("GATHER", given(a, b), given(c, low=0, high=a, dtype="int32")), [0]),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_random_shapes(layer):
    for sizes in np.random.default_rng(len(layer)).integers(1, 40, (6, 3)).tolist():
        assert_agrees(LAYERS[layer](*sizes), steps=1)
