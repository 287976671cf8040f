"""The quicker forms of element-wise arithmetic on integers, which must all give the same bits."""

import numpy as np
import pytest

import nnrun
from nnrun.expr import Load, evaluate
from nnrun.expr.fixed_point import Rescale, multiply_and_shift, multiply_in_halves
from tests.harness import assert_agrees, cases, given, quantization, quantized
from tests.lowered import assert_matches_reference, native_graph
from tests.passes.common import outline
from tools.builder import Quantization, build, constant, op


@pytest.mark.parametrize("shift", range(-17, 14))
def test_a_product_in_halves_is_exact(shift):
    rng = np.random.default_rng(shift + 17)
    x = Load(np.arange(1 - 2**16, 2**16, dtype=np.int32))
    for multiplier in 2**30, 2**30 + 2**15, 2**31 - 2**15 - 1, 2**31 - 1, *rng.integers(2**30, 2**31, 3).tolist():
        factor = Rescale(multiplier, shift)
        quick = multiply_in_halves(x, *factor.in_halves(2**16 - 1))
        assert np.array_equal(evaluate(quick), evaluate(multiply_and_shift(x, *factor.parameters))), multiplier


@pytest.mark.parametrize(("shift", "largest"), [(-18, 1), (14, 1), (0, 2**16)])
def test_halves_are_refused_where_they_would_overflow(shift, largest):
    assert Rescale(2**31 - 1, shift).in_halves(largest) is None


def every(dtype):
    return np.arange(256).astype(dtype)


@pytest.mark.parametrize(("operator", "dtype"), [("ADD", "int8"), ("SUB", "uint8")])
def test_sums_of_every_pair_of_bytes(operator, dtype):
    rng = np.random.default_rng(0)
    pairs = [np.ascontiguousarray(x) for x in np.broadcast_arrays(every(dtype)[:, None], every(dtype))]
    replaced = 0
    for scales in (0.5, 0.25, 1), (0.1, 0.1, 0.2), *10 ** rng.uniform(-2.5, -1, (10, 3)):
        zeros = rng.choice(every(dtype), 3).tolist()
        a, b = (quantized(256, 256, dtype=dtype, scale=scales[n], zero_point=zeros[n]) for n in range(2))
        out = quantization(dtype, scales[2], zeros[2])
        model = op(operator, a, b, quantization=out, fused_activation_function=str(rng.choice(["NONE", "RELU"])))
        replaced += outline(native_graph(model)) == ["AffineSum"]
        assert_agrees(model, calls=[pairs])
    assert replaced >= 9


def steps(*shape):
    values = np.random.default_rng(shape).integers(-128, 128, shape)
    return constant(values, "int8", quantization=Quantization(0.01, 3))


def integer(operator, *operands):
    return op(operator, *operands, quantization=quantization(scale=0.021, zero_point=5))


ROWS = steps(1280, 1)


def swish(x):
    return integer("MUL", x, op("LOGISTIC", x, quantization=quantization(scale=1 / 256, zero_point=-128)))


def through_floats(x):
    real = op("MAXIMUM", op("MUL", op("DEQUANTIZE", x, dtype="float32"), 1.7), -0.3)
    return op("QUANTIZE", real, dtype="uint8", quantization=quantization("uint8"))


@cases(
    swish=(swish, True),
    through_floats=(through_floats, True),
    by_column=(lambda x: swish(integer("ADD", integer("MUL", x, steps(3)), steps(1, 3))), True),
    by_row=(lambda x: integer("MUL", integer("ADD", integer("MUL", x, ROWS), ROWS), ROWS), False),
    two_sources=(lambda x: integer("MUL", integer("MUL", integer("MUL", x, quantized(1280, 3)), x), x), False),
)
def test_tables(case):
    make, is_tabulated = case
    model = make(quantized(1280, 3))
    names = outline(native_graph(model))
    assert names == ["Tabulated"] if is_tabulated else "Tabulated" not in names
    others = [np.ones((1280, 3), np.int8)] * (len(nnrun.load(build(model)).inputs) - 1)
    assert_matches_reference(model, [[np.resize(every("int8"), (1280, 3)), *others]])


@cases(
    sum_without_a_scale=lambda: op("ADD", quantized(2048), quantized(2048)),
    chain_without_a_scale=lambda: swish(op("MUL", x := quantized(2048), x)),
    weights_without_a_scale=lambda: op(
        "FULLY_CONNECTED", given(1, 128), op("DEQUANTIZE", constant(np.ones((128, 128)), "int8"), dtype="float32"), None
    ),
)
def test_a_large_layer_that_is_refused_is_only_reported(case):
    assert not nnrun.validate(build(case())).supported
