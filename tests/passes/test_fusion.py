"""Pointwise operations of one shape run in one pass over memory."""

from nnrun.passes.fusion import LONGEST_CHAIN
from tests.harness import cases, given
from tests.loops.common import add
from tests.passes.common import optimised, outline
from tools.builder import op


def divided_by_a_sum(dtype):
    return op("DIV", given(3, dtype=dtype), add(given(3, dtype=dtype), given(3, dtype=dtype)))


@cases(
    chain=(op("SIN", op("TANH", add(given(2, 3), given(3)))), ["add tanh sin"]),
    two_branches=(add(op("SIN", given(3)), op("TANH", given(3))), ["sin tanh add"]),
    around_unrelated_work=(add(op("SIN", given(3)), op("CUMSUM", given(3), 0)), ["RunningSum", "sin add"]),
    float_division=(divided_by_a_sum("float32"), ["add divide"]),
)
def test_operations_of_one_shape_are_fused(case):
    model, expected = case
    assert outline(optimised(model)) == expected


@cases(
    other_shape=(add(given(2, 3), op("TANH", given(3))), ["tanh", "add"]),
    reader_between=(op("SIN", op("CUMSUM", op("TANH", given(3)), 0)), ["tanh", "RunningSum", "sin"]),
    checked_divisor=(divided_by_a_sum("int32"), ["add", "divide"]),
    shape_from_data=(op("SIN", op("TANH", op("FILL", given(1, dtype="int32"), 1.0))), ["BroadcastTo", "tanh", "sin"]),
)
def test_operations_that_need_memory_between_them_are_not_fused(case):
    model, expected = case
    assert outline(optimised(model)) == expected


def test_a_chain_stores_only_what_is_read_outside_it():
    middle = op("TANH", op("ABS", given(3)))
    graph = optimised([middle, op("SIN", middle)])
    (chain,) = graph.operations
    assert chain.inputs == graph.inputs
    assert chain.outputs == graph.outputs


def test_a_long_chain_is_cut():
    x = given(3)
    for _ in range(LONGEST_CHAIN + 2):
        x = op("SIN", x)
    assert [len(node.operator.members) for node in optimised(x).operations] == [LONGEST_CHAIN, 2]
