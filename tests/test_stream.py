"""Streams, and their state files."""

import numpy as np
import pytest

import nnrun
from tests.samples import LSTM_CELL, WAVEFORM, saved
from tools.builder import Graph, build, loops, op, placeholder
from tools.builder.layers import lstm_weights, sequence_lstm


def running_sums():
    """Two states of one shape, so that only the user can pair them with the outputs."""
    x, h, c = (placeholder(1, 2, name=name) for name in "xhc")
    return Graph({"next_c": op("ADD", c, h, shape=(1, 2)), "next_h": op("ADD", h, x, shape=(1, 2))})


def test_hidden_state_is_carried():
    model = nnrun.load(LSTM_CELL)
    frames = np.random.default_rng(0).normal(size=(200, 8))
    session = model.session()
    expected = np.concatenate([session.run(frame)["output"] for frame in frames])
    np.testing.assert_array_equal(nnrun.Stream(model).run(frames)["output"], expected)


def test_the_only_possible_pairing_is_found():
    x = placeholder(1, 2, name="x")
    total = placeholder(1, 1, name="total")
    updated = op("ADD", total, op("SUM", x, [1], keep_dims=True), shape=(1, 1))
    model = nnrun.load(build(Graph({"sum": updated, "y": op("TANH", x, shape=(1, 2))})))
    assert nnrun.Stream(model).run(x=np.ones((3, 2)))["sum"].ravel().tolist() == [2, 4, 6]


def test_an_unclear_pairing_is_asked_for(cli):
    np.save("x.npy", np.ones((4, 2)))
    arguments = "infer", saved(running_sums()), "-i", "x=x.npy", "--stream"
    assert "--feed OUTPUT=h" in cli(*arguments, code=2).stderr
    cli(*arguments, "--feed", "next_h=h", "-o", "next_c=c.npy")
    assert np.load("c.npy")[:, 0].tolist() == [0, 1, 3, 6]


@pytest.mark.parametrize(("window", "hop"), [(4, 4), (4, 3), (4, 9)])
def test_a_resumed_stream_equals_an_unbroken_one(cli, window, hop):
    model = saved(sequence_lstm(placeholder(1, 4, 3), lstm_weights(3, 5)))
    rows = np.random.default_rng(0).normal(size=(61, 3))

    def outputs(part, *state):
        np.save("in.npy", part)
        cli("infer", model, "-i", "in.npy", "--stream", "--window", window, "--hop", hop, "-o", "out.npy", *state)
        return np.load("out.npy")

    first = outputs(rows[:23], "--save-state", "state.npz")
    second = outputs(rows[23:], "--load-state", "state.npz")
    np.testing.assert_array_equal(np.concatenate([first, second]), outputs(rows))


def test_fed_state_is_saved_too(tmp_path):
    first, second = (nnrun.Stream(nnrun.load(build(running_sums())), {"next_h": "h", "next_c": "c"}) for _ in range(2))
    first.run(np.ones((3, 2)))
    first.save(tmp_path / "state.npz")
    second.load(tmp_path / "state.npz")
    assert second.run(np.ones((1, 2)))["next_c"].tolist() == [[6, 6]]


def test_state_of_another_model_or_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "state.npz"
    nnrun.Stream(nnrun.load(LSTM_CELL)).save(path)
    with pytest.raises(nnrun.InputError, match="another model"):
        nnrun.Stream(nnrun.load(WAVEFORM)).load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(nnrun.InputError, match="not a whole"):
        nnrun.Stream(nnrun.load(LSTM_CELL)).load(path)


def test_an_open_batch_axis_holds_frames():
    total = op("ADD", placeholder(None, 1, name="x"), placeholder(None, 1, name="sum"), shape=(None, 1))
    model = nnrun.load(build(Graph({"total": total})))
    assert nnrun.Stream(model).run(x=np.ones((3, 1)))["total"].ravel().tolist() == [1, 2, 3]
    assert nnrun.Stream(model).run(x=np.ones((3, 2, 1)))["total"].ravel().tolist() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(("window", "hop"), [(64, -8), (64, 0), (-1, None), (64, 32.0), (None, 8)])
def test_a_window_and_its_hop_are_counts(window, hop):
    with pytest.raises(nnrun.InputError, match=r"window|hop"):
        nnrun.Stream(nnrun.load(WAVEFORM), window=window, hop=hop)


def test_frames_are_given_as_to_a_model():
    model = nnrun.load(LSTM_CELL)
    frames = np.ones((3, 8))
    np.testing.assert_equal(next(nnrun.Stream(model).run_in_blocks(frames))[0], nnrun.Stream(model).run(frames))
    with pytest.raises(nnrun.InputError):
        nnrun.Stream(model).run(frames, frames)


def test_rows_that_a_stream_leaves_out_are_reported(cli):
    np.save("long.npy", np.ones(100))
    np.save("short.npy", np.ones(30))
    stream = "infer", WAVEFORM, "--stream", "--window", "64", "-i"
    assert "last 36 of 100 rows" in cli(*stream, "long.npy").stderr
    assert "fewer than a window" in cli(*stream, "short.npy", code=2).stderr
    assert "rows" not in cli(*stream, "long.npy", "--save-state", "s.npz").stderr
    assert "last 2 of 66 rows" in cli(*stream, "short.npy", "--load-state", "s.npz").stderr


def test_windows_never_become_the_steps_of_one_sequence(cli):
    np.save("x.npy", np.arange(12.0))
    cli("infer", saved(op("CUMSUM", placeholder(1, None, 3), 1)), "-i", "x.npy", "--window", "3", "-o", "y.npy")
    assert np.load("y.npy").tolist() == np.arange(12.0).reshape(4, 1, 3).tolist()


def test_an_output_feeds_the_input_of_its_name():
    x, h, c = (placeholder(1, 2, name=name) for name in "xhc")
    outputs = {"c": op("ADD", c, h, shape=(1, 2)), "h": op("ADD", h, x, shape=(1, 2)), "y": op("NEG", c, shape=(1, 2))}
    model = nnrun.load(build(Graph(outputs, signature="step")))
    assert nnrun.Stream(model).run(x=np.ones((4, 2)))["c"][:, 0].tolist() == [0, 1, 3, 6]


@pytest.mark.parametrize("batch", [1, None])
def test_many_frames_for_resource_variables_need_a_choice(cli, batch):
    start = loops.call_once(total=np.zeros((1, 1), np.float32))
    x = placeholder(batch, 1)
    total = op("ADD", loops.read("total", 1, 1), x)
    model = saved(Graph(total, effects=[start, loops.assign("total", total)]))
    np.save("x.npy", [[1], [2], [3]])
    assert "--no-stream" in cli("infer", model, "-i", "x.npy", code=2).stderr
    assert "1 3 6" in cli("infer", model, "-i", "x.npy", "--stream").stdout
    assert "1 2 3" in cli("infer", model, "-i", "x.npy", "--no-stream").stdout
    cli("infer", model)
    cli("infer", saved(Graph(total, effects=[start])), "-i", "x.npy")  # Only read, so it is a weight.
