"""WHILE and IF in general, with the cases on which a rewrite of a loop could go wrong."""

import functools

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given
from tests.loops.common import add, as_float, fallbacks, gather, less, mul, noise
from tools.builder import constant, op
from tools.builder.keras import write_row
from tools.builder.layers import random_weights
from tools.builder.loops import conditional, extent, for_loop, tensor_list, while_loop

TABLE = random_weights(6, 3)


def mix(total, x):
    """Unlike a sum, this depends on the order of the iterations."""
    return add(mul(total, 0.5), x)


def transpose(x):
    return op("TRANSPOSE", x, [1, 0])


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("comparison", ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
@pytest.mark.parametrize(("distance", "stride"), [(6, 1), (6, 3), (7, 3), (0, 1), (-1, 2), (-5, 2)])
def test_iterations_that_a_counter_decides(distance, stride, comparison, swapped):
    direction = 1 if comparison.startswith("LESS") != swapped else -1
    start, bound, step = -2, direction * distance - 2, direction * stride

    def condition(i, _):
        return op(comparison, *((bound, i) if swapped else (i, bound)), dtype="bool")

    assert_agrees(while_loop(condition, lambda i, x: [add(i, step), mix(x, as_float(i))], start, given(3)))


def counting(condition, step=lambda i: add(i, 1), start=0):
    return while_loop(lambda i, _: condition(i), lambda i, x: [step(i), mix(x, as_float(i))], start, given(3))


@cases(
    earlier_of_two_limits=counting(lambda i: op("LOGICAL_AND", less(i, 7), less(i, 3))),
    later_of_two_limits=counting(lambda i: op("LOGICAL_OR", less(i, 7), less(i, 3))),
    lower_and_upper_limit=counting(lambda i: op("LOGICAL_AND", less(-1, i), less(i, 3))),
    not_equal=counting(lambda i: op("NOT_EQUAL", i, 4, dtype="bool")),
    limit_on_the_next_value=counting(lambda i: less(add(i, 1), 4)),
    subtraction=counting(lambda i: less(0, i), lambda i: op("SUB", i, 1), 4),
    doubling=counting(lambda i: less(i, 20), lambda i: add(i, i), 1),
    two_additions=counting(lambda i: less(i, 9), lambda i: add(2, add(i, 1))),
    clamped_addition=counting(lambda i: less(i, 3), lambda i: add(i, 1, fused_activation_function="RELU"), -9),
    int64_counter=counting(lambda i: less(i, np.int64(4)), lambda i: add(i, np.int64(1)), np.int64(0)),
    vector_counter=counting(lambda i: less(i, 4), start=[0]),
    float_counter=counting(lambda i: less(i, 2.0), lambda i: add(i, 0.5), 0.0),
    start_from_data=counting(lambda i: less(i, 4), start=given(dtype="int32", low=-3, high=6)),
    never_true=counting(lambda i: [constant(False)]),
    until_large=while_loop(lambda x: less(op("SUM", x, [0]), 50.0), lambda x: mul(x, 1.5), given(3, low=1)),
)
def test_conditions(case):
    assert_agrees(case)


@pytest.mark.parametrize("counted", [True, False], ids=["counted", "from_data"])
@pytest.mark.parametrize("iterations", [0, 1, 5])
@cases(
    swapped=(lambda a, b, c: [b, a, c], lambda a, b, c: [b, a, c]),
    rotated=(lambda a, b, c: [b, c, a], lambda a, b, c: [b, c, a]),
    fibonacci=(lambda a, b, c: [b, add(a, b), a], lambda a, b, c: [b, a + b, a]),
    one_result_twice=(lambda a, b, c: [*[add(a, b)] * 2, c], lambda a, b, c: [a + b, a + b, c]),
    copy_of_an_unchanged_value=(lambda a, b, c: [c, add(a, b), c], lambda a, b, c: [c, a + b, c]),
    constant_result=(lambda a, b, c: [TABLE[:3], a, b], lambda a, b, c: [TABLE[:3], a, b]),
    invariant_result=(lambda a, b, c: [add(c, c), add(a, b), c], lambda a, b, c: [c + c, a + b, c]),
    own_transpose=(lambda a, b, c: [transpose(a), add(a, b), c], lambda a, b, c: [a.T, a + b, c]),
    swapped_views=(lambda a, b, c: [transpose(b), op("REVERSE_V2", a, [0]), c], lambda a, b, c: [b.T, a[::-1], c]),
    swapped_by_casts=(lambda a, b, c: [as_float(b), as_float(a), as_float(c)], lambda a, b, c: [b, a, c]),
)
def test_carried_values_change_at_once(case, iterations, counted):
    """NumPy is the oracle, since LiteRT shares memory between a body's inputs and outputs."""
    body, step = case
    limit, inputs = given(dtype="int32", low=iterations, high=iterations + 1), [given(3, 3) for _ in range(3)]
    model = [*for_loop(iterations if counted else limit, lambda i, *carried: body(*carried), *inputs), *inputs]

    def oracle(*inputs):
        return [*functools.reduce(lambda carried, _: step(*carried), range(iterations), inputs[-3:]), *inputs[-3:]]

    assert_agrees(model, oracle=oracle)


def folding(row, x, shape=(3,), iterations=4):
    """Mixes `row(i, x)` of every iteration. It reads no carried value, so it may move out of the loop."""
    return for_loop(iterations, lambda i, total, x: [mix(total, row(i, x)), x], given(*shape), x)[0]


@cases(
    all_rows=folding(lambda i, x: gather(x, i), given(4, 3)),
    first_rows=folding(lambda i, x: gather(x, i), given(6, 3)),
    rows_backwards=folding(lambda i, x: gather(x, op("SUB", 3, i)), given(4, 3)),
    odd_rows_backwards=folding(lambda i, x: gather(x, op("SUB", 7, mul(i, 2))), given(8, 3)),
    uneven_rows=folding(lambda i, x: gather(x, mul(i, i)), given(10, 3)),
    columns_of_a_square=folding(lambda i, x: gather(x, i, axis=1), given(4, 4), (4,)),
    last_axis=folding(lambda i, x: gather(x, i, axis=-1), given(2, 3, 4), (2, 3)),
    pairs_of_columns=folding(lambda i, x: gather(x, add(i, [1, 0]), axis=1), given(3, 5), (3, 2)),
    row_as_a_matrix=folding(lambda i, x: gather(x, op("RESHAPE", i, [1])), given(4, 3), (1, 3)),
    embedding=folding(lambda i, x: gather(TABLE, gather(x, i)), given(4, 2, dtype="int32", low=0, high=6), (2, 3)),
    element_of_a_row=folding(lambda i, x: gather(gather(x, i), i), given(4, 4)),
    scalar_against_as_many_as_iterations=folding(lambda i, x: mul(as_float(i), x), given(4), (4,)),
    row_against_a_matrix=folding(lambda i, x: mul(gather(x, i), x), given(4, 4), (4, 4)),
    product=folding(lambda i, x: op("FULLY_CONNECTED", gather(x, i), TABLE, None), given(4, 2, 3), (2, 6)),
    product_that_flattens=folding(lambda i, x: op("FULLY_CONNECTED", gather(x, i), TABLE, None), given(4, 6), (2, 6)),
    weights_per_iteration=folding(
        lambda i, x: op("FULLY_CONNECTED", TABLE, gather(x, i), None), given(4, 2, 3), (6, 2)
    ),
    transposed_row=folding(lambda i, x: transpose(gather(x, i)), given(4, 3, 3), (3, 3)),
    select_by_rows=folding(lambda i, x: op("SELECT", less(gather(x, i), 0.0), x, add(x, x)), given(4, 4), (4, 4)),
    integer_division=folding(lambda i, x: as_float(op("FLOOR_DIV", x, add(i, 1))), given(3, dtype="int32", low=-9)),
    one_iteration=folding(lambda i, x: gather(x, i), given(1, 3), iterations=1),
    past_a_pause=folding(lambda i, x: gather(x, i), given(513, 3), iterations=513),
    row_as_a_result=for_loop(4, lambda i, _, x: [gather(x, i), x], given(3), given(4, 3))[0],
    unread_value_changes_shape=for_loop(4, lambda i, _, x: [gather(x, i), x], 0.0, given(4, 3))[0],
    unread_value_after_no_iteration=for_loop(0, lambda i, _, x: [gather(x, i), x], given(3), given(4, 3))[0],
)
def test_work_that_leaves_the_loop(case):
    assert_agrees(case)


def test_the_counter_as_a_result():
    """LiteRT increments the counter in place, and so returns 4."""
    model = for_loop(4, lambda i, last, x: [i, add(x, as_float(last))], 9, given(3))
    assert_agrees(model, oracle=lambda x: [np.int32(3), x + sum([9, 0, 1, 2])])


def update_row(buffer, index, row):
    return op("DYNAMIC_UPDATE_SLICE", buffer, op("EXPAND_DIMS", row, 0), op("PACK", index, 0, values_count=2))


@pytest.mark.parametrize("write", [functools.partial(write_row, rank=2), update_row], ids=["slices", "update_slice"])
@cases(
    next_row=lambda write, i, rows, x: [write(rows, add(i, 1), add(gather(rows, i), x)), x],
    backwards=lambda write, i, rows, x: [write(rows, op("SUB", 3, i), gather(rows, i)), x],
    old_row_read_afterwards=lambda write, i, rows, x: [write(rows, i, x), mix(x, gather(rows, i))],
    old_first_row_read_afterwards=lambda write, i, rows, x: [write(rows, i, x), mix(x, gather(rows, 0))],
    old_rows_summed=lambda write, i, rows, x: [write(rows, i, x), op("SUM", rows, [0])],
    new_rows_summed=lambda write, i, rows, x: [new := write(rows, i, x), op("SUM", new, [0])],
    two_rows=lambda write, i, rows, x: [write(write(rows, i, x), add(i, 1), gather(rows, i)), add(x, x)],
)
def test_rows_written_in_place(case, write):
    rows = given(4, 3)
    assert_agrees([*for_loop(3, functools.partial(case, write), rows, given(3)), rows])


def test_update_slice_clamps_its_row():
    def body(i, rows, x):
        return [update_row(rows, add(mul(i, 3), -2), x), add(x, x)]

    assert_agrees(for_loop(4, body, given(4, 3), given(3)))


def test_a_constant_buffer_is_blank_on_every_call():
    def body(i, rows, x):
        return [write_row(rows, i, add(gather(rows, i), x), 2), x]

    assert_agrees(for_loop(given(dtype="int32", low=1, high=5), body, np.zeros((4, 3), np.float32), given(3))[0])


def test_iterations_from_data():
    x, iterations = given(600, 3), given(dtype="int32")
    model = for_loop(iterations, lambda i, total, x: [mix(total, gather(x, i)), x], TABLE[0], x)[0]
    assert_agrees(model, calls=[[noise(600, 3), np.array(n, np.int32)] for n in (3, 0, 600, -1, 256, 1)])


def test_an_empty_sequence_takes_no_iteration():
    x = given(None, 3)
    model = for_loop(extent(x, 0), lambda i, total, x: [mix(total, gather(x, i)), x], TABLE[0], x)[0]
    assert_agrees(model, calls=[[noise(length, 3)] for length in (2, 0, 3)])


def test_a_body_that_never_runs_may_index_an_empty_sequence():
    x = given(None, 3)
    model = for_loop(extent(x, 0), lambda i, total, x: [add(total, gather(x, 0)), x], TABLE[0], x)[0]
    assert_agrees(model, calls=[[noise(2, 3)], [noise(0, 3)]], oracle=lambda x: [TABLE[0] + len(x) * x[:1].sum(0)])


def nested(inner_iterations, outer_iterations=3):
    def outer(i, total, x):
        inner = for_loop(
            inner_iterations(i), lambda j, total, row: [mix(total, gather(row, j)), row], total, gather(x, i)
        )
        return [inner[0], x]

    return for_loop(outer_iterations, outer, given(3), given(3, 4, 3))[0]


def previous_row_if_any(i, total, x):
    branches = lambda i, x: gather(x, add(i, -1)), lambda i, x: gather(x, 3)
    return [mix(total, conditional(less(0, i), *branches, i, x)[0]), x]


def write_even_rows(i, rows, x):
    even = less(op("FLOOR_MOD", i, 2), 1)
    branches = lambda i, rows, x: write_row(rows, i, x, 2), lambda i, rows, x: add(rows, x)
    return [conditional(even, *branches, i, rows, x)[0], add(x, x)]


def thrice(x):
    return for_loop(3, lambda i, x: [mix(x, as_float(i))], x)


@cases(
    counted_in_counted=nested(lambda i: 4),
    triangle=nested(lambda i: i),
    counted_in_open=nested(lambda i: 4, given(dtype="int32", low=1, high=4)),
    open_in_open=nested(lambda i: add(i, 1), given(dtype="int32", low=1, high=4)),
    three_deep=for_loop(2, lambda i, x: for_loop(2, lambda j, x: thrice(x), x), given(3)),
    branch_guards_an_index=for_loop(4, previous_row_if_any, given(3), given(4, 3))[0],
    branch_writes_a_row=for_loop(4, write_even_rows, given(4, 3), given(3)),
)
def test_nesting(case):
    assert_agrees(case)


@cases(
    arithmetic=(lambda a, b: add(a, b), lambda a, b: mul(a, b), lambda a, b: [a + b], lambda a, b: [a * b]),
    inputs_as_they_are=(lambda a, b: [a, b], lambda a, b: [b, a], lambda a, b: [a, b], lambda a, b: [b, a]),
    constant=(lambda a, b: [TABLE[0]], lambda a, b: a, lambda a, b: [TABLE[0]], lambda a, b: [a]),
    loop=(lambda a, b: thrice(a), lambda a, b: b, lambda a, b: [a / 8 + 2.5], lambda a, b: [b]),
)
def test_branches(case):
    if_true, if_false, when_true, when_false = case
    model = conditional(given(dtype="bool"), if_true, if_false, given(3), given(3))
    calls = [[np.array(flag), *noise(2, 3)] for flag in (True, False, True)]
    assert_agrees(model, calls=calls, oracle=lambda flag, *inputs: (when_true if flag else when_false)(*inputs))


def test_branch_on_a_shape():
    x = given(None, 3)
    model = conditional(less(2, extent(x, 0)), lambda x: gather(x, [2, 0]), lambda x: add(x, x), x)
    assert_agrees(model, calls=[[noise(length, 3)] for length in (1, 4, 2)])


def either(if_true, if_false):
    return conditional(less(given(), 0.0), if_true, if_false, given(3))


def doubled(x):
    return op("CONCATENATION", x, x)


def skip_a_row(i, rows, x):
    """One step from the pattern that writes a row, but it shortens the buffer."""
    head = op("SLICE", rows, [0, 0], op("PACK", i, -1, values_count=2))
    tail = op("SLICE", rows, op("PACK", add(i, 2), 0, values_count=2), [-1, -1])
    return [op("CONCATENATION", head, x, tail), x]


@cases(
    growing=("WHILE", add(for_loop(3, lambda i, x: [doubled(x)], given(3))[0], 1.0)),
    growing_by_data=("WHILE", for_loop(given(dtype="int32", low=0, high=4), lambda i, x: [doubled(x)], given(3))),
    broadcast_on_the_first_iteration=("WHILE", for_loop(2, lambda i, x: [add(x, TABLE)], given(3))),
    row_skipped=("WHILE", for_loop(2, skip_a_row, given(6, 3), given(1, 3))[0]),
    branches_of_two_shapes=("IF", either(doubled, lambda x: add(x, x))),
)
def test_changing_shapes_fall_back_visibly(case):
    operator, model = case
    assert_agrees(model, fallback=True)
    assert operator in [layer.op for layer in fallbacks(model) if layer.reason]


@pytest.mark.parametrize("reserved", [0, 2, 9])
def test_a_list_grows_if_its_attribute_says_so(reserved):
    def body(iteration, items, x):
        grown = tensor_list("SetItem", items, iteration, x, resize_if_index_out_of_bounds=True)
        return [grown, op("ADD", x, x)]

    items, _ = for_loop(4, body, tensor_list("Reserve", [3], reserved), given(3))
    factors = np.float32([1, 2, 4, 8, *[0] * (reserved - 4)])
    assert_agrees(tensor_list("Stack", items, [3]), oracle=lambda x: [np.outer(factors, x)], fallback=True)
