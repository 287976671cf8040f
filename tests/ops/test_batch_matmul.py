"""BATCH_MATMUL."""

import pytest

from tests.harness import assert_agrees, cases, given
from tools.builder import op
from tools.builder.layers import float16_constant, random_weights


def unit_range(*shape):
    return given(*shape, low=-1, high=1)


def product(x_batch, y_batch, sizes=(3, 5, 7), *, x=unit_range, y=unit_range, adj_x=False, adj_y=False):
    rows, depth, columns = sizes
    left = x(*x_batch, *((depth, rows) if adj_x else (rows, depth)))
    right = y(*y_batch, *((columns, depth) if adj_y else (depth, columns)))
    return op("BATCH_MATMUL", left, right, adj_x=adj_x, adj_y=adj_y)


@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
@cases(
    run_time={},
    constant_x={"x": random_weights},
    constant_y={"y": random_weights},
    float16_y={"y": lambda *shape: float16_constant(random_weights(*shape))},
)
def test_adjoints(adj_x, adj_y, case):
    assert_agrees(product((2,), (2,), (5, 9, 19), adj_x=adj_x, adj_y=adj_y, **case))


@pytest.mark.parametrize("y", [unit_range, random_weights])
@pytest.mark.parametrize(
    ("x_batch", "y_batch"),
    [
        ((), ()),
        ((4,), ()),
        ((), (4,)),
        ((1,), (4,)),
        ((2, 3), (2, 3)),
        ((2, 3), (3,)),
        ((2, 1), (1, 3)),
        ((2, 3, 2), (2, 3, 2)),
        ((2, 1, 4), (3, 1)),
        ((), (2, 1, 3)),
    ],
    ids=str,
)
def test_broadcasting(y, x_batch, y_batch):
    assert_agrees(product(x_batch, y_batch, y=y))


@pytest.mark.parametrize("adj_y", [False, True])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (1, 17, 1), (9, 1, 9), (1, 8, 33), (33, 8, 1), (16, 16, 16), (37, 67, 71)], ids=str
)
def test_sizes(adj_y, sizes):
    assert_agrees(product((2,), (2,), sizes, adj_y=adj_y))


@pytest.mark.parametrize("dim_correction", [False, True])
@cases(
    both=product((1, 1), (1, 1)),
    x_only=product((1, 1), ()),
    y_only=product((), (1, 1), y=random_weights),
    before_a_batch=product((1, 3), (1, 3), adj_y=True),
    after_a_batch=product((3, 1), (1, 1)),
    single_row=product((1, 1), (1, 1), (1, 5, 7)),
    all_ones=product((1, 1, 1), (1, 1), (1, 1, 1)),
)
def test_leading_ones(dim_correction, case):
    assert_agrees(case, dim_correction=dim_correction)


def test_an_operand_times_its_own_transpose():
    x = unit_range(2, 6, 9)
    assert_agrees(op("BATCH_MATMUL", x, x, adj_y=True))
