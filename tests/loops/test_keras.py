"""Recurrent layers in each form that converters write. LiteRT refuses Flex, so it runs the same layer in slices."""

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given, random_calls, run_litert, run_time
from tests.loops.common import add, fallbacks, gather, less, mul, noise
from tools.builder import op
from tools.builder.keras import gru_cell, keras_layer, lstm_cell, simple_cell
from tools.builder.layers import float16_constant, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import extent, for_loop, tensor_list, while_loop

WEIGHTS = lstm_weights(4, 6)
LSTM, GRU = lstm_cell(WEIGHTS), gru_cell(4, 6)
in_every_form = pytest.mark.parametrize("form", ["slices", "old_slices", "update_slice", "flex", "flex_inputs"])


def assert_form_agrees(make, form, calls=None):
    twin = make("slices" if form.startswith("flex") else form)
    assert_agrees(make(form), calls=calls or random_calls(twin), oracle=lambda *inputs: run_litert(twin, [inputs])[0])


@in_every_form
@pytest.mark.parametrize("return_sequences", [True, False])
@cases(lstm=LSTM, gru=GRU)
def test_cells(case, form, return_sequences):
    assert_form_agrees(lambda form: keras_layer(given(2, 5, 4), case, form, return_sequences=return_sequences), form)


@cases(lstm=LSTM, gru=GRU)
def test_last_step_alone(case):
    assert_agrees(keras_layer(given(2, 5, 4), case, "last_step"))


@pytest.mark.parametrize("activation", ["TANH", "RELU"])
def test_simple_cell(activation):
    assert_agrees(keras_layer(given(2, 5, 4), simple_cell(4, 6, activation)))


def test_the_loop_is_the_fused_layer():
    fused = sequence_lstm(given(2, 5, 4), WEIGHTS)
    assert_agrees(keras_layer(given(2, 5, 4), LSTM, "flex")[0], oracle=lambda x: run_litert(fused, [[x]])[0])


def masked_text(form):
    tokens = given(2, 5, dtype="int32", low=0, high=3)
    return keras_layer(gather(random_weights(3, 4), tokens), GRU, form, mask=less(0, tokens), backwards=True)


def bidirectional(form):
    x = given(2, 5, 4)
    forward, backward = keras_layer(x, LSTM, form)[0], keras_layer(x, GRU, form, backwards=True)[0]
    return op("CONCATENATION", forward, op("REVERSE_V2", backward, [1]), axis=2)


@pytest.mark.parametrize("form", ["old_slices", "flex_inputs"])
@cases(
    backwards=lambda form: keras_layer(given(2, 5, 4), LSTM, form, backwards=True),
    masked=lambda form: keras_layer(given(2, 5, 4), LSTM, form, mask=given(2, 5, dtype="bool", low=0)),
    masked_text=masked_text,
    bidirectional=bidirectional,
    stacked=lambda form: keras_layer(keras_layer(given(2, 5, 4), LSTM, form)[0], gru_cell(6, 6), form),
    state_as_inputs=lambda form: keras_layer(given(2, 1, 4), LSTM, form, initial_state=[given(2, 6), given(2, 6)]),
    one_input_for_both_states=lambda form: keras_layer(given(2, 5, 4), LSTM, form, initial_state=[given(2, 6)] * 2),
    float16_weights=lambda form: keras_layer(given(2, 5, 4), GRU, form, store=float16_constant),
)
def test_layers(case, form):
    assert_form_agrees(case, form)


def test_weights_that_are_model_inputs():
    assert_agrees(keras_layer(given(2, 5, 4), GRU, "old_slices", store=run_time))


@in_every_form
def test_open_batch_and_time(form):
    calls = [[noise(*shape, 4)] for shape in [(1, 1), (2, 7), (1, 40), (3, 2), (2, 7)]]
    assert_form_agrees(lambda form: keras_layer(given(None, None, 4), GRU, form), form, calls)


def test_declared_shapes_are_not_trusted():
    output = keras_layer(given(2, 5, 4), LSTM)[0]
    output.shape = (1, 1, 1)
    assert_agrees(output)


