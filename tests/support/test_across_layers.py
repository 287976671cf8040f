"""Models whose layers a stock runtime takes one by one, but gets wrong together."""

import numpy as np
import pytest

import nnrun
from tests.convert.common import assert_converts, in_nnrun
from tests.harness import cases, given
from tools import runtimes
from tools.builder import Graph, build, constant, op, variable
from tools.builder.layers import lstm_weights, sequence_lstm
from tools.builder.loops import assign, call_once, conditional, for_loop, read, while_loop

SHAPE = 1, 2, 3
CALLS = [[np.full(SHAPE, value, np.float32)] for value in (0.5, -1, 2, 0.7)]


def _like(operator, *operands):
    return op(operator, *operands, shape=SHAPE)


def _negated(x):
    return _like("NEG", x)


def _branching(if_true, if_false):
    x = given(*SHAPE)
    return conditional(
        op("GREATER", op("SUM", x, [0, 1, 2], shape=()), 0.0, dtype="bool", shape=()), if_true, if_false, x
    )


def _repeated_result():
    return _branching(lambda x: [_negated(x)] * 2, lambda x: [_negated(x), _like("ABS", x)])


def _lstm(x):
    return sequence_lstm(x, lstm_weights(3, 3))


def _deep_condition():
    def test(count, _):
        return op("LESS", count, [[3]], dtype="bool", shape=(1, 1))

    return while_loop(test, lambda count, x: [op("ADD", count, 1, shape=(1, 1)), _negated(x)], [[0]], given(*SHAPE))


def _delay(**options):
    start = call_once(v=constant(np.ones(SHAPE, np.float32)))
    x = given(*SHAPE)
    old = read("v", *SHAPE)
    update = assign("v", x)
    return Graph(_like("SUB", x, old), effects=[start, update], **options)


def _squared_variable(**options):
    start = call_once(w=constant(np.ones(SHAPE, np.float32)))
    value = read("w", *SHAPE)
    return Graph(_like("ADD", given(*SHAPE), _like("MUL", value, value)), effects=[start], **options)


def _cell_state_read():
    cell = variable(1, 3)
    before = op("NEG", cell, shape=(1, 3))
    y = sequence_lstm(given(*SHAPE), lstm_weights(3, 3) | {"cell_state": cell})
    return [y, before, op("NEG", cell, shape=(1, 3))]


def _unequal_branches():
    return _branching(_negated, lambda x: op("CONCATENATION", x, x, axis=0, shape=(2, 2, 3)))


@cases(
    repeated_result=("litert", "no", "one tensor twice", _repeated_result),
    deep_condition=("litert", "no", "more than one axis", _deep_condition),
    state_in_a_loop=("litert", "unknown", "cleared", lambda: for_loop(3, lambda _, x: [_lstm(x)], given(*SHAPE))),
    state_in_a_branch=("litert", "unknown", "cleared", lambda: _branching(_lstm, _negated)),
    state_read=("litert", "unknown", "reads a fused layer's state", _cell_state_read),
    two_handles=("litert", "unknown", "two handles", _delay),
    value_twice=("litert", "unknown", "value twice", _squared_variable),
    unequal_branches=("tflm", "no", "different shapes", _unequal_branches),
)
def test_what_the_runtime_gets_wrong_is_no_yes(case):
    target, verdict, reason, model = case
    content = build(model())
    found = [layer.targets[target] for layer in nnrun.validate(content, [target], commands=False).layers]
    assert [x.verdict for x in found if reason in (x.reason or "")][:1] == [verdict]
    if runtimes.RUNTIMES[target].is_installed:
        stock = runtimes.run(target, content, CALLS)
        pairs = zip(stock, in_nnrun(content, CALLS), strict=True)
        is_right = (np.allclose(a, b, atol=1e-3) for call in pairs for a, b in zip(*call, strict=True))
        assert isinstance(stock, str) or not all(is_right)


def test_a_result_that_a_branch_repeats_is_copied():
    assert_converts(_repeated_result(), "litert", CALLS)


def test_a_difference_in_one_signature_does_not_hide_a_crash_in_the_next():
    with pytest.raises(nnrun.UnsupportedError, match="LiteRT cannot run"):
        nnrun.convert(build(_delay(signature="a"), _squared_variable(signature="b")), "litert")
