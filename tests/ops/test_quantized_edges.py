"""Quantised layers at the edges of their domains, and with unusual scales."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import nnrun
from tests.harness import BACKENDS, assert_agrees, assert_run_error, assert_same_results, cases, given, quantized, run
from tools.builder import Quantization, build, constant, op
from tools.builder.images import convolution
from tools.builder.layers import random_weights
from tools.builder.quantized import quantized_dense, quantized_weights

STORED = np.arange(-30, 30, dtype=np.int8).reshape(6, 10)
ROW_SCALES = np.float32([1, 2, 3, 4, 5, 6]) / 64
OFFSET_TABLES = {
    "per_tensor": (Quantization(1 / 64, 20), (STORED - np.float32(20)) / 64),
    "per_row": (
        Quantization(ROW_SCALES.tolist(), range(6)),
        (STORED - np.arange(6, dtype=np.float32)[:, None]) * ROW_SCALES[:, None],
    ),
}


def test_the_logarithm_of_a_negative_value_is_the_lowest():
    model = op("LOG", quantized(40, scale=0.05), quantization=Quantization(0.05, 17))
    assert_agrees(model, calls=[[np.arange(-30, 10, dtype=np.int8)]])


@pytest.mark.parametrize("operator", ["SQRT", "RSQRT"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_the_root_of_a_negative_value_is_an_error(operator, dtype):
    x = quantized(3, dtype=dtype, zero_point=0)
    assert_run_error(op(operator, x, quantization=x.quantization), [np.array([4, -1, 0], dtype)], "root of a negative")


@pytest.mark.parametrize("operator", ["ADD", "SUB"])
@pytest.mark.parametrize("exponents", [(-11, -15), (-12, -11), (-11, -11)], ids=str)
@pytest.mark.parametrize("by_shifts", [True, False])
def test_int16_scales_that_are_powers_of_two(operator, exponents, by_shifts):
    left, right = (quantized(999, dtype="int16", scale=2.0**exponent) for exponent in exponents)
    assert_agrees(op(operator, left, right, quantization=Quantization(2.0**-11), pot_scale_int16=by_shifts))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@cases(softmax=("SOFTMAX", {"beta": 1.0}), log_softmax=("LOG_SOFTMAX", {}), l2=("L2_NORMALIZATION", {}))
def test_backends_round_alike_near_ties(case, dtype):
    """At a fine scale these are nearly linear, so many results lie close to half a step."""
    operator, options = case
    x = quantized(4000, 2, dtype=dtype, scale=256.0 ** -np.dtype(dtype).itemsize)
    content = build(op(operator, x, quantization=x.quantization, **options))
    values = np.random.default_rng(0).integers(-128, 128, x.shape).astype(dtype)
    results = [run(nnrun.Interpreter(model_content=content, backend=backend), [[values]]) for backend in BACKENDS]
    assert_same_results(*results, "native against reference")


@cases(**OFFSET_TABLES)
def test_a_hybrid_layer_subtracts_its_weights_zero_points(case):
    quantization, real = case
    model = op("FULLY_CONNECTED", given(3, 10), constant(STORED, quantization=quantization), None)
    assert_agrees(model, oracle=lambda x: [x @ real.T])


@cases(**OFFSET_TABLES)
def test_an_embedding_subtracts_its_zero_points(case):
    quantization, real = case
    indices = given(5, low=0, high=6, dtype="int32")
    model = op("EMBEDDING_LOOKUP", indices, constant(STORED, quantization=quantization), dtype="float32")
    assert_agrees(model, oracle=lambda rows: [real[rows]])


def hybrid_product():
    return op("BATCH_MATMUL", given(16, 64), quantized_weights(random_weights(64, 32), axis=1))


@cases(
    dense=lambda: quantized_dense(given(16, 64), 32, per_channel=True),
    product=hybrid_product,
    convolution=lambda: convolution("CONV_2D", given(1, 8, 8, 16), 32, (1, 1), weight_type="int8"),
)
def test_a_hybrid_layer_spends_all_its_steps_on_inputs_of_one_sign(case):
    """These files ask for symmetric steps, which would be twice as coarse. LiteRT's default kernels ignore that."""
    model = case()
    x, weights, *bias = model.producer.inputs
    real = op("DEQUANTIZE", weights, dtype="float32")
    in_floats = op(model.producer.operator, x, real, *bias, **model.producer.options)
    values = np.random.default_rng(0).integers(0, 256, x.shape).astype(np.float32)
    values[..., 0] = 255  # With steps of 1, quantising loses nothing.
    ((expected,),) = run(Interpreter(model_content=build(in_floats)), [[values]])
    for backend in BACKENDS:
        ((output,),) = run(nnrun.Interpreter(model_content=build(model), backend=backend), [[values]])
        np.testing.assert_allclose(output, expected, atol=1e-3)


@pytest.mark.parametrize("operator", ["ADD", "SUB"])
def test_int16_without_options_does_not_shift(monkeypatch, operator):
    monkeypatch.setattr("nnrun.formats.tflite.document.options.table_of", lambda _: "")
    left, right = (quantized(999, dtype="int16", scale=2.0**exponent) for exponent in (-12, -14))
    assert_agrees(op(operator, left, right, quantization=Quantization(2.0**-12)))
