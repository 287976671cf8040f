"""nnrun.load, Model and Session."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnrun
from nnrun import limits
from nnrun.graph import correct_dimensions
from nnrun.support.documents import junit
from tests.harness import cases, run
from tests.samples import LSTM_CELL, SQUARE_WAVE, WAVEFORM
from tools.builder import Graph, build, op, placeholder
from tools.builder.layers import lstm_weights, sequence_lstm

BACKENDS = pytest.mark.parametrize("backend", ["native", "reference"])


def only(outputs):
    (array,) = outputs.values()
    return array


def difference(dtype="float32"):
    return nnrun.load(build(op("SUB", placeholder(2, dtype=dtype, name="a"), placeholder(2, dtype=dtype, name="b:0"))))


def open_lstm(backend):
    return nnrun.load(build(sequence_lstm(placeholder(None, None, 3), lstm_weights(3, 5))), backend=backend)


@BACKENDS
def test_run_starts_fresh_and_a_session_carries_state(backend):
    model = nnrun.load(LSTM_CELL, backend=backend)
    frame = np.ones((1, 8))
    first = only(model.run(frame))
    session = model.session()
    np.testing.assert_array_equal(only(model.run(frame)), first)
    np.testing.assert_array_equal(only(session.run(frame)), first)
    assert np.abs(only(session.run(frame)) - first).max() > 0.01
    session.reset()
    np.testing.assert_array_equal(only(session.run(frame)), first)


@BACKENDS
def test_state_survives_a_change_of_length_but_not_of_batch(backend):
    model = open_lstm(backend)
    x = np.random.default_rng(0).normal(size=(2, 9, 3))
    session = model.session()
    pieces = [only(session.run(piece)) for piece in np.split(x, [2, 3], axis=1)]
    np.testing.assert_allclose(np.concatenate(pieces, 1), only(model.run(x)), atol=1e-6)
    with pytest.raises(nnrun.RunError, match="batch size"):
        session.run(x[:1])
    session.reset()
    np.testing.assert_allclose(only(session.run(x[:1])), only(model.run(x))[:1], atol=1e-6)


def test_eight_threads_share_one_model():
    model = open_lstm("native")
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=(1 + n % 2, 20 + n % 7, 3)) for n in range(400)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(model.run, samples))
    for sample, result in zip(samples, results, strict=True):
        np.testing.assert_array_equal(only(result), only(model.run(sample)))


def test_inputs_are_bound_by_name():
    model = difference()
    assert [str(info) for info in model.inputs] == ["a: float32[2]", "b:0: float32[2]"]
    assert only(model.run({"b:0": [1, 1]}, a=[5, 3])).tolist() == [4, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [3, 4]), "Name each input"),
        (({"a": [1, 2]},), "No value is given for 'b:0'"),
        (({"a": [1, 2], "b": [1, 2]},), "no input 'b'"),
        (({"a": [1, 2], "b:0": [1, 2, 3]},), r"\[2\], but the array given is \[3\]"),
        (({"a": [1, 2], "b:0": [1, 1e39]},), r"cannot hold the value 1e\+39 at \[1\]"),
        (({"a": [1, 2], "b:0": ["x", "y"]},), "not numbers"),
        (({"a": [1, 2], "b:0": [1j, 2]},), "complex"),
        (({"a": [1, 2], "b:0": [[1], [1, 2]]},), "different lengths"),
    ],
)
def test_wrong_inputs_are_named(arguments, message):
    with pytest.raises(nnrun.InputError, match=message):
        difference().run(*arguments)


@pytest.mark.parametrize("value", [0.5, 2**31, np.nan])
def test_integer_inputs_take_only_what_they_can_hold(value):
    model = difference("int32")
    assert only(model.run({"a": [7.0, 2.0], "b:0": [1, 1]})).tolist() == [6, 1]
    with pytest.raises(nnrun.InputError, match="cannot hold"):
        model.run({"a": [value, 0], "b:0": [1, 1]})


@pytest.mark.parametrize(
    ("shape", "least_rank", "corrected"),
    [((1, 1, 3, 2), 2, (3, 2)), ((1, 2, 1), 0, (2, 1)), ((4, 1), 2, (4, 1)), ((1, 4), 2, (1, 4)), ((1, 1), 0, ())],
)
def test_dimension_correction_drops_leading_ones_only(shape, least_rank, corrected):
    assert correct_dimensions(shape, least_rank) == corrected


def test_leading_ones_are_added_or_dropped_unless_correction_is_off():
    wave = np.load(SQUARE_WAVE).reshape(1, 64, 1)
    expected = only(nnrun.load(WAVEFORM, dim_correction=False).run(wave))
    for array in wave[0], wave[None, None]:
        np.testing.assert_array_equal(only(nnrun.load(WAVEFORM).run(array)), expected, strict=True)
        with pytest.raises(nnrun.InputError, match="Dimension correction, which is off"):
            nnrun.load(WAVEFORM, dim_correction=False).run(array)
    with pytest.raises(nnrun.InputError, match="transposed"):
        nnrun.load(WAVEFORM).run(wave.transpose(0, 2, 1))


def test_an_open_size_that_the_model_cannot_take_names_the_layer():
    model = nnrun.load(build(op("RESHAPE", placeholder(1, None), [2, -1])))
    with pytest.raises(nnrun.RunError, match=r"\[1,3\]: in layer 0 \(RESHAPE\)"):
        model.run(np.zeros((1, 3)))


@pytest.mark.parametrize(
    ("layer", "length"),
    [
        (lambda x: op("STRIDED_SLICE", x, [0, 2], [0, 3], [1, 1], end_mask=1, shrink_axis_mask=2), 3),
        (lambda x: op("ADD", op("RESHAPE", x, [-1, 37]), np.ones(37, np.float32)), 37),
        (lambda x: op("SLICE", x, [0, 0], [1, 400]), 512),
    ],
)
def test_a_model_is_not_judged_at_a_length_that_nobody_asked_for(layer, length):
    content = build(layer(placeholder(None, None, name="x")))
    assert nnrun.validate(content).supported
    model = nnrun.load(content)
    assert model.random_inputs()["x"].shape == (1, length)
    interpreter = nnrun.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    with pytest.raises(nnrun.RunError, match=r"shape \[1,1\]"):
        interpreter.invoke()
    assert run(interpreter, [[np.ones((1, length), np.float32)]])[0][0].size


@pytest.mark.parametrize("shape", [(1, None, 1), (None, None, 1), (None, 1), (1, None, 1, 1), (1, None)])
def test_a_vector_is_one_sequence(shape):
    axis = len(shape) - 1 - shape[::-1].index(None)
    assert only(nnrun.load(build(op("CUMSUM", placeholder(*shape), axis))).run([1, 2, 3])).ravel().tolist() == [1, 3, 6]


def test_steps_never_become_sequences_of_one_step():
    with pytest.raises(nnrun.InputError, match=r"\[1,\?,1,3\]"):
        nnrun.load(build(op("CUMSUM", placeholder(1, None, 1, 3), 1))).run(np.ones((5, 3)))


def test_a_file_whose_input_is_no_tensor_of_numbers_gets_a_report():
    text = placeholder(1, dtype="variant", name="path")
    report = nnrun.validate(build(Graph(op("TANH", placeholder(1)), signature="infer"), Graph(text, signature="save")))
    assert [layer.supported for layer in report.layers] == [True]
    assert not report.supported and "'path' is not a tensor of numbers" in report.notes[-2]


def test_several_signatures_need_a_choice():
    content = build(*(Graph(op(name, placeholder(1)), signature=name) for name in ("SQUARE", "SQRT")))
    assert only(nnrun.load(content, signature="SQRT").run([9])) == 3
    with pytest.raises(nnrun.InputError, match="'SQUARE', 'SQRT'"):
        nnrun.load(content).run([9])
    with pytest.raises(nnrun.InputError, match="no signature 'other'"):
        nnrun.load(content, signature="other")


@BACKENDS
def test_shapes_that_depend_on_data_fall_back_visibly(backend):
    content = build(
        op("SQUARE", op("RESHAPE", op("SQRT", placeholder(6, name="x")), placeholder(2, dtype="int32", name="to")))
    )
    assert [layer.backend for layer in nnrun.validate(content).layers] == ["native", "reference", "native"]
    model = nnrun.load(content, backend=backend)
    for shape in (2, 3), (6, 1):
        np.testing.assert_array_equal(only(model.run(x=np.full(6, 4), to=shape)), np.full(shape, 4))
    with pytest.raises(nnrun.RunError, match="RESHAPE"):
        model.run(x=np.ones(6), to=(4, 4))


def test_a_length_that_nnrun_does_not_find_is_no_refusal():
    content = build(op("RESHAPE", placeholder(1, None, None, 3), [1, 48 * 67, 3]))
    report = nnrun.validate(content)
    assert report.supported and "other lengths" in report.layers[0].reason
    assert nnrun.load(content).run(np.ones((1, 48, 67, 3)))["output_0"].shape == (1, 48 * 67, 3)
    with pytest.raises(nnrun.RunError, match=r"shape \[1,2,2,3\]"):
        nnrun.load(content).run(np.ones((1, 2, 2, 3)))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: op("CONV_2D", x, np.ones((2, 1, 1, 5), np.float32), None, stride_w=1, stride_h=1),
        lambda x: op("ADD", x, np.ones(5, np.float32)),
    ],
)
def test_a_fault_at_every_length_is_refused(layer):
    assert not nnrun.validate(build(layer(placeholder(1, None, None, 3)))).supported


def test_a_model_past_a_limit_gets_a_report(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ARENA_BYTES", 100)
    report = nnrun.validate(build(op("ABS", placeholder(1000))), ["litert"])
    assert not report.supported and "the limit is 100" in report.notes[-1]
    assert 'failures="1"' in junit([report], {})


@cases(
    infer=lambda path, _: nnrun.infer(path),
    compare=lambda path, _: nnrun.compare(path),
    evaluate=lambda path, _: nnrun.evaluate(path, np.ones((2, 3)), [0, 1]),
    twin=lambda path, model: nnrun.evaluate(model, np.ones((2, 3)), [0, 1], against=path),
)
def test_a_path_in_the_place_of_a_model_is_explained(case):
    with pytest.raises(nnrun.InputError, match=r"a model from nnrun\.load, not a str"):
        case("model.tflite", nnrun.load(build(op("NEG", placeholder(1, 3)))))
