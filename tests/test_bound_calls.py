"""Calls whose binding is remembered give what the first one did, and scale real values in the native call."""

import warnings

import numpy as np
import pytest

import nnrun
from tests.harness import BACKENDS, quantization
from tests.samples import LSTM_CELL
from tests.test_stream import running_sums
from tools.builder import Graph, build, loops, op, placeholder
from tools.builder.layers import lstm_weights, sequence_lstm

on_both_backends = pytest.mark.parametrize("backend", BACKENDS)


def passing_through(dtype="int8", *shape):
    x = placeholder(*shape or (1, 5), name="x", dtype=dtype, quantization=quantization(dtype, 0.5, 3))
    return Graph({"y": op("RESHAPE", x, [-1], quantization=x.quantization)})


@on_both_backends
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("given", ["float32", "float64", "float16", ">f4"])
def test_real_values_are_rounded_clipped_and_counted(dtype, given, backend):
    model = nnrun.load(build(passing_through(dtype)), backend)
    limits = np.iinfo(dtype)
    for _ in range(2):
        with pytest.warns(nnrun.ClippingWarning, match=r"2 of 5 values .* 'x'"):
            y = model.run(np.array([0.25, -0.75, 1.1, np.inf, -60000], given))["y"]
        assert y.tolist() == [0.5, -1, 1, (limits.max - 3) / 2, (limits.min - 3) / 2]
        with warnings.catch_warnings(action="error"):
            assert model.run(np.ones(5, given))["y"].tolist() == [1] * 5


@on_both_backends
def test_stored_and_real_values_take_turns(backend):
    content = build(passing_through("int8", 1, None))
    real, raw = (nnrun.load(content, backend, raw=raw).session() for raw in (False, True))
    for length in 2, 70, 2:
        for x in np.full((1, length), 7, np.int8), np.full((1, length), 2.0), np.full((1, length), 2):
            assert real.run(x)["y"].tolist() == [2] * length
            assert raw.run(x=x)["y"].tolist() == [7] * length


@on_both_backends
def test_nan_and_clipping_are_reported_before_the_state_moves(backend):
    start = loops.call_once(calls=np.float32(0))
    count = loops.assign("calls", op("ADD", loops.read("calls"), 1.0))
    outputs = dict(passing_through().outputs) | {"calls": loops.read("calls")}
    session = nnrun.load(build(Graph(outputs, effects=[start, count])), backend).session()
    assert session.run(np.ones((1, 5), np.float32))["calls"] == 1
    with pytest.raises(nnrun.InputError, match=r"'x'.*nan at \[0,3\]"):
        session.run(np.float32([[1, 1, 1, np.nan, 1]]))
    with warnings.catch_warnings(action="error"), pytest.raises(nnrun.ClippingWarning):
        session.run(np.full((1, 5), 999, np.float32))
    with pytest.warns(nnrun.ClippingWarning, match="5 of 5"):
        outputs = session.run(np.full((1, 5), 999, np.float32))
    assert (outputs["calls"], outputs["y"].tolist()) == (2, [62] * 5)


@pytest.mark.parametrize(("dtype", "value"), [("float32", 1e300), ("float16", 65520.0), ("int32", 0.5)])
@pytest.mark.parametrize("length", [1, 2, 100])
def test_a_remembered_call_still_checks_values(dtype, value, length):
    model = nnrun.load(build(op("CAST", placeholder(length, name="x", dtype=dtype), dtype="float32")))
    model.run(np.ones(length))
    with pytest.raises(nnrun.InputError, match="cannot hold the value"):
        model.run(np.full(length, value))


def test_outputs_are_the_callers_own():
    model = nnrun.load(build(op("NEG", placeholder(2, name="x"))))
    first, second = (model.run(np.full(2, n, np.float32))["output_0"] for n in (1, 2))
    assert (first.tolist(), second.tolist()) == ([-1, -1], [-2, -2])


def test_a_session_follows_its_state_to_another_batch_size_and_back():
    session = nnrun.load(build(sequence_lstm(placeholder(None, None, 3), lstm_weights(3, 4)))).session()
    results = []
    for batch in 2, 3, 2:
        session.reset()
        x = np.ones((batch, 1, 3), np.float32)
        results.append([session.run(x)["output_0"][0].tolist() for _ in range(2)])
        assert np.any(next(iter(session.state.values().values())))
    assert results[0] == results[2]
    assert results[0][0] != results[0][1]


