"""Tensors that lie in another order than that of their axes."""

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given, random_calls
from tests.lowered import assert_matches_reference, calls_of
from tools.builder import op


def transposed(x, *order):
    return op("TRANSPOSE", x, list(order), shape=tuple(x.shape[axis] for axis in order))


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "int64"])
def test_transposing(dtype):
    model = [
        transposed(given(*shape, dtype=dtype, low=-128, high=128), *order)
        for shape, order in [((67, 21), (1, 0)), ((5, 4), (1, 0)), ((2, 9, 3, 11), (0, 3, 2, 1))]
    ]
    assert len(calls_of(model, "transpose")) == 3
    assert_agrees(model)


def test_transposing_there_and_back_moves_nothing():
    model = transposed(op("ABS", transposed(given(2, 9, 11), 0, 2, 1), shape=(2, 11, 9)), 0, 2, 1)
    assert not calls_of(model, "transpose")
    assert_agrees(model)


@cases(
    two_orders=lambda: op("ADD", transposed(given(9, 11), 1, 0), given(11, 9)),
    reshaped=lambda: op("RESHAPE", op("ABS", transposed(given(9, 11), 1, 0)), [-1]),
    cast=lambda: op("CAST", transposed(given(9, 11, dtype="int8", low=-9, high=9), 1, 0), dtype="float32"),
    backwards=lambda: transposed(op("REVERSE_V2", given(9, 11), [0], shape=(9, 11)), 1, 0),
    short_rows=lambda: op("ADD", op("MUL", given(96, 5, 3), given(3)), given(5, 1)),
)
def test_maps(case):
    assert_agrees(case())


@pytest.mark.parametrize("operator", ["MEAN", "REDUCE_MIN", "REDUCE_MAX"])
def test_reductions(operator):
    x = transposed(given(3, 5, 4, 19), 2, 3, 0, 1)
    model = [op(operator, x, axes) for axes in ([0], [1], [1, 2], [0, 2], [1, 3], [0, 1, 2, 3])]
    assert_agrees(model)
    calls = random_calls(model) + random_calls(model)
    for (values,), special in zip(calls, [np.nan, -np.nan, np.inf, -np.inf, np.nan, -np.nan], strict=True):
        values[0, 0, 0, 0] = values[1, 2, 3, 18] = values[2, 4] = special
    calls[-2][0][...] = -np.abs(calls[-2][0])
    calls[-1][0][...] = np.abs(calls[-1][0])
    assert_matches_reference(model, calls)
