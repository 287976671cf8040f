"""Integer and hybrid recurrent layers."""

import numpy as np
import pytest

import nnrun
from tests.harness import assert_agrees, assert_refused, cases, given, quantization, quantized, run_litert
from tests.ops.lstm_equations import LstmEquations
from tools.builder import Quantization, Tensor, build, multi_op, op, variable
from tools.builder.layers import lstm_weights, random_weights, sequence_lstm, step_lstm
from tools.builder.quantized import (
    byte_lstm,
    hybrid_lstm_weights,
    integer_lstm_operands,
    quantized_bias,
    quantized_weights,
)


def random_variant(rng, units):
    variant = {part: rng.random() < 0.5 for part in ("cifg", "peepholes", "layer_norm")}
    if rng.random() < 0.5:
        # LiteRT takes the output's width for the length of an integer peephole, so there the two must agree.
        variant |= {
            "projection": units if variant["peepholes"] else units // 2 + 2,
            "projection_bias": rng.random() < 0.5,
        }
    return variant


@pytest.mark.parametrize("seed", range(40))
def test_integer_lstms_are_bit_exact(seed):
    rng = np.random.default_rng(seed)
    batch, steps, depth, units = (int(rng.integers(1, most)) for most in (4, 12, 30, 40))
    shape = [(batch, depth), (batch, steps, depth), (steps, batch, depth)][seed % 3]
    x = quantized(*shape, scale=rng.choice([0.01, 0.05, 2]), zero_point=int(rng.integers(-128, 128)))
    weights = lstm_weights(depth, units, seed=seed, **random_variant(rng, units))
    operands, options = integer_lstm_operands(
        x, batch, weights, cell_bits=int(rng.integers(0, 7)), zero_point=int(rng.integers(-40, 40))
    )
    options |= {"cell_clip": rng.choice([0, 0.6, 10]), "proj_clip": rng.choice([0, 0.3])}
    assert_agrees(
        sequence_lstm(x, operands, time_major=seed % 3 == 2, **options)
        if seed % 3
        else step_lstm(x, operands, **options)
    )


def test_integer_peepholes_reach_every_unit_behind_a_projection():
    """LiteRT's reach only as many units as the projection has outputs. Projecting onto more makes it right."""
    weights = lstm_weights(5, 8, peepholes=True, projection=8)
    for slot in [slot for slot in weights if slot.startswith("recurrent")]:
        weights[slot][:, 3:] = 0
    weights["projection"][3:] = 0
    narrow = {slot: values[:, :3] if slot.startswith("recurrent") else values for slot, values in weights.items()}
    narrow["projection"] = weights["projection"][:3]

    def model(weights):
        operands, options = integer_lstm_operands(x := quantized(1, 9, 5), 1, weights)
        return sequence_lstm(x, operands, **options)

    calls = [[np.random.default_rng(0).integers(-128, 128, (1, 9, 5), np.int8)]]
    ((wide,),) = run_litert(model(weights), calls)
    assert not np.array_equal(run_litert(model(narrow), calls)[0][0], wide[..., :3])
    assert_agrees(model(narrow), calls=calls, oracle=lambda _: [wide[..., :3]])


