"""The products that have kernels or transforms of their own, in few enough variants to run under emulation."""

import numpy as np

from nnrun.backends.cpu.lowering import winograd
from tests.harness import assert_agrees, given, quantized
from tests.lowered import assert_matches_reference, calls_of, force_winograd, steps_of
from tools.builder import constant, op
from tools.builder.graph import Blocks
from tools.builder.images import convolution
from tools.builder.quantized import blockwise_weights, quantized_dense


def test_winograd_on_floats(monkeypatch):
    used = force_winograd(monkeypatch, winograd._BY_FOUR)
    model = convolution("CONV_2D", given(1, 11, 13, 19), 32, (3, 3))
    steps_of(model)
    assert used
    assert_agrees(model)


def test_winograd_on_bytes(monkeypatch):
    used = force_winograd(monkeypatch, winograd._BY_TWO)
    model = convolution("CONV_2D", quantized(1, 7, 9, 19), 32, (3, 3), weight_type="int8", per_channel=True)
    steps_of(model)
    assert used
    assert_matches_reference(model)


def test_a_convolution_to_few_channels():
    model = convolution("CONV_2D", given(1, 7, 6, 21), 2, (2, 3))
    assert calls_of(model, "along_depth")
    assert_agrees(model)


def test_weights_of_four_bits():
    model = quantized_dense(quantized(9, 64), 35, weight_type="int4", per_channel=True)
    assert calls_of(model, "nibbles")
    assert_matches_reference(model)


def test_weights_of_four_bits_in_blocks():
    rng = np.random.default_rng(0)
    steps = rng.integers(-8, 8, (35, 64))
    steps[:2] = [[-8], [7]]
    scales = constant(rng.uniform(0.005, 0.02, (35, 2)), "float16")
    model = op("FULLY_CONNECTED", given(9, 64), blockwise_weights(steps, "int4", Blocks(scales, 32)), None)
    assert calls_of(model, "nibbles")
    x = rng.uniform(-2, 2, (9, 64)).astype(np.float32)
    x[:2] = [[2], [-2]]  # With the first columns, these make the largest sums that a block can have.
    assert_matches_reference(model, [[x]])
