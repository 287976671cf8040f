"""Quantised forms of the other operators, against LiteRT's reference kernels."""

import functools

import numpy as np
import pytest

import nnrun
from tests.harness import assert_agrees, assert_refused, cases, given, quantization, quantized
from tools.builder import Quantization, build, constant, op, placeholder
from tools.builder.layers import lstm_weights, random_weights, step_lstm
from tools.builder.quantized import integer_lstm_operands, quantized_dense, quantized_weights

TYPES = pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
hybrid_dense = functools.partial(quantized_dense, asymmetric_quantize_inputs=True)


def requantized(operator, x, *more, factor=1.7, **options):
    wider = quantization(x.dtype, x.quantization.scale * factor, 0 if x.dtype == "int16" else 31)
    return op(operator, x, *more, quantization=wider, **options)


@pytest.mark.parametrize("rows", [1, 3, 13])
@cases(
    int8=lambda rows: quantized_dense(quantized(rows, 37), 21, fused_activation_function="RELU"),
    per_channel=lambda rows: quantized_dense(quantized(rows, 37), 21, per_channel=True),
    int4=lambda rows: quantized_dense(quantized(rows, 38), 21, weight_type="int4", per_channel=True),
    uint8=lambda rows: quantized_dense(quantized(rows, 37, dtype="uint8"), 21, weight_type="uint8"),
    int16=lambda rows: quantized_dense(quantized(rows, 37, dtype="int16"), 21, per_channel=True),
    int16_beyond_32_bits=lambda rows: quantized_dense(quantized(rows, 3001, dtype="int16"), 21),
    hybrid=lambda rows: hybrid_dense(given(rows, 37, low=-1), 21, fused_activation_function="RELU6"),
    hybrid_per_channel=lambda rows: hybrid_dense(given(rows, 37, low=-1), 21, per_channel=True),
    hybrid_int4=lambda rows: hybrid_dense(given(rows, 38), 21, weight_type="int4", per_channel=True),
)
def test_fully_connected(case, rows):
    assert_agrees(case(rows), steps=1)


def test_hybrid_rows_of_zeros_or_of_one_sign():
    rows = np.float32([[0, 0, 0, 0], [1, 2, 3, 4.4], [-1, -2, -3, -4.4]])
    assert_agrees(hybrid_dense(given(3, 4), 5), calls=[[rows]])


@pytest.mark.parametrize("adjoint", [False, True])
@cases(
    int8=lambda **adjoints: requantized("BATCH_MATMUL", quantized(2, 1, 9, 9), quantized(3, 9, 9), **adjoints),
    raw=lambda **adjoints: op("BATCH_MATMUL", quantized(2, 9, 9), quantized(9, 9), dtype="int32", **adjoints),
    int16=lambda **adjoints: requantized(
        "BATCH_MATMUL", *(quantized(2, 9, 9, dtype="int16") for _ in "xy"), **adjoints
    ),
    hybrid=lambda **adjoints: op(
        "BATCH_MATMUL",
        given(2, 9, 9),
        quantized_weights(random_weights(2, 9, 9)),
        asymmetric_quantize_inputs=True,
        **adjoints,
    ),
)
def test_batch_matmul(case, adjoint):
    assert_agrees(case(adj_x=adjoint, adj_y=adjoint), steps=1)


@TYPES
@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL"])
def test_arithmetic_is_bit_exact(operator, dtype):
    x = quantized(7, 37, dtype=dtype)
    y = quantized(37, dtype=dtype, scale=x.quantization.scale * 0.61)
    assert_agrees([requantized(operator, x, y), requantized(operator, y, x, fused_activation_function="RELU")])


@cases(
    squared_difference=lambda: requantized("SQUARED_DIFFERENCE", quantized(7, 37), quantized(7, 1, scale=0.01)),
    mean=lambda: requantized("MEAN", quantized(3, 5, 7, 19), [1, 2], factor=0.2),
    mean_of_rows=lambda: requantized("MEAN", quantized(9, 37, dtype="int16"), [1], factor=0.4),
    sum=lambda: requantized("SUM", quantized(9, 37), [1], factor=9),
    reduce_max=lambda: op("REDUCE_MAX", quantized(9, 37), [0], quantization=quantization()),
    maximum=lambda: op("MAXIMUM", quantized(9, 37), quantized(37), quantization=quantization()),
    less=lambda: op("LESS", quantized(9, 37), quantized(37), dtype="bool"),
    to_uint8=lambda: op("QUANTIZE", quantized(99), dtype="uint8", quantization=quantization("uint8", 0.02)),
    to_int16=lambda: op("QUANTIZE", quantized(99), dtype="int16", quantization=quantization("int16")),
    transpose=lambda: op("TRANSPOSE", quantized(3, 5), [1, 0], quantization=quantization()),
    per_channel=lambda: op(
        "ADD", given(4, 3), op("DEQUANTIZE", quantized_weights(random_weights(4, 3), axis=1), dtype="float32")
    ),
    embedding=lambda: op(
        "EMBEDDING_LOOKUP",
        given(5, low=0, high=9, dtype="int32"),
        quantized_weights(random_weights(9, 4), axis=0),
        dtype="float32",
    ),
)
def test_bit_exact(case):
    assert_agrees(case())


