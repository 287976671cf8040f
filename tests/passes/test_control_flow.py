"""IF and WHILE take the simplest form that does the same."""

import pytest

from nnrun.ops.fixed_control import Loop
from nnrun.ops.lists import SetItem
from tests.harness import cases, given
from tests.loops.common import add, gather, less
from tests.passes.common import optimised, outline, specialised
from tools.builder import constant, keras, loops, op, placeholder


def tanh(x):
    return op("TANH", x)


def sin(x):
    return op("SIN", x)


def compare(name, left, right):
    return op(name, left, right, dtype="bool")


def counting(condition, start=0, step=1):
    """A loop whose condition sees only the counter. Returns the counter and a carried value."""
    return loops.while_loop(lambda i, x: condition(i), lambda i, x: [add(i, step), tanh(x)], start, given(3))


@pytest.mark.parametrize(("rows", "expected"), [(2, ["tanh"]), (9, ["sin"])])
def test_an_if_on_a_shape_becomes_the_branch_that_it_takes(rows, expected):
    x = placeholder(None, 3)
    model = loops.conditional(less(loops.extent(x, 0), 5), tanh, sin, x)
    assert outline(specialised(model, (rows, 3)).graph) == expected


def test_an_if_on_data_keeps_both_branches():
    model = loops.conditional(given(dtype="bool"), lambda x: sin(tanh(x)), sin, given(3))
    assert outline(optimised(model)) == [("Conditional", ["tanh sin"], ["sin"])]


def test_a_branch_loses_its_dead_code():
    model = loops.conditional(given(dtype="bool"), lambda x: [tanh(x), sin(x).producer], sin, given(3))
    assert outline(optimised(model)) == [("Conditional", ["tanh"], ["sin"])]


def test_an_if_whose_branches_differ_in_shape_stays_as_it_was_read():
    graph = optimised(loops.conditional(given(dtype="bool"), tanh, lambda x: op("TILE", x, [2]), given(3)))
    assert outline(graph) == [("If", ["tanh"], ["Tile"])]
    assert graph.outputs[0].dynamic


@cases(
    up=(counting(lambda i: less(i, 5)), 5, 5),
    in_steps=(counting(lambda i: less(i, 8), start=1, step=3), 3, 10),
    inclusive=(counting(lambda i: compare("LESS_EQUAL", i, 5)), 6, 6),
    down=(counting(lambda i: compare("GREATER", i, 0), start=4, step=-1), 4, 0),
    down_inclusive=(counting(lambda i: compare("GREATER_EQUAL", i, 0), start=4, step=-2), 3, -2),
    bound_first=(counting(lambda i: compare("GREATER", 5, i)), 5, 5),
    two_bounds=(counting(lambda i: op("LOGICAL_AND", less(i, 7), less(i, 4))), 4, 4),
)
def test_a_counted_loop_becomes_a_scan_without_its_counter(case):
    model, iterations, last_count = case
    graph = optimised(model)
    assert outline(graph) == [("Scan", ["tanh"])]
    assert graph.operations[0].operator.iterations == iterations
    assert graph.outputs[0].data == last_count


@cases(
    bound_is_data=loops.for_loop(given(dtype="int32"), lambda _, x: [tanh(x)], given(3)),
    start_is_data=counting(lambda i: less(i, 5), start=given(dtype="int32")),
    counts_away_from_its_bound=counting(lambda i: less(i, 5), step=-1),
    counter_overflows=counting(lambda i: less(i, 2**31 - 1), step=2**30),
    either_bound=counting(lambda i: op("LOGICAL_OR", less(i, 7), less(i, 4))),
    condition_assigns=counting(lambda i: [less(i, 5), loops.assign("last", i)]),
    early_exit=loops.while_loop(
        lambda i, x: op("LOGICAL_AND", less(i, 5), less(x, 0.5)), lambda i, x: [add(i, 1), tanh(x)], 0, given()
    ),
)
def test_any_other_loop_keeps_its_condition(case):
    assert [type(node.operator) for node in optimised(case).operations] == [Loop]


def test_a_loop_whose_state_changes_shape_stays_as_it_was_read():
    model = loops.for_loop(3, lambda _, x: [op("MUL", x, [1.0, 2.0])], given(1))
    assert outline(optimised(model)) == [("While", ["less"], ["add", "multiply"])]


def test_state_that_is_overwritten_unread_may_start_in_another_shape():
    model = loops.for_loop(3, lambda _, last, x: [x, tanh(x)], given(1), given(3))
    assert outline(optimised(model)) == [("Scan", ["tanh"])]


def test_a_loop_that_never_starts_is_dropped_although_its_body_does_not_fit():
    graph = optimised(loops.for_loop(0, lambda _, x: [add(x, [1.0, 2.0])], given(3)))
    assert outline(graph) == []
    assert graph.outputs == graph.inputs


def set_item(items, i):
    return keras.write_row(items, i, constant([1.0, 2.0]), rank=2)


def gathers_before(i, items, other):
    row = gather(items, i)
    return [set_item(items, i), add(other, row)]


def gathers_after(i, items, other):
    written = set_item(items, i)
    return [written, add(other, gather(items, i))]


def views_before(i, items, other):
    view = op("REVERSE_V2", items, [0])
    return [set_item(items, i), add(other, view)]


@pytest.mark.parametrize("iterations", [4, given(dtype="int32")], ids=["counted", "open"])
@cases(
    only_reader=(lambda i, items, other: [set_item(items, i), tanh(other)], True),
    gathers_before=(gathers_before, True),
    gathers_after=(gathers_after, False),
    views_before=(views_before, False),
    old_list_is_carried=(lambda i, items, other: [set_item(items, i), items], False),
    new_list_changes_slot=(lambda i, items, other: [tanh(other), set_item(items, i)], False),
)
def test_a_write_is_in_place_only_if_nothing_needs_the_old_list(case, iterations):
    body, in_place = case
    loop = optimised(loops.for_loop(iterations, body, given(4, 2), given(4, 2))).operations[-1].operator
    writes = [node.operator for node in loop.body.operations if isinstance(node.operator, SetItem)]
    assert writes == [SetItem(in_place=in_place)]
