"""Layers with a state of their own keep it, whatever happens to their batch size or their subgraph."""

import numpy as np
import pytest

import nnrun
from tests.convert.common import assert_converts, in_nnrun, mended
from tests.harness import assert_same_results, cases
from tools.builder import build, op, placeholder
from tools.builder.layers import lstm_weights, sequence_lstm, step_lstm
from tools.builder.loops import conditional, extent, for_loop, tensor_list


def calls_of(*shape):
    return [[x] for x in np.random.default_rng(0).uniform(-1, 1, (3, *shape)).astype(np.float32)]


def through_a_list(x):
    stacked = tensor_list("Stack", tensor_list("FromTensor", op("TANH", x), [5, 3]), [5, 3])
    stacked.shape = x.shape
    return stacked


@pytest.mark.parametrize("target", ["litert", "tflm"])
@cases(direct=lambda x: x, later=lambda x: op("TANH", x, shape=x.shape), through_a_list=through_a_list)
def test_a_state_gets_the_batch_size_that_is_fixed(case, target):
    model = sequence_lstm(case(placeholder(None, 5, 3, name="x")), lstm_weights(3, 4))
    assert_converts(model, target, calls_of(2, 5, 3), shapes={"x": (2, 5, 3)})


@pytest.mark.parametrize("length", [5, 40])
def test_a_loop_that_collects_rows_keeps_one_state(length):
    def body(i, rows, collected):
        y = step_lstm(op("GATHER", rows, i, shape=(1, 3)), lstm_weights(3, 4))
        return [rows, tensor_list("SetItem", collected, i, y)]

    x = placeholder(None, 1, 3)
    _, collected = for_loop(extent(x, 0), body, x, tensor_list("Reserve", [1, 4], extent(x, 0)))
    content = build(tensor_list("Stack", collected, [1, 4]))
    calls = calls_of(length, 1, 3)
    assert_same_results(in_nnrun(mended(content, "litert"), calls), in_nnrun(content, calls), "converted")


def test_unrolling_does_not_divide_a_state_among_branches():
    def body(_, x):
        flag = op("GREATER", op("MEAN", x, [0, 1]), -9.0, dtype="bool")
        return conditional(flag, lambda y: step_lstm(y, lstm_weights(3, 3)), lambda y: op("NEG", y), x)

    with pytest.raises(nnrun.UnsupportedError, match=r"\(LSTM\).*its state would be divided"):
        mended(for_loop(2, body, placeholder(1, 3)), "litert", unroll=True)
