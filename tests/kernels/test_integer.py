"""Integer kernels. `make test-arm` and test_instruction_sets.py run these on every dot-product path."""

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given, quantization, quantized
from tools.builder import constant, op
from tools.builder.layers import lstm_weights, sequence_lstm
from tools.builder.quantized import integer_lstm_operands, quantized_dense


@pytest.mark.parametrize(("seed", "batch"), [(0, 1), (1, 1), (2, 7), (3, 7)])
def test_the_lstm_is_bit_exact(seed, batch):
    rng = np.random.default_rng(seed)
    depth, units = 4 * rng.integers(1, 9) + 1, 4 * rng.integers(7, 9) + 3
    x = quantized(batch, 8, depth, scale=[0.02, 0.4][seed % 2])  # The larger scale saturates the gates.
    operands, options = integer_lstm_operands(x, batch, lstm_weights(depth, units, seed=seed), zero_point=5)
    assert_agrees(sequence_lstm(x, operands, cell_clip=10.0, **options))


@cases(
    int8=lambda: quantized_dense(quantized(9, 67), 35, per_channel=True),
    uint8=lambda: quantized_dense(quantized(9, 67, dtype="uint8"), 35, weight_type="uint8"),
    int16=lambda: quantized_dense(quantized(9, 67, dtype="int16"), 35),
    hybrid=lambda: quantized_dense(given(9, 67), 35, asymmetric_quantize_inputs=True),
    two_inputs=lambda: op("BATCH_MATMUL", quantized(9, 21), quantized(21, 35), quantization=quantization(scale=0.1)),
)
def test_products(case):
    assert_agrees(case(), steps=1)


@pytest.mark.parametrize("extreme", [-128, 127])
def test_extreme_products_do_not_saturate_on_the_way(extreme):
    weights = np.full((35, 1027), extreme, np.int8)
    model = op(
        "FULLY_CONNECTED",
        quantized(9, 1027),
        constant(weights, quantization=quantization(zero_point=0)),
        None,
        quantization=quantization(scale=50),
    )
    assert_agrees(model, calls=[[np.full((9, 1027), value, np.int8)] for value in (-128, 127)], steps=1)
