"""An updated slice has a kernel, which writes into a variable unless something needs the old value."""

import itertools

import numpy as np
import pytest

from nnrun.passes.in_place import update_in_place
from tests.harness import assert_agrees, cases, given
from tests.loops.common import add, less
from tests.passes.common import optimised
from tools.builder import Graph, op
from tools.builder.loops import assign, call_once, conditional, for_loop, read

SHAPE = 3, 4, 5
START = np.arange(60, dtype=np.float32).reshape(SHAPE)


def update(x, block=(3, 1, 5)):
    return op("DYNAMIC_UPDATE_SLICE", x, given(*block), given(3, low=-1, high=5, dtype="int32"), shape=SHAPE)


def test_every_axis_with_starts_that_stick_out():
    blocks = itertools.product((1, 2, 3), (1, 3, 4), (1, 2, 5))
    assert_agrees([update(given(*SHAPE), block) for block in blocks])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_extreme_starts(dtype):
    model = op("DYNAMIC_UPDATE_SLICE", given(*SHAPE), given(2, 2, 2), given(3, dtype=dtype))
    starts = itertools.product([-(2**31), 1, 2**31 - 1], repeat=3)
    assert_agrees(model, calls=[[START, -np.ones((2, 2, 2), np.float32), np.array(x, dtype)] for x in starts])


@cases(
    transposed_input=(lambda: op("TRANSPOSE", given(5, 4, 3), [2, 1, 0]), lambda: given(2, 2, 3)),
    repeated_input=(lambda: op("BROADCAST_TO", given(4, 1), SHAPE, version=2), lambda: given(2, 2, 3)),
    constant_input=(lambda: START, lambda: given(2, 2, 3)),
    transposed_block=(lambda: given(*SHAPE), lambda: op("TRANSPOSE", given(3, 2, 2), [2, 1, 0])),
    reversed_block=(lambda: given(*SHAPE), lambda: op("REVERSE_V2", given(2, 2, 3), [2])),
    repeated_block=(lambda: given(*SHAPE), lambda: op("BROADCAST_TO", given(2, 1), [2, 2, 3], version=2)),
)
def test_operands_that_are_views(case):
    assert_agrees(op("DYNAMIC_UPDATE_SLICE", *(make() for make in case), given(3, low=0, high=3, dtype="int32")))


def test_a_scalar_is_replaced_and_an_empty_block_replaces_nothing():
    assert_agrees(op("DYNAMIC_UPDATE_SLICE", given(), given(), given(0, dtype="int32")), oracle=lambda x, y, _: [y])
    assert_agrees(update(given(*SHAPE), (2, 0, 2)), oracle=lambda x, y, _: [x])


def test_an_open_length():
    model = op("DYNAMIC_UPDATE_SLICE", given(2, 9, 3), given(2, None, 3), given(3, dtype="int32"))
    rng = np.random.default_rng(0)
    x, block = rng.random((2, 2, 9, 3), np.float32)
    assert_agrees(model, calls=[[x, block[:, :n].copy(), np.int32([0, 4, 0])] for n in (2, 3, 7, 9, 1, 5)])


def with_variable(make):
    """`make` gets the old value, and returns the outputs and the effects."""
    once = call_once(v=START)
    outputs, effects = make(read("v", *SHAPE))
    return Graph(outputs, effects=[once, *effects])


def assigned(old, outputs=lambda new: [new], block=(3, 1, 5)):
    new = update(old, block)
    return outputs(new), [assign("v", new)]


def read_again(old):
    new = update(old)
    return [op("NEG", read("v", *SHAPE))], [assign("v", new)]


def read_in_a_branch(old):
    new = update(old)
    branches = (lambda x: add(x, read("v", *SHAPE)) for _ in range(2))
    return conditional(less(given(), 0.0), *branches, given(*SHAPE)), [assign("v", new)]


def overwritten_by_a_loop(new):
    def body(i, rows):
        return [op("DYNAMIC_UPDATE_SLICE", rows, -START[:1], op("PACK", i, 0, 0, values_count=3))]

    return [*for_loop(2, body, new), op("NEG", new)]


@cases(
    block=(True, assigned),
    row=(True, lambda old: assigned(old, block=(1, 4, 5))),
    part_as_output=(True, lambda old: assigned(old, lambda new: [op("SLICE", new, [1, 0, 0], [1, 4, 5])])),
    updated_again=(True, lambda old: assigned(old, lambda new: [update(new)])),
    overwritten_by_a_loop=(True, lambda old: assigned(old, overwritten_by_a_loop)),
    old_value_read_later=(False, lambda old: assigned(old, lambda new: [op("SUB", new, old)])),
    old_value_as_output=(False, lambda old: assigned(old, lambda new: [old])),
    read_again=(False, read_again),
    read_in_a_branch=(False, read_in_a_branch),
    not_assigned=(False, lambda old: ([update(old)], [assign("v", given(*SHAPE))])),
    assigned_elsewhere=(False, lambda old: ([new := update(old)], [assign("w", new)])),
)
def test_variables(case):
    is_in_place, make = case
    model = with_variable(make)
    operators = [node.operator for node in update_in_place(optimised(model)).operations]
    for flag in "in_place", "lends":
        assert sum(getattr(operator, flag, False) for operator in operators) == is_in_place
    assert_agrees(model)


def shifted(old):
    return op("CONCATENATION", op("SLICE", old, [1, 0, 0], [2, 4, 5]), given(1, 4, 5), axis=0, shape=SHAPE)


@cases(
    shifted=(True, lambda old: ([new := shifted(old)], [assign("v", new)])),
    old_part_as_output=(False, lambda old: ([op("SLICE", old, [1, 0, 0], [1, 4, 5])], [assign("v", shifted(old))])),
    own_view_assigned=(False, lambda old: ([op("NEG", old)], [assign("v", op("REVERSE_V2", old, [0], shape=SHAPE))])),
)
def test_a_read_is_no_copy_unless_it_is_needed_after_the_assignment(case):
    is_lent, make = case
    model = with_variable(make)
    operators = [node.operator for node in update_in_place(optimised(model)).operations]
    assert any(getattr(operator, "lends", False) for operator in operators) == is_lent
    assert_agrees(model)
