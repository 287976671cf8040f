"""Casts, and arithmetic in the types other than float32."""

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_run_error, given
from tools.builder import op

EXTREMES = [0.9, -0.9, 127.5, 128, -129, 255.9, 300, 32768, -4e4, 2**31, -(2**31), 3e9, 2**63, -1e30, np.inf, -np.inf]


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("target", ["int8", "uint8", "int16", "int32", "uint32", "int64"])
def test_casts_to_integers_saturate(source, target):
    with np.errstate(over="ignore"):
        values = np.array([*EXTREMES, np.nan] * 3).astype(source)  # Enough for vector lanes and a scalar tail.
    assert_agrees(op("CAST", given(len(values), dtype=source), dtype=target), calls=[[values]])


def test_floor_division_does_not_round_the_quotient_up():
    left = np.float32([1, 6, -1, 0.3] * 5)
    right = np.float32([0.1, 0.2, 0.1, 0.1] * 5)
    assert_agrees(op("FLOOR_DIV", given(20), given(20)), calls=[[left, right]])


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        *((operator, "int16") for operator in ("ADD", "MUL", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM")),
        *((operator, "int8") for operator in ("FLOOR_DIV", "FLOOR_MOD", "MINIMUM")),
        *((operator, "float16") for operator in ("ADD", "MUL", "MAXIMUM")),
        ("MUL", "uint32"),
    ],
)
def test_plain_types(operator, dtype):
    left = given(3, 37, low=0 if dtype == "uint32" else -99, high=99, dtype=dtype)
    assert_agrees(op(operator, left, given(3, 37, low=1, high=99, dtype=dtype)))


def test_integer_powers():
    power = op("POW", given(41, low=-9, high=10, dtype="int32"), given(41, low=0, high=10, dtype="int32"))
    assert_agrees(power)
    assert_run_error(power, [np.full(41, 2, np.int32), np.arange(-1, 40, dtype=np.int32)], "negative power")


def test_powers_of_one_integer():
    assert_agrees(op("POW", given(low=-3, high=4, dtype="int32"), given(41, low=0, high=19, dtype="int32")))
