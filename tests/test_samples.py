"""Arrays that hold many samples."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import nnrun
from tests.harness import cases, quantized
from tests.samples import ATTENTION, LSTM_CELL, WAVEFORM
from tools.builder import build, op, placeholder
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.quantized import quantized_dense


def assert_joined(outputs, singles):
    for name, array in outputs.items():
        np.testing.assert_allclose(array, np.concatenate([single[name] for single in singles])[: len(array)], atol=1e-5)


@pytest.mark.parametrize("backend", ["native", "reference"])
@cases(
    fused=lambda: WAVEFORM,
    one_step=lambda: LSTM_CELL,
    attention=lambda: ATTENTION,
    time_major=lambda: build(sequence_lstm(placeholder(4, 2, 3), lstm_weights(3, 5), time_major=True)),
    loop=lambda: build(keras_layer(placeholder(1, 4, 3), lstm_cell(lstm_weights(3, 5)), "slices")),
    quantized=lambda: build(quantized_dense(quantized(1, 7), 3)),
)
def test_each_sample_runs_from_fresh_state(case, backend):
    model = nnrun.load(case(), backend=backend)
    samples = np.random.default_rng(0).uniform(-1, 1, (101 if backend == "native" else 3, *model.inputs[0].shape))
    outputs = model.run(samples)
    singles = list(map(model.run, samples))
    assert all(len(array) == len(samples) * len(singles[0][name]) for name, array in outputs.items())
    assert_joined(outputs, singles)


@cases(
    fused=lambda x: sequence_lstm(x, lstm_weights(3, 5)),
    loop=lambda x: keras_layer(x, lstm_cell(lstm_weights(3, 5)), "slices"),
    attention=lambda x: op("BATCH_MATMUL", op("SOFTMAX", op("BATCH_MATMUL", x, x, adj_y=True), beta=1.0), x),
    through_a_reshape=lambda x: op("RESHAPE", dense(x, 2), [3, 8]),
)
def test_a_baked_in_batch_is_padded(case):
    model = nnrun.load(build(case(placeholder(3, 4, 3))))
    samples = np.random.default_rng(0).normal(size=(9, 4, 3))
    outputs = model.run(samples[:7])
    assert {len(array) for array in outputs.values()} == {7}
    assert_joined(outputs, list(map(model.run, np.split(samples, 3))))


@cases(
    mean_over_the_batch=lambda x: op("SUB", x, op("MEAN", x, [0])),
    reversed_batch=lambda x: op("REVERSE_V2", x, [0]),
    time_on_axis_0=lambda x: sequence_lstm(x, lstm_weights(3, 5), time_major=True),
    rows_mixed_by_a_reshape=lambda x: op("RESHAPE", op("FULLY_CONNECTED", x, random_weights(3, 9), None), [3, 4]),
)
def test_rows_that_affect_one_another_are_never_padded(case):
    with pytest.raises(nnrun.InputError, match="multiple of 3"):
        nnrun.load(build(case(placeholder(3, 4, 3)))).run(np.zeros((7, 4, 3)))


def row_numbers(x):
    rows = op("GATHER", op("SHAPE", x, dtype="int32", out_type="INT32"), 0)
    return op("CAST", op("RESHAPE", op("RANGE", 0, rows, 1), [-1, 1]), dtype="float32")


@pytest.mark.parametrize(
    ("layer", "in_pieces"),
    [
        (lambda x: dense(x, 2), True),
        (lambda x: op("SUB", x, op("MEAN", x, [0])), False),
        (lambda x: op("ADD", x, row_numbers(x)), False),
    ],
    ids=["dense", "mixing", "numbered"],
)
def test_a_large_open_batch_is_split_only_where_that_changes_nothing(layer, in_pieces):
    model = nnrun.load(build(layer(placeholder(None, 3, name="x"))))
    x = np.random.default_rng(0).normal(size=(9999, 3))
    blocks = [block for block, _ in model.run_in_blocks({"x": x})]
    assert (len(blocks) > 1) == in_pieces
    assert_joined(model.run(x), blocks)


def test_a_bad_sample_is_named():
    model = nnrun.load(build(op("GATHER", random_weights(5, 2), placeholder(1, 3, dtype="int32"))))
    tokens = np.ones((300, 3))
    tokens[217, 1] = 5
    with pytest.raises(nnrun.RunError, match=r"index 5 at position \[0,1\].*call 217"):
        model.run(tokens)
    tokens[217, 1] = 0.5
    with pytest.raises(nnrun.InputError, match=r"0.5 at \[217,1\]"):
        model.run(tokens)


def test_inputs_must_hold_as_many_samples_as_each_other():
    model = nnrun.load(build(op("ADD", placeholder(1, 2, name="a"), placeholder(1, 2, name="b"))))
    with pytest.raises(nnrun.InputError, match="same number of samples"):
        model.run(a=np.ones((4, 2)), b=np.ones((5, 2)))


def test_a_model_pickles_with_its_settings():
    model = nnrun.load(WAVEFORM, dim_correction=False)
    wave = np.ones((1, 64, 1))
    assert pickle.loads(pickle.dumps(model)).settings == model.settings
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_equal(pool.submit(model.run, wave).result(), model.run(wave))