@pytest.mark.parametrize("gain", [1, 30])
def test_the_basic_uint8_lstm_is_bit_exact(gain):
    byte = quantization("uint8", 1 / 128, 128)
    state = Quantization(2.0**-11)
    x = quantized(3, 7, dtype="uint8", scale=1 / 128, zero_point=128)
    weights = quantized_weights(gain * random_weights(44, 18), "uint8")
    operands = (
        x,
        variable(3, 11, dtype="uint8", quantization=byte),
        weights,
        quantized_bias(random_weights(44), x, weights),
    )
    outputs = [Tensor(None, *kind) for kind in [("uint8", byte), ("int16", state)] * 2]
    cell = variable(3, 11, dtype="int16", quantization=state)
    assert_agrees(
        multi_op("LSTM", *operands, cell, outputs=outputs, kernel_type="BASIC", fused_activation_function="TANH")
    )


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"cifg": True, "peepholes": True},
        {"projection": 5, "projection_bias": True, "layer_norm": True},
        {"diagonal": True},
    ],
    ids=str,
)
def test_hybrid_lstms(variant, asymmetric):
    weights = hybrid_lstm_weights(lstm_weights(6, 9, **variant))
    assert_agrees(sequence_lstm(given(2, 3, 6, low=-1, high=3), weights, asymmetric_quantize_inputs=asymmetric))


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_rnn_and_svdf(asymmetric):
    options = {"fused_activation_function": "TANH", "asymmetric_quantize_inputs": asymmetric}
    weights = [quantized_weights(random_weights(8, columns, seed=columns)) for columns in (6, 8, 3)]
    assert_agrees(op("RNN", given(2, 6), *weights[:2], random_weights(8), variable(2, 8), **options))
    assert_agrees(
        op("SVDF", given(2, 6), weights[0], weights[2], random_weights(4), variable(2, 24), rank=2, **options)
    )


def byte_lstm_weights(depth, units, outputs, **changes):
    variant = {"cifg": True, "layer_norm": True, "projection": outputs, "projection_bias": True}
    weights = lstm_weights(depth, units, **variant | changes)
    return {slot: values + 1 if slot.endswith("norm") else values for slot, values in weights.items()}


def byte_calls(batch, depth, count=12):
    return [[x] for x in np.random.default_rng(0).integers(-128, 128, (count, batch, depth), np.int8)]


@pytest.mark.parametrize("seed", range(12))
def test_the_8x8_to_8_lstm_equals_litert_without_recurrence_in_the_output_gate(seed):
    rng = np.random.default_rng(seed)
    batch, depth, units, outputs = (int(rng.integers(1, most)) for most in (4, 30, 40, 20))
    weights = byte_lstm_weights(depth, units, outputs, seed=seed)
    weights["recurrent_to_output"] *= 1e-6
    clips = {"cell_clip": rng.choice([0, 0.6, 10]), "proj_clip": rng.choice([0, 0.3])}
    model = byte_lstm(quantized(batch, depth), weights, zero_point=int(rng.integers(-20, 20)), **clips)
    assert_agrees(model, calls=byte_calls(batch, depth), fallback=True)


def test_the_8x8_to_8_lstm_has_the_recurrence_that_litert_leaves_out():
    x = quantized(4, 12)
    weights = byte_lstm_weights(12, 24, 10)
    content = build(byte_lstm(x, weights))
    calls = byte_calls(4, 12)
    wrong = np.array(run_litert(content, calls))
    negated = weights | {"recurrent_to_output": -weights["recurrent_to_output"]}
    np.testing.assert_array_equal(run_litert(byte_lstm(x, negated), calls), wrong)
    targets = nnrun.validate(content, ["litert", "nnapi:31"]).targets
    assert {target.verdict for target in targets.values()} == {"unknown"}

    equations = LstmEquations(weights)

    def exact(stored):
        (real,) = equations((stored.astype(float) - x.quantization.zero_point) * x.quantization.scale)
        return [np.clip(np.round(real * 100), -128, 127).astype(np.int8)]

    expected = [exact(*inputs) for inputs in calls]
    assert np.abs(wrong.astype(int) - expected).max() > 10
    remaining = iter(expected)
    # Products in 8 bits cost a few steps against real arithmetic.
    assert_agrees(content, calls=calls, oracle=lambda _: next(remaining), fallback=True, steps=3)


@cases(
    input_gate=({"cifg": False}, "needs CIFG"),
    no_norm=({"layer_norm": False}, "needs CIFG"),
    no_bias=({"projection_bias": False}, "needs CIFG"),
    peepholes=({"peepholes": True}, "no peepholes"),
)
def test_forms_that_the_8x8_to_8_lstm_lacks_are_refused(case):
    changes, reason = case
    assert_refused(byte_lstm(quantized(1, 4), byte_lstm_weights(4, 4, 3, **changes)), reason)
