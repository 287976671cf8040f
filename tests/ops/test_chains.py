"""Operators together, where views, fusion and the reuse of memory can go wrong."""

import pytest

from tests.harness import assert_agrees, cases, given
from tests.ops.random_graphs import random_graph
from tools.builder import multi_op, op
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm

SQUARE = given(6, 6)


def transposed(x):
    return op("TRANSPOSE", x, [1, 0])


def rows(x, begin, end, stride=1):
    return op("STRIDED_SLICE", x, [begin], [end], [stride])


def columns(x, begin, end, stride=1):
    return op("STRIDED_SLICE", x, [0, begin], [0, end], [1, stride], end_mask=0b01)


@cases(
    plus_own_transpose=op("ADD", SQUARE, transposed(SQUARE)),
    transposed_twice=op("TANH", transposed(transposed(given(3, 5)))),
    reshaped_transpose=op("RESHAPE", transposed(given(4, 6)), [4, 6]),
    reshaped_columns=op("RESHAPE", columns(SQUARE, 1, 5), [-1]),
    slice_of_a_slice=rows(columns(rows(SQUARE, 5, 0, -1), 1, 6, 2), 1, 4),
    overlapping_slices=op("SUB", rows(SQUARE, 1, 6), rows(SQUARE, 0, 5)),
    broadcast_column=op("MUL", SQUARE, columns(SQUARE, 2, 3)),
    softmax_of_columns=op("SOFTMAX", transposed(given(5, 19)), beta=1.0),
    mean_of_a_slice=op("MEAN", columns(SQUARE, 5, 0, -2), [1]),
    gather_from_a_transpose=op("GATHER", transposed(SQUARE), given(4, low=0, high=6, dtype="int32")),
    dense_on_columns=op("FULLY_CONNECTED", columns(SQUARE, 1, 5), random_weights(3, 4), None),
    dense_with_transposed_weights=op("FULLY_CONNECTED", given(2, 6), transposed(given(6, 5)), None),
    product_of_views=op("BATCH_MATMUL", transposed(SQUARE), columns(SQUARE, 0, 6, 2)),
    product_of_reversed_rows=op("BATCH_MATMUL", op("REVERSE_V2", SQUARE, [0]), SQUARE, adj_x=True),
    repacked=op("PACK", *multi_op("UNPACK", SQUARE, num=6, outputs=6)[::-1], values_count=6, axis=1),
)
def test_views(case):
    assert_agrees(case)


def test_an_intermediate_result_can_also_be_an_output():
    hidden = dense(given(3, 5), 8)
    assert_agrees([hidden, op("RESHAPE", hidden, [-1]), op("TANH", op("ADD", hidden, random_weights(8)))])


def test_a_view_keeps_its_source_alive():
    source = op("TANH", SQUARE)
    view = rows(source, 0, 3)
    later = op("SQUARE", op("LOGISTIC", op("MUL", source, 3.0)))
    assert_agrees(op("ADD", view, rows(later, 3, 6)))


def test_a_result_plus_its_own_transpose():
    source = op("TANH", SQUARE)
    assert_agrees(op("ADD", source, transposed(source)))


def test_layer_normalisation():
    x = given(2, 5, 19)
    mean = op("MEAN", x, [-1], keep_dims=True)
    variance = op("MEAN", op("SQUARED_DIFFERENCE", x, mean), [-1], keep_dims=True)
    scale = op("MUL", op("RSQRT", op("ADD", variance, 1e-3)), random_weights(19))
    shift = op("SUB", random_weights(19, seed=1), op("MUL", mean, scale))
    assert_agrees(op("ADD", op("MUL", x, scale), shift))


def test_multi_head_attention():
    x = given(2, 5, 12)
    heads = [op("RESHAPE", dense(x, 12, seed=seed), [2, 5, 3, 4]) for seed in range(3)]
    queries, keys, values = (op("TRANSPOSE", head, [0, 2, 1, 3]) for head in heads)
    weights = op("SOFTMAX", op("MUL", op("BATCH_MATMUL", queries, keys, adj_y=True), 0.5), beta=1.0)
    context = op("TRANSPOSE", op("BATCH_MATMUL", weights, values), [0, 2, 1, 3])
    assert_agrees(op("ADD", x, op("RESHAPE", context, [2, 5, 12])))


def test_unfused_lstm_step():
    sums = op("ADD", dense(given(3, 5), 28), dense(given(3, 7), 28, bias=False))
    input_gate, forget, candidate, output_gate = multi_op("SPLIT", 1, sums, num_splits=4, outputs=4)
    kept = op("MUL", op("LOGISTIC", forget), given(3, 7))
    cell = op("ADD", kept, op("MUL", op("LOGISTIC", input_gate), op("TANH", candidate)))
    assert_agrees([op("MUL", op("LOGISTIC", output_gate), op("TANH", cell)), cell])


def test_lstm_between_views():
    x = op("TRANSPOSE", given(3, 5, 4), [2, 0, 1], shape=(4, 3, 5))
    steps = sequence_lstm(x, lstm_weights(5, 9), time_major=True)
    assert_agrees(dense(op("STRIDED_SLICE", steps, [-1], [0], [1], shrink_axis_mask=1, shape=(3, 9)), 2))


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(seed):
    assert_agrees(random_graph(seed))
