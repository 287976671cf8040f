"""Operators that work on each element alone, or on broadcast pairs."""

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given, positive
from tools.builder import op
from tools.builder.layers import float16_constant, random_weights

BINARY = ["ADD", "SUB", "MUL", "MAXIMUM", "POW", "SQUARED_DIFFERENCE"]
UNARY = ["GELU", "LOG", "LOGISTIC", "RSQRT", "SQRT", "SQUARE", "TANH"]


def in_domain(operator, *shape):
    return positive(*shape) if operator in ("LOG", "POW", "RSQRT", "SQRT") else given(*shape, low=-6, high=6)


@pytest.mark.parametrize("operator", BINARY)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), ()),
        ((3, 37), (3, 37)),
        ((2, 19), ()),
        ((), (2, 19)),
        ((2, 3, 17), (17,)),
        ((2, 3, 17), (2, 3, 1)),
        ((5, 1), (1, 9)),
        ((1, 1, 4), (4,)),
        ((2, 1, 3, 1), (4, 1, 5)),
    ],
    ids=str,
)
def test_broadcasting(operator, left, right):
    assert_agrees(op(operator, in_domain(operator, *left), given(*right)))


@pytest.mark.parametrize("operator", BINARY)
def test_constant_and_repeated_operands(operator):
    x = positive(3, 11)
    row = np.abs(random_weights(11))
    assert_agrees([op(operator, x, row), op(operator, row, x), op(operator, x, 1.5), op(operator, x, x)])


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
def test_fused_activations(operator, activation):
    assert_agrees(op(operator, given(4, 19, low=-8, high=8), given(19), fused_activation_function=activation))


@pytest.mark.parametrize("exponent", [-2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 3.0])
def test_powers_of_either_sign(exponent):
    assert_agrees(op("POW", given(41), exponent))


@pytest.mark.parametrize("operator", UNARY)
@pytest.mark.parametrize("shape", [(), (1,), (2, 3, 7), (1031,)], ids=str)
def test_unary(operator, shape):
    assert_agrees(op(operator, in_domain(operator, *shape)))


@pytest.mark.parametrize("operator", UNARY)
def test_unary_extremes(operator):
    magnitudes = np.float32([0, 1e-30, 1e-4, 1, 9, 20, 87, 89, 200, 1e10])
    values = np.concatenate([magnitudes, -magnitudes, np.float32([np.nan])])
    assert_agrees(op(operator, given(len(values))), calls=[[values]])


@cases(
    approximate_gelu=op("GELU", given(3, 67, low=-6, high=6), approximate=True),
    five_axes=op("ADD", given(2, 1, 3, 1, 2), given(3, 1, 4, 1)),
    float16_row=op("ADD", given(3, 7), float16_constant(random_weights(7))),
    float16_input=op("DEQUANTIZE", given(3, 37, dtype="float16"), dtype="float32"),
    folded_operand=op("MUL", given(3, 7), op("TANH", op("ADD", random_weights(7), 1.0))),
)
def test_other_forms(case):
    assert_agrees(case)


def test_dequantize_widens_every_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    widened = op("DEQUANTIZE", given(len(halves), dtype="float16"), dtype="float32")
    # Scaling by a power of two is exact, and lifts the subnormals above the absolute tolerance.
    # LiteRT is no oracle here: its MUL clamps infinity to the largest float.
    with np.errstate(invalid="ignore"):
        expected = halves.astype(np.float32) * 2**24
    assert_agrees(op("MUL", widened, 2.0**24), calls=[[halves]], oracle=lambda _: [expected])
