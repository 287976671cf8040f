"""Whatever types LiteRT takes an operator in, nnrun does too."""

import ml_dtypes
import numpy as np
import pytest

from nnrun.formats.tflite import OPERATORS
from nnrun.ops.base import Refused
from tests.harness import assert_agrees, assert_refused, cases, given, quantization, quantized, run_litert
from tools.builder import Quantization, constant, op
from tools.builder.images import convolution, pool
from tools.builder.layers import random_weights
from tools.builder.quantized import quantized_dense, quantized_weights
from tools.type_gaps import gaps


@pytest.mark.long
def test_nnrun_refuses_no_type_that_litert_runs():
    assert [(gap.operator, gap.label) for gap in gaps()] == []


def test_the_sweep_finds_a_gap(monkeypatch):
    monkeypatch.setitem(OPERATORS, "NEG", Refused("it is broken"))
    labels = {gap.label for gap in gaps(["NEG"])}
    assert {"float32", "bfloat16"} <= labels and "bool" not in labels


def cast(x, dtype="float32"):
    return op("CAST", x, dtype=dtype)


def eighths(values, dtype):
    """Sums of their products are exact in float32, so that there is one right way to round them."""
    return constant(np.round(np.asarray(values) * 64) / 8, dtype)


def dense(x):
    weights, bias = (eighths(random_weights(*shape), x.dtype) for shape in [(21, 38), (21,)])
    return op("FULLY_CONNECTED", x, weights, bias, fused_activation_function="RELU")


@cases(
    dense=((5, 38), dense),
    product=((2, 5, 38), lambda x: op("BATCH_MATMUL", x, x, adj_y=True)),
    convolution=((1, 5, 4, 3), lambda x: convolution("CONV_2D", x, 4, (3, 3), store=lambda w: eighths(w, x.dtype))),
    pool=((1, 4, 4, 2), lambda x: pool("AVERAGE_POOL_2D", x, (2, 2), (2, 2))),
)
def test_float16_layers_round_what_float32_gives(case):
    shape, layer = case
    x = (np.random.default_rng(0).integers(-900, 900, shape) / 64).astype(np.float16)
    (exact,) = run_litert(layer(given(*shape)), [[x.astype(np.float32)]])[0]
    assert_agrees(layer(given(*shape, dtype="float16")), calls=[[x]], oracle=lambda _: [exact.astype(np.float16)])


def test_a_cast_to_bfloat16_rounds_to_even():
    x = np.float32([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, 3.4e38, np.inf, np.nan, 0, 1e-3])
    assert_agrees(cast(cast(given(8), "bfloat16")), calls=[[x]])


@cases(
    constant=lambda x: op("MAXIMUM", x, constant(random_weights(4), "bfloat16")),
    rounded=lambda x: op("ATAN2", x, constant(random_weights(3, 4), "bfloat16")),
    moved=lambda x: op("PAD", op("TRANSPOSE", x, [1, 0]), [[1, 0], [0, 2]]),
    to_bits=lambda x: op("BITCAST", x, dtype="int16"),
    to_bytes=lambda x: op("BITCAST", x, dtype="uint8"),
    there_and_back=lambda x: op("BITCAST", op("BITCAST", x, dtype="uint8"), dtype="bfloat16"),
)
def test_bfloat16(case):
    assert_agrees(cast(case(cast(given(3, 4), "bfloat16"))))


def test_a_bfloat16_output_is_given_as_float32():
    assert_agrees(cast(given(9), "bfloat16"), oracle=lambda x: [x.astype(ml_dtypes.bfloat16).astype(np.float32)])


@pytest.mark.parametrize("dtype", ["int2", "int4", "uint4"])
def test_types_of_few_bits(dtype):
    steps = np.arange(-8, 7).reshape(3, 5)
    by_row = Quantization([0.5, 0.25, 2], [0, 1, 1])
    assert_agrees(
        [
            cast(constant(steps, dtype)),
            op("DEQUANTIZE", constant(steps, dtype, quantization=by_row), dtype="float32"),
            cast(cast(given(33, low=-20, high=20), dtype)),
        ]
    )


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_quantising_to_four_bits_saturates(dtype):
    stored = op("QUANTIZE", given(33), dtype=dtype, quantization=Quantization(0.1, 3))
    assert_agrees(op("DEQUANTIZE", stored, dtype="float32"))


def test_int2_weights():
    table = quantized_weights(random_weights(6, 12), "int2", 0)
    assert_agrees(op("EMBEDDING_LOOKUP", given(9, dtype="int32", low=0, high=6), table, dtype="float32"))
    assert_agrees(quantized_dense(quantized(3, 40), 21, weight_type="int2", per_channel=True), steps=1)


@cases(
    scaled_bits=op("BITWISE_XOR", quantized(9), quantized(9), quantization=quantization()),
    bool_bits=op("BITCAST", given(2, 4, dtype="bool", low=0), dtype="int32"),
    bits_as_bool=op("BITCAST", given(9, dtype="uint8", low=0), dtype="bool"),
    short_paddings=op("PAD", given(2, 3), constant([[1, 0], [2, 3]], "int16")),
    nearest=op("RESIZE_NEAREST_NEIGHBOR", given(1, 2, 3, 2, dtype="uint16", low=0, high=9999), [3, 5]),
    sign=op("SIGN", given(9, dtype="float64", low=-1e-200, high=1e-200)),
    angle=op("ATAN2", given(9, dtype="float64", low=-1e200, high=1e200), given(9, dtype="float64", high=1e200)),
)
def test_rare_types(case):
    assert_agrees(case)


def test_a_complex_number_has_the_bits_of_two_floats():
    z = op("BITCAST", given(3, 2), dtype="complex64")
    assert_agrees([op("IMAG", z, dtype="float32"), op("BITCAST", z, dtype="float32")])


def test_part_of_a_byte_is_not_bitcast():
    assert_refused(op("BITCAST", constant([1, 2], "int4"), dtype="int8"), "int4 elements are not whole bytes")
