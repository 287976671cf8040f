"""Operators that combine values along axes."""

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given
from tools.builder import op


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("axes", [0, [1], [-1], [1, 2], [0, 2], [3, 0], [1, 1, -3], [0, 1, 2, 3], []], ids=str)
def test_mean(keep_dims, axes):
    assert_agrees(op("MEAN", given(2, 3, 5, 19), np.array(axes, np.int32), keep_dims=keep_dims))


@cases(
    one_element=op("MEAN", given(3, 1), [1]),
    long_row=op("MEAN", given(2, 1031), [1]),
    long_column=op("MEAN", given(1031, 2), [0]),
)
def test_mean_sizes(case):
    assert_agrees(case)


@pytest.mark.parametrize("beta", [1.0, 0.25, 3.0])
@pytest.mark.parametrize("shape", [(5,), (3, 1), (4, 16), (2, 3, 37), (2, 1, 3, 259)], ids=str)
def test_softmax(beta, shape):
    assert_agrees(op("SOFTMAX", given(*shape, low=-5, high=5), beta=beta))


@cases(
    large=[1000, 1001, 999],
    very_negative=[-1000, -1001, -999],
    masked=[0.5, -1e9, 1.5],
    minus_infinity=[0.5, -np.inf, 1.5],
)
def test_softmax_does_not_overflow(case):
    assert_agrees(op("SOFTMAX", given(1, 3), beta=1.0), calls=[[np.float32([case])]])
