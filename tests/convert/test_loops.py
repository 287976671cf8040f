"""Recurrent layers in each form that converters write."""

import numpy as np
import pytest

import nnrun
from nnrun import limits
from tests.convert.common import assert_converts, mended, names
from tests.convert.test_flex import flex
from tests.harness import cases, given
from tools.builder import Graph, constant, op, placeholder
from tools.builder.keras import gru_cell, keras_layer, lstm_cell
from tools.builder.layers import lstm_weights
from tools.builder.loops import assign, call_once, conditional, extent, for_loop, read, tensor_list, while_loop

LSTM = lstm_cell(lstm_weights(3, 4))
GRU = gru_cell(3, 4)
FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def sequences(*shape):
    return [[x] for x in np.random.default_rng(0).standard_normal((3, *shape), np.float32)]


def layer(cell, form="flex", shape=(None, None, 3), **options):
    return keras_layer(placeholder(*shape, name="x"), cell, form, **options)


@pytest.mark.long
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 32, 3), (3, 33, 3), (1, 256, 3), (2, 275, 3)])
def test_any_length_and_batch(shape):
    assert_converts(layer(GRU), "litert", sequences(*shape))


@pytest.mark.long
@cases(
    lstm=lambda: layer(LSTM),
    last_step=lambda: layer(LSTM, return_sequences=False)[0],
    list_of_inputs=lambda: layer(GRU, "flex_inputs")[0],
    backwards=lambda: layer(GRU, backwards=True)[0],
    stacked=lambda: keras_layer(layer(LSTM)[0], gru_cell(4, 2), "flex")[0],
)
@pytest.mark.parametrize(("target", "unroll"), [("litert", False), ("tflm", False), ("tflm", True)])
def test_flex_layers(case, target, unroll):
    shape = (2, 40, 3) if target == "litert" else (2, 12, 3)
    shapes = {"x": shape} if target == "tflm" else {}
    content = assert_converts(case(), target, sequences(*shape), shapes=shapes, unroll=unroll)
    assert not (unroll and {"WHILE", FUSED, "DYNAMIC_UPDATE_SLICE", "GATHER"} & set(names(content)))


@pytest.mark.parametrize("form", ["slices", "old_slices"])
@pytest.mark.parametrize("cell", [LSTM, GRU], ids=["lstm", "gru"])
def test_growing_slices(cell, form):
    assert "SLICE" not in names(assert_converts(layer(cell, form, (1, 5, 3))[0], "tflm", sequences(1, 5, 3)))


def test_a_mask():
    x = given(2, 6, 3)
    mask = op("GREATER", op("SUM", x, [2], shape=(2, 6)), 0.0, dtype="bool", shape=(2, 6))
    assert FUSED not in names(assert_converts(keras_layer(x, LSTM, "flex", mask=mask)[0], "tflm"))


@pytest.mark.parametrize("target", ["litert", "tflm"])
@cases(
    zeros=lambda: (),
    constants=lambda: [constant(np.ones((2, 4), np.float32))] * 2,
    inputs=lambda: [given(2, 4), given(2, 4)],
)
def test_a_fused_lstm_starts_afresh_on_each_call(case, target):
    content = assert_converts(keras_layer(given(2, 5, 3), LSTM, "flex", initial_state=case())[0], target)
    assert FUSED in names(content)
    assert "WHILE" not in names(content)


@cases(
    cell_is_read=lambda: layer(LSTM, shape=(1, 5, 3)),
    open_batch=lambda: layer(LSTM, shape=(None, 5, 3))[0],
    other_activation=lambda: layer(lstm_cell(lstm_weights(3, 4), "RELU"), shape=(1, 5, 3))[0],
)
def test_what_is_not_fused(case):
    assert FUSED not in names(assert_converts(case(), "litert", sequences(1, 5, 3)))


def test_state_in_variables_carries():
    start = call_once(h=np.zeros((1, 4), np.float32))
    y, last = keras_layer(given(1, 5, 3), GRU, "flex", initial_state=[read("h", 1, 4)])
    for target in "litert", "tflm":
        assert_converts(Graph(y, effects=[start, assign("h", last)]), target)


def test_a_long_fixed_length_runs_in_blocks():
    content = assert_converts(layer(gru_cell(3, 16), shape=(None, 300, 3))[0], "litert", sequences(2, 300, 3)[:1])
    assert names(content).count("WHILE") == 2


def test_a_counter_that_is_data_is_not_renumbered():
    x = placeholder(None, 3)

    def body(i, items, x):
        return tensor_list("SetItem", items, i, op("ADD", op("GATHER", x, i), op("CAST", i, dtype="float32"))), x

    steps = tensor_list("Length", tensor_list("FromTensor", x, [3]))
    items, _ = for_loop(steps, body, tensor_list("Reserve", [3], steps), x)
    assert_converts(tensor_list("Stack", items, [3]), "litert", sequences(70, 3))


