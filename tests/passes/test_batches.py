"""The proofs that a batch may be padded with spare rows, and that it may be divided."""

import numpy as np

from tests.harness import cases, given
from tests.loops.common import add, as_float, less
from tests.passes.common import analyse
from tools.builder import Graph, loops, op, placeholder
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm


def can_pad(layer):
    # All axes are alike, so that no shape gives a mix of rows away.
    return analyse(layer(given(3, 3, 3))).can_pad(((3, 3, 3),))


def can_split(layer):
    return analyse(layer(placeholder(None, 3, 3))).can_split(((1, 3, 3),))


def transposed(x):
    return op("TRANSPOSE", x, [1, 0, 2])


def reversed_rows(x):
    return op("REVERSE_V2", x, [0])


def mixes_in_the_third_iteration(x):
    return loops.for_loop(3, lambda _, a, b, c: [b, c, reversed_rows(c)], x, x, x)[0]


def reads_what_it_assigned(x):
    assignment = loops.assign("v", op("SUM", x, [0]))
    return Graph(add(x, loops.read("v", 3, 3)), effects=[assignment])


def reads_what_an_earlier_iteration_assigned(x):
    initialise = loops.call_once(v=np.zeros((3, 3), np.float32))
    outputs = loops.for_loop(2, lambda _, y: [add(y, loops.read("v", 3, 3)), loops.assign("v", op("SUM", y, [0]))], x)
    return Graph(outputs, effects=[initialise])


def reads_what_a_branch_assigned(x):
    initialise = loops.call_once(v=np.zeros((3, 3), np.float32))
    flag = less(op("SUM", x, [0, 1, 2]), 0.0)
    (unused,) = loops.conditional(flag, lambda y: [y, loops.assign("v", op("SUM", y, [0]))], lambda y: y, x)
    return Graph(add(x, loops.read("v", 3, 3)), effects=[initialise, unused.producer])


def reads_inside(control):
    """The loop or branch assigns nothing itself, and none of its inputs holds a row."""

    def layer(x):
        initialise = loops.call_once(flag=True, v=np.zeros((3, 3), np.float32))
        assignment = loops.assign("v", op("SUM", x, [0]))
        (total,) = control(loops.read("flag", dtype="bool"), lambda *_: loops.read("v", 3, 3))
        return Graph(add(x, total), effects=[initialise, assignment])

    return layer


def once_if(flag, read):
    start = np.zeros((3, 3), np.float32)
    return loops.while_loop(lambda go, _: go, lambda go, _: [op("LOGICAL_NOT", go), read()], flag, start)[1:]


@cases(
    dense=lambda x: dense(x, 2, keep_num_dims=True),
    along_a_row=lambda x: op("CUMSUM", x, 1),
    batch_moves_and_returns=lambda x: transposed(op("CUMSUM", transposed(x), 0)),
    joined_along_a_row=lambda x: op("CONCATENATION", x, x, axis=1),
    loop=lambda x: loops.for_loop(3, lambda _, y: [op("TANH", y)], x),
    constant_branch=lambda x: loops.conditional(True, lambda y: op("TANH", y), reversed_rows, x),
    recurrent=lambda x: sequence_lstm(x, lstm_weights(3, 2)),
)
def test_independent_rows_can_be_padded_and_split(case):
    assert can_pad(case)
    assert can_split(case)


@cases(
    along_the_batch=lambda x: op("CUMSUM", x, 0),
    batch_mean=lambda x: op("SUB", x, op("MEAN", x, [0], keep_dims=True)),
    reordered=reversed_rows,
    batch_on_another_axis=transposed,
    no_batch_in_the_output=lambda x: op("SUM", x, [0, 1, 2]),
    time_major=lambda x: sequence_lstm(x, lstm_weights(3, 2), time_major=True),
    in_a_later_iteration=mixes_in_the_third_iteration,
    through_a_variable=reads_what_it_assigned,
    through_a_variable_in_a_loop=reads_what_an_earlier_iteration_assigned,
    through_a_variable_in_a_branch=reads_what_a_branch_assigned,
    through_a_variable_that_a_branch_reads=reads_inside(lambda flag, read: loops.conditional(flag, read, read)),
    through_a_variable_that_a_loop_reads=reads_inside(once_if),
    through_a_branch=lambda x: loops.conditional(
        less(op("SUM", x, [0, 1, 2]), 0.0), lambda y: op("SIN", y), lambda y: op("TANH", y), x
    ),
    through_the_number_of_iterations=lambda x: loops.while_loop(
        lambda y: less(op("SUM", y, [0, 1, 2]), 9.0), lambda y: add(y, 1.0), x
    ),
)
def test_rows_that_mix_can_be_neither_padded_nor_split(case):
    assert not can_pad(case)
    assert not can_split(case)


@cases(
    scaled_by_the_batch_size=lambda x: op("DIV", x, as_float(loops.extent(x, 0))),
    weights_for_each_row=lambda x: add(x, random_weights(3, 3, 3)),
    reordered_and_restored=lambda x: reversed_rows(reversed_rows(x)),
)
def test_some_rows_are_proved_independent_only_at_a_fixed_batch_size(case):
    assert can_pad(case)
    assert not can_split(case)


@cases(independent=(lambda y: op("SIN", y), True), mixing=(reversed_rows, False))
def test_a_branch_on_state_can_be_split_only_if_both_sides_can(case):
    if_false, expected = case

    def layer(x):
        initialise = loops.call_once(flag=True)
        outputs = loops.conditional(loops.read("flag", dtype="bool"), lambda y: op("TANH", y), if_false, x)
        return Graph(outputs, effects=[initialise])

    assert can_split(layer) == expected
