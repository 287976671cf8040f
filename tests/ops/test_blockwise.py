"""Tensors with a scale for each block."""

import numpy as np
import pytest

import nnrun
from nnrun.ops.products import quantize_rows
from nnrun.support.overview import inspect
from tests.harness import assert_agrees, assert_refused, assert_run_error, cases, given, quantized, random_calls
from tools import runtimes
from tools.builder import Quantization, Tensor, build, constant, op
from tools.builder.graph import Blocks
from tools.builder.layers import random_weights
from tools.builder.quantized import blockwise_weights

SHAPE = 6, 96
RANGES = {"int2": (-2, 2), "int4": (-8, 8), "uint4": (0, 16), "int8": (-20, 20)}


def weights(dtype="int4", block=None, offset=False, grid=None):
    """The tensor, and the numbers that it stands for."""
    rng = np.random.default_rng(0)
    steps = rng.integers(*RANGES[dtype], SHAPE)
    grid = grid or tuple(np.array(SHAPE) // (block or (1, 32)))
    scales = rng.uniform(0.01, 0.1, grid).astype(np.float16)
    zero_points = rng.integers(0, 1 + 3 * offset, grid, np.int32)
    spread = np.ones(np.array(SHAPE) // grid)
    real = (steps - np.kron(zero_points, spread)) * np.kron(scales, spread)
    blocks = Blocks(constant(scales), 0 if block else 32, constant(zero_points) if offset else None, block)
    return blockwise_weights(steps, dtype, blocks), real.astype(np.float32)


def rows(count=5):
    return given(count, dtype="int32", low=0, high=SHAPE[0])


FORMS = cases(
    int4={},
    int2={"dtype": "int2", "block": (1, 16)},
    tiles={"dtype": "uint4", "block": (2, 48), "offset": True},
    shared_by_rows={"dtype": "int8", "block": (1, 8), "grid": (1, 12)},
)


def assert_near_litert(model, allowed):
    content = build(model)
    calls = random_calls(model)
    found = runtimes.with_interpreter(nnrun.Interpreter(model_content=content), calls)
    np.testing.assert_allclose(found, runtimes.run("litert", content, calls), atol=allowed)


@FORMS
def test_only_the_usual_form_rounds_its_input_as_litert_does(case):
    stored, real = weights(**case)
    bias = random_weights(SHAPE[0])
    model = op("FULLY_CONNECTED", given(2, 3, 96), stored, bias, keep_num_dims=True, fused_activation_function="RELU")

    def seen(x):
        return x if case else np.multiply(*quantize_rows(x, asymmetric=True), dtype=np.float32)

    assert_agrees(model, oracle=lambda x: [np.maximum(seen(x) @ real.T + bias, 0)])
    # LiteRT moves each input by up to half of a step of 4 / 255. This is four deviations of the sum of that.
    assert_near_litert(model, 4 * (4 / 255 / 12**0.5) * np.linalg.norm(real, axis=1).max())


def test_a_product_of_integers():
    bias = constant(np.arange(6) * 50 - 100, "int32", quantization=Quantization(0.01))
    stored, _ = weights(block=(1, 32))
    assert_near_litert(op("FULLY_CONNECTED", quantized(4, 96), stored, bias, quantization=Quantization(0.1, 3)), 1)


@FORMS
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_looking_up(case, dtype):
    stored, real = weights(**case)
    model = op("EMBEDDING_LOOKUP", rows(), stored, dtype=dtype)
    assert_agrees(model, oracle=lambda indices: [real[indices].astype(dtype)])
    assert_near_litert(model, 0)


def test_a_table_is_not_turned_into_floats():
    model = nnrun.load(build(op("EMBEDDING_LOOKUP", rows(2), weights()[0], dtype="float32")))
    operations = model.engine.analysis.checked(model.engine.analysis.stored_shapes).graph.operations
    assert max(x.size for node in operations for x in node.inputs if x.dtype.kind == "f") == 2 * 96


def test_a_row_that_does_not_exist():
    model = op("EMBEDDING_LOOKUP", rows(1), weights(block=(2, 48))[0], dtype="float32")
    assert_run_error(model, [np.int32([6])], "index")


def test_dequantising():
    assert_agrees(op("DEQUANTIZE", weights("int4", (2, 48), offset=True)[0], dtype="float32"))


def test_reports_name_the_encoding():
    content = build(op("FULLY_CONNECTED", given(1, 96), weights()[0], None))
    report = nnrun.validate(content, ["tflm"])
    (layer,) = report.layers
    assert (layer.inputs[1], layer.precision, layer.scales) == ("int4[6,96]", "hybrid", "blockwise")
    assert layer.targets["tflm"].verdict == "no"
    overview = inspect(content)
    assert overview["parameters"] == 6 * 96
    assert "Constants stored as int4 in blocks of [1,32]: 1." in overview["notes"]


def faulty(scales, size=32, dtype="int4"):
    return op("FULLY_CONNECTED", given(1, 96), blockwise_weights(np.ones(SHAPE), dtype, Blocks(scales, size)), None)


@cases(
    no_size=(faulty(constant(np.ones((6, 3))), 0), "does not divide into blocks"),
    uneven=(faulty(constant(np.ones((6, 3))), 36), r"does not divide into blocks of \[1,36\]"),
    too_few=(faulty(constant(np.ones(17))), r"17 blockwise scales for \[6,3\] blocks"),
    computed=(faulty(Tensor((6, 3))), "no usable constant for its blockwise scales"),
    floats=(faulty(constant(np.ones((6, 3))), dtype="float32"), "has blockwise scales, but is float32"),
    elsewhere=(op("CAST", weights()[0], dtype="float32"), "does not take there"),
)
def test_refusals(case):
    assert_refused(*case)