@pytest.mark.parametrize("threads", [1, 2])
def test_sequences_of_different_lengths_give_lists(threads):
    model = nnrun.load(build(sequence_lstm(placeholder(None, None, 3), lstm_weights(3, 4))), threads=threads)
    sequences = [np.random.default_rng(length).normal(size=(length, 3)) for length in (5, 1, 60, 5)]
    (results,) = model.run(sequences).values()
    assert isinstance(results, list)
    for sequence, result in zip(sequences, results, strict=True):
        np.testing.assert_array_equal(result, model.run(sequence)["output_0"], strict=True)
    with pytest.raises(nnrun.InputError, match=r"\[2,7\].*sequence 1,"):
        model.run([np.ones((4, 3)), np.ones((2, 7))])


def test_lists_for_several_inputs_go_together():
    x, y = (placeholder(1, None, name=name) for name in "xy")
    model = nnrun.load(build(Graph({"sum": op("ADD", x, y)})))
    sums = model.run(x=[[1], [1, 2]], y=[[10], [10, 20]])["sum"]
    assert [part.tolist() for part in sums] == [[[11]], [[11, 22]]]
    with pytest.raises(nnrun.InputError, match="same number of sequences"):
        model.run(x=[[1], [1, 2]], y=[[1], [1, 2], [1]])


def test_rows_of_different_lengths_do_not_fit_fixed_axes():
    with pytest.raises(nnrun.InputError, match="rows of different lengths"):
        nnrun.load(LSTM_CELL).run([[1] * 8, [1] * 7])


def test_a_stream_gives_the_same_frame_by_frame(tmp_path):
    for model, feed in (
        (nnrun.load(LSTM_CELL), None),
        (nnrun.load(build(running_sums())), {"next_h": "h", "next_c": "c"}),
    ):
        name = model.inputs[0].name if feed is None else "x"
        frames = np.random.default_rng(0).normal(size=(6, model.entry.inputs[name].size)).astype(np.float32)
        whole = nnrun.Stream(model, feed).run({name: frames})
        stream = nnrun.Stream(model, feed)
        for _ in range(2):
            stream.reset()
            parts = [stream.run(frame) for frame in frames[:3]]
            stream.save(tmp_path / "state.npz")
            stream.load(tmp_path / "state.npz")
            parts += [stream.run({name: frame}) for frame in frames[3:]]
            np.testing.assert_equal({key: np.concatenate([part[key] for part in parts]) for key in whole}, whole)


def test_a_stream_does_not_warn_of_its_own_state():
    x, total = (placeholder(1, 2, name=name) for name in ("x", "total"))
    stored = op("QUANTIZE", total, dtype="int8", quantization=quantization())
    following = op("ADD", op("DEQUANTIZE", stored, dtype="float32"), x, shape=(1, 2))
    stream = nnrun.Stream(nnrun.load(build(Graph({"next": following}))))
    with warnings.catch_warnings(action="error"):
        assert [stream.run(x=np.full((1, 2), 9.0))["next"].min() > 8 for _ in range(3)] == [True] * 3


def test_a_later_frame_whose_output_cannot_be_fed():
    x = placeholder(2, name="x")
    found = placeholder(2, 1, name="found", dtype="int64")
    positive = op("WHERE", op("GREATER", x, 0.0, dtype="bool"), dtype="int64")
    stream = nnrun.Stream(nnrun.load(build(Graph({"next": positive, "last": op("NEG", found)}))), {"next": "found"})
    stream.run(x=np.ones(2))
    with pytest.raises(nnrun.InputError, match="cannot feed"):
        stream.run(x=np.zeros(2))


@on_both_backends
@pytest.mark.parametrize("inner", [None, quantization(scale=7.0)])
def test_an_output_has_its_declared_scale_whatever_a_subgraph_says(inner, backend):
    x = placeholder(2, name="x", dtype="int8", quantization=quantization())
    (y,) = loops.conditional(True, *[lambda y: op("REVERSE_V2", y, [0], quantization=inner)] * 2, x)
    y.quantization = quantization(scale=0.5, zero_point=1)
    assert nnrun.load(build(y), backend).run(np.int8([3, 5]))["output_0"].tolist() == [2, 1]