@TYPES
def test_quantize_rounds_ties_away_and_saturates(dtype):
    stored = op("QUANTIZE", given(12), dtype=dtype, quantization=quantization(dtype, 0.5))
    x = np.float32([0.25, -0.25, 0.75, -0.75, 1.25, 0.24999999, 0, -3.3, 1e5, -1e5, 60, -70])
    assert_agrees([stored, op("DEQUANTIZE", stored, dtype="float32")], calls=[[x]])


@cases(
    logistic=lambda: op("LOGISTIC", quantized(999, scale=0.05), quantization=Quantization(1 / 256, -128)),
    tanh=lambda: op("TANH", quantized(999, dtype="uint8"), quantization=Quantization(1 / 128, 128)),
    gelu=lambda: requantized("GELU", quantized(999), factor=0.7),
    relu=lambda: requantized("RELU", quantized(999), factor=0.7),
    rsqrt=lambda: requantized("RSQRT", quantized(999, zero_point=-128)),
    exp=lambda: requantized("EXP", quantized(999), factor=4),
    softmax=lambda: op("SOFTMAX", quantized(9, 11, scale=0.05), beta=1.0, quantization=Quantization(1 / 256, -128)),
    concatenation=lambda: requantized(
        "CONCATENATION", quantized(9, dtype="uint8"), quantized(9, dtype="uint8", scale=0.04)
    ),
)
def test_within_one_step(case):
    assert_agrees(case(), steps=1)


@pytest.mark.parametrize("scale", [1e-4, 0.9, 10.0])
def test_int16_logistic_follows_the_mathematics_at_any_scale(scale):
    """At large scales LiteRT's overflows, and gives 1 for very negative inputs."""
    model = op("LOGISTIC", quantized(999, dtype="int16", scale=scale), quantization=Quantization(2**-15))
    assert_agrees(
        model,
        oracle=lambda x: [(2**14 * (1 + np.tanh(x * scale / 2))).round().clip(0, 32767).astype(np.int16)],
        steps=1,
    )


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_newer_types_are_refused_by_name(dtype):
    weights = constant(np.ones((4, 4)), dtype, quantization=Quantization(1))
    assert dtype in nnrun.validate(build(op("FULLY_CONNECTED", placeholder(1, 4), weights, None))).layers[0].reason


def test_an_lstm_with_scales_beyond_fixed_point_is_refused():
    x = quantized(1, 4, scale=1e30)
    operands, options = integer_lstm_operands(x, 1, lstm_weights(4, 4))
    assert_refused(step_lstm(x, operands, **options), "fixed point cannot hold")


@cases(
    quantize=(lambda a, b, **out: op("QUANTIZE", a, **out), lambda a, b: a),
    add=(lambda a, b, **out: op("ADD", a, b, **out), np.add),
    multiply=(lambda a, b, **out: op("MUL", a, b, **out), np.multiply),
    squared_difference=(lambda a, b, **out: op("SQUARED_DIFFERENCE", a, b, **out), lambda a, b: (a - b) ** 2),
    mean=(lambda a, b, **out: op("MEAN", a, [1], **out), lambda a, b: a.mean(1)),
)
def test_a_vanishing_output_scale_saturates(case):
    """LiteRT's shifts overflow there, so the oracle is the mathematics."""
    layer, exact = case
    a, b = (quantized(9, 2, scale=1 / 64, zero_point=0) for _ in range(2))
    model = [layer(a, b, quantization=Quantization(3e-35, 5)), op("RESHAPE", b, [9, 2])]
    values = [np.random.default_rng(seed).integers(-2, 3, (9, 2), np.int8) for seed in (0, 1)]
    expected = np.int8([-128, 5, 127])[np.sign(exact(*values)).astype(int) + 1]
    assert_agrees(model, calls=[values], oracle=lambda _, b: [expected, b])
    assert nnrun.validate(build(model), "litert").layers[0].targets["litert"].verdict == "unknown"


def test_a_product_that_was_always_zero_adds_nothing():
    dead = op("MUL", quantized(9, dtype="uint8"), quantized(9, dtype="uint8"), quantization=Quantization(3e-35))
    assert_agrees(op("ADD", dead, quantized(9, dtype="uint8"), quantization=Quantization(0.02, 100)))


@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
def test_a_zero_point_outside_its_type_is_refused(dtype):
    x = placeholder(2, dtype=dtype, quantization=Quantization(1, -3))
    with pytest.raises(nnrun.UnsupportedError, match="unusable zero points"):
        nnrun.load(build(op("PAD", x, [[1, 1]], quantization=x.quantization)))
