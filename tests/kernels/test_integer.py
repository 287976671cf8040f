"""Integer kernels. `make test-arm` and test_instruction_sets.py run these on every dot-product path."""

import os

import numpy as np
import pytest

from nnrun.backends.cpu.kernels.dots import Instruction
from nnrun.backends.cpu.lowering import dots
from nnrun.backends.cpu.target import Target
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


@pytest.mark.skipif(os.environ.get("QEMU_CPU") != "neoverse-v1", reason="It is about that emulated core.")
def test_the_neoverse_runs_these_tests_on_i8mm():
    assert dots.for_bytes(Target.host(), one_row=False, symmetric_weights=False).instruction is Instruction.SMMLA


@cases(arg_max=("ARG_MAX", np.argmax), arg_min=("ARG_MIN", np.argmin))
def test_the_first_extreme_of_long_rows(case):
    name, find = case
    assert_agrees(op(name, quantized(9, 531), 1, dtype="int32"), oracle=lambda x: [find(x, 1).astype(np.int32)])


@pytest.mark.parametrize("length", [15, 33, 700])
def test_a_table_of_bytes_has_every_entry(length):
    model = op("TANH", quantized(length), quantization=quantization(scale=1 / 128, zero_point=0))
    every = np.resize(np.arange(256).astype(np.int8), (18, length))
    assert_agrees(model, calls=[[row] for row in every], steps=1)