def reserve(length):
    return tensor_list("Reserve", [-1, 3], length)


def stack(items):
    return tensor_list("Stack", items, [-1, 3])


def get(items, index):
    return tensor_list("GetItem", items, index, [-1, 3])


def put(items, index, item):
    return tensor_list("SetItem", items, index, item)


def listed(x):
    return tensor_list("FromTensor", x, [-1, 3])


def scaled_rows(items, x, factor, iterations=4):
    return for_loop(iterations, lambda i, items, x: [put(items, i, mul(gather(x, i), factor)), x], items, x)[0]


def one_reserve_for_two_loops(x):
    blank = reserve(extent(x, 0))
    return [stack(scaled_rows(blank, x, 2.0)), stack(scaled_rows(blank, x, 3.0))]


def running_sum(i, items):
    return [put(items, add(i, 1), add(get(items, i), get(items, add(i, 1))))]


def read_after_write(i, items, total):
    written = put(items, i, total)
    return [written, add(total, get(items, i))]


def swap_ends(i, items):
    mirror = op("SUB", 3, i)
    return [put(put(items, i, get(items, mirror)), mirror, get(items, i))]


@cases(
    round_trip=(lambda x: stack(listed(x)), lambda x: [x]),
    length=(lambda x: tensor_list("Length", reserve(extent(x, 0))), lambda x: [np.int32(4)]),
    item=(lambda x: get(listed(x), 2), lambda x: [x[2]]),
    write_keeps_the_tensor=(lambda x: [stack(put(listed(x), 0, gather(x, 3))), x], lambda x: [x[[3, 1, 2, 3]], x]),
    never_written=(lambda x: add(x, tensor_list("Stack", reserve(4), [2, 3])), lambda x: [x]),
    partly_written=(lambda x: stack(scaled_rows(reserve(4), x, 1.0, 2)), lambda x: [np.concat([x[:2], 0 * x[2:]])]),
    one_reserve_for_two_loops=(one_reserve_for_two_loops, lambda x: [2 * x, 3 * x]),
    rows_read_back=(lambda x: stack(for_loop(3, running_sum, listed(x))[0]), lambda x: [x.cumsum(0)]),
    two_writes_an_iteration=(lambda x: stack(for_loop(2, swap_ends, listed(x))[0]), lambda x: [x[::-1]]),
    old_row_read_late=(
        lambda x: for_loop(4, read_after_write, listed(x), gather(x, 0))[1],
        lambda x: [x[0] + x.sum(0)],
    ),
)
def test_lists(case):
    make, oracle = case
    assert_agrees(make(given(4, 2, 3)), oracle=oracle)


def test_list_filled_to_a_length_from_data():
    x, length = given(4, 2, 3), given(dtype="int32")
    calls = [[noise(4, 2, 3), np.array(length, np.int32)] for length in (4, 1, 3)]
    model = stack(scaled_rows(reserve(4), x, 1.0, length))
    assert_agrees(model, calls=calls, oracle=lambda x, length: [np.concat([x[:length], 0 * x[length:]])])


def test_list_reserved_to_a_length_from_data_falls_back():
    x, length = given(4, 2, 3), given(dtype="int32", low=1, high=5)
    model = stack(scaled_rows(reserve(length), x, 1.0, length))
    assert_agrees(model, oracle=lambda x, length: [x[:length]], fallback=True)
    assert [layer.op for layer in fallbacks(model)] == ["FlexTensorListReserve"]


def test_list_of_integers():
    def body(i, items):
        return [add(i, 1), tensor_list("SetItem", items, i, mul(i, i), dtype="int32")]

    blank = tensor_list("Reserve", np.int32([]), 4, dtype="int32")
    squares = tensor_list("Stack", while_loop(lambda i, _: less(i, 4), body, 0, blank)[1], np.int32([]), dtype="int32")
    assert_agrees(add(squares, given(4, dtype="int32")), oracle=lambda x: [x + np.int32([0, 1, 4, 9])])
