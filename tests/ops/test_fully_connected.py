"""FULLY_CONNECTED."""

import pytest

from tests.harness import assert_agrees, cases, given, random_calls, run_time
from tools.builder import constant, op
from tools.builder.layers import dense, float16_constant, random_weights


@pytest.mark.parametrize("store", [constant, run_time])
@pytest.mark.parametrize(
    ("rows", "depth", "units"),
    [(1, 1, 1), (1, 7, 1), (5, 1, 9), (1, 33, 65), (2, 16, 16), (7, 19, 31), (13, 64, 17), (50, 259, 131)],
)
def test_sizes(store, rows, depth, units):
    assert_agrees(dense(given(rows, depth), units, store=store))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
def test_activations(bias, activation):
    assert_agrees(dense(given(5, 7, low=-9, high=9), 19, bias=bias, fused_activation_function=activation))


@pytest.mark.parametrize("keep_num_dims", [False, True])
@pytest.mark.parametrize("shape", [(6,), (1, 6), (2, 3, 6), (1, 1, 1, 6), (2, 1, 3, 2, 6)], ids=str)
def test_input_ranks(keep_num_dims, shape):
    assert_agrees(dense(given(*shape), 5, keep_num_dims=keep_num_dims))


@cases(
    two_operands=op("FULLY_CONNECTED", given(3, 4), random_weights(5, 4)),
    rows_span_axes=op("FULLY_CONNECTED", given(2, 3, 4), random_weights(5, 12), None),
    rows_split_an_axis=op("FULLY_CONNECTED", given(2, 12), random_weights(5, 4), None),
    run_time_bias=op("FULLY_CONNECTED", given(3, 4), random_weights(5, 4), given(5)),
    run_time_weights=op("FULLY_CONNECTED", given(3, 4), given(5, 4), random_weights(5)),
    constant_input=op("FULLY_CONNECTED", random_weights(3, 4), given(5, 4), None),
    float16_weights=dense(given(3, 21), 18, store=float16_constant),
    two_layers=dense(dense(given(3, 9), 20, fused_activation_function="RELU"), 4),
)
def test_operands(case):
    assert_agrees(case)


def test_open_batch_axis():
    assert_agrees(dense(given(None, 6), 5), calls=[random_calls(given(rows, 6))[0] for rows in (1, 9, 2, 9)])


@pytest.mark.parametrize("dim_correction", [False, True])
@cases(
    leading_ones=dense(given(1, 1, 3, 4), 5, keep_num_dims=True),
    one_unit=dense(given(1, 1, 4), 1, keep_num_dims=True),
    depth_one=dense(given(1, 2, 1), 5, keep_num_dims=True),
)
def test_dimension_correction_changes_nothing(dim_correction, case):
    assert_agrees(case, dim_correction=dim_correction)