def test_an_open_batch_survives_unrolling():
    content = assert_converts(layer(GRU, shape=(None, 4, 3))[0], "litert", sequences(5, 4, 3), unroll=True)
    assert "WHILE" not in names(content)


def test_nested_loops_are_unrolled():
    def outer(i, x):
        return for_loop(op("ADD", i, 1), lambda _, y: [op("TANH", y)], x)

    assert names(assert_converts(for_loop(3, outer, given(4)), "litert", unroll=True)) == ["TANH"] * 6


@cases(
    open_length=(lambda: layer(GRU)[0], "its length is open; fix it with --shape"),
    from_data=(
        lambda: while_loop(lambda x: op("LESS", x, 9.0, dtype="bool"), lambda x: op("ADD", x, 1.0), given()),
        "depends on data",
    ),
    too_long=(lambda: layer(GRU, shape=(1, 20_000, 3))[0], f"the limit is {limits.MOST_OPERATIONS:,}"),
)
def test_what_cannot_be_unrolled(case):
    make, reason = case
    with pytest.raises(nnrun.UnsupportedError, match=rf"layer \d+ \(WHILE\).*{reason}"):
        mended(make(), "litert", unroll=True)


def over_chunks(body, first, x):
    return for_loop(op("FLOOR_DIV", op("ADD", extent(x, 0), 499), 500), body, first, x)[0]


def test_a_list_that_is_short_at_small_sizes_grows():
    x = placeholder(None, 2)
    empty = tensor_list("Reserve", [2], op("FLOOR_DIV", op("ADD", extent(x, 0), 499), 500))
    items = over_chunks(lambda i, items, x: [tensor_list("SetItem", items, i, op("GATHER", x, i)), x], empty, x)
    assert_converts(tensor_list("Stack", items, [2]), "litert", sequences(1200, 2))


def test_a_length_that_is_equal_at_small_sizes_is_still_open():
    total = over_chunks(lambda i, total, x: [op("ADD", total, op("GATHER", x, i)), x], [0.0, 0.0], placeholder(None, 2))
    with pytest.raises(nnrun.UnsupportedError, match="its length is open"):
        mended(total, "litert", unroll=True)


@cases(head=([500, 2], [1, 1], 0), strided=([0, 2], [500, 1], 1))
def test_an_items_shape_is_not_guessed_from_small_sizes(case):
    def body(i, items, x):
        return tensor_list("SetItem", items, i, op("STRIDED_SLICE", x, [0, 0], *case[:2], end_mask=case[2])), x

    items, _ = for_loop(3, body, tensor_list("Reserve", [-1, 2], 3), placeholder(None, 2))
    with pytest.raises(nnrun.UnsupportedError, match="fix the open axes with --shape"):
        mended(tensor_list("Stack", items, [-1, 2]), "litert")


def test_items_that_may_grow_by_broadcasting_need_fixed_axes():
    def body(i, items, total, x):
        return tensor_list("SetItem", items, i, total), op("ADD", total, x), x

    first, x = placeholder(None, name="first"), placeholder(None, name="x")
    items, *_ = for_loop(3, body, tensor_list("Reserve", [-1], 3), first, x)
    stacked = tensor_list("Stack", items, [-1])
    with pytest.raises(nnrun.UnsupportedError, match="known only at some sizes; fix the open axes with --shape"):
        mended(stacked, "litert")
    assert_converts(stacked, "litert", [[*np.eye(2, 4, dtype=np.float32)]], shapes={"first": [4], "x": [4]})


@pytest.mark.parametrize("target", ["litert", "tflm"])
def test_values_that_change_places(target):
    assert_converts(for_loop(3, lambda _, a, b: [flex("Identity", b), flex("Identity", a)], given(3), given(3)), target)


def test_updates_past_the_end_are_still_clamped():
    def body(i, rows, x):
        row = op("RESHAPE", flex("Tanh", op("GATHER", x, i)), [1, 2])
        return op("DYNAMIC_UPDATE_SLICE", rows, row, op("PACK", i, 0, values_count=2)), x

    x = placeholder(None, 2)
    assert_converts(for_loop(extent(x, 0), body, np.zeros((10, 2), np.float32), x)[0], "litert", sequences(40, 2))


def test_lists_in_branches():
    def written(x):
        return tensor_list("SetItem", tensor_list("Reserve", [2], 3), 1, x)

    (items,) = conditional(placeholder(dtype="bool"), lambda _: tensor_list("Reserve", [2], 3), written, placeholder(2))
    calls = [[np.array(flag), np.ones(2, np.float32)] for flag in (True, False)]
    assert_converts(tensor_list("Stack", items, [2]), "litert", calls)
