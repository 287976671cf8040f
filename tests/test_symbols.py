"""Symbolic sizes behave as the numbers that they stand for, wherever their assumptions hold."""

import itertools
import operator
import pickle
import random

import numpy as np
import pytest

from nnrun.graph.shape import sliced
from nnrun.graph.symbols import Assumptions, Sizes, SizeTable, bounds, exact_quotient, maximum, minimum, symbol
from tests.harness import cases

A = symbol("a")
B = symbol("b")
RANGES = {"a": (1, 12), "b": (2, 9)}
POINTS = list(itertools.product(range(1, 13), range(2, 10)))
OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, minimum, maximum, min, max),
    lambda x, y: x // y if y else x,
    lambda x, y: x % y if y else x,
    lambda x, y: x + (x == y),
    lambda x, y: abs(x) + (x < y),
    lambda x, y: sum(sliced(abs(x), slice(y, None, -2))[1:]),
    lambda x, y: sliced(abs(x), slice(-3, y))[1],
]


def program(seed, a, b):
    rng = random.Random(seed)
    values = [a, b, a, b, rng.randint(-3, 9), rng.randint(2, 5)]
    for _ in range(5):
        values.append(rng.choice(OPERATIONS)(rng.choice(values), rng.choice(values)))
    return values


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_arithmetic(first_seed):
    elsewhere = 0
    for seed in range(first_seed, first_seed + 100):
        example = POINTS[seed % len(POINTS)]
        with Assumptions(Sizes(zip("ab", example, strict=True)), RANGES) as assumptions:
            values = program(seed, A, B)
            ends = list(map(bounds, values))
        table = SizeTable(values)
        for point in POINTS:
            sizes = Sizes(zip("ab", point, strict=True))
            if assumptions.hold_for(sizes):
                expected = program(seed, *point)
                assert list(sizes.of_each(values)) == table.at(sizes).tolist() == expected, (seed, point)
                assert all(low <= value <= high for value, (low, high) in zip(expected, ends, strict=True))
                elsewhere += 1
            else:
                assert point != example
    assert elsewhere > 50 * len(POINTS)


def test_polynomials_have_one_form():
    assert (A + 1) * (A - 1) == A * A - 1
    assert (A + B) - B - A == 0
    assert str(3 - A * B + 2 * A) == "-a*b+2*a+3"
    assert exact_quotient(A * B - 2 * B, A - 2) == B
    assert exact_quotient(A * B, A - 2) is None
    assert pickle.loads(pickle.dumps(minimum(A, B) + 1)) == minimum(A, B) + 1


@cases(
    integer=int,
    real=float,
    index=lambda size: [0, 1][size],
    array_shape=np.zeros,
    array_element=lambda size: np.array([size], np.int32),
    fraction=lambda size: size / 2,
    real_comparison=lambda size: size == 1.0,
)
def test_a_symbol_never_passes_for_its_example(case):
    with Assumptions(Sizes(a=1, b=2), RANGES), pytest.raises(TypeError):
        case(A)
