"""A stream keeps a decoder's caches inside, and gives what feeding them by hand would."""

import json

import numpy as np
import pytest

import nnrun
from tests.harness import BACKENDS, cases, quantization
from tests.samples import saved
from tools.builder import Graph, build, op, placeholder

SHAPE = 2, 6, 3
RNG = np.random.default_rng(0)
FRAMES = {"x": RNG.normal(size=(8, 2, 1, 3)).astype(np.float32), "at": np.int32([[0, n, 0] for n in range(8)])}
FILLED = RNG.normal(size=SHAPE).astype(np.float32)


def decoder(reads_old=False, only_caches=False):
    """Its two caches have one shape, and its outputs are in the other order."""
    x = placeholder(2, 1, 3, name="x")
    at = placeholder(3, dtype="int32", name="at")
    k, v = (placeholder(*SHAPE, name=name) for name in "kv")
    new_k = op("DYNAMIC_UPDATE_SLICE", k, x, at, shape=SHAPE)
    new_v = op("DYNAMIC_UPDATE_SLICE", v, op("NEG", x), at, shape=SHAPE)
    y = op("SUB", k if reads_old else new_k, op("ADD", new_v, new_v), shape=SHAPE)
    return Graph({"new_v": new_v, **({} if only_caches else {"y": y}), "new_k": new_k})


def frames(chosen):
    return {name: values[chosen] for name, values in FRAMES.items()}


def by_hand(chosen=slice(None), k=0 * FILLED, graph=None):
    model = nnrun.load(build(graph or decoder()), backend="reference")
    v = 0 * FILLED
    results = []
    for x, at in zip(*frames(chosen).values(), strict=True):
        results.append(model.run(x=x, at=at, k=k, v=v))
        k = results[-1]["new_k"]
        v = results[-1]["new_v"]
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def assert_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name in actual:
        np.testing.assert_array_equal(actual[name], expected[name], name)


def one_by_one(stream, numbers):
    return np.concatenate([stream.run(frames(n))["y"] for n in numbers])


@pytest.fixture(scope="module", params=BACKENDS)
def model(request):
    return nnrun.load(build(decoder()), backend=request.param)


@pytest.mark.parametrize("feed", [{}, {"new_k": "k"}])
def test_caches_are_paired_and_left_out(model, feed):
    assert_equal(nnrun.Stream(model, feed).run(FRAMES), {"y": by_hand()["y"]})


def test_streams_of_one_model_keep_apart(model):
    first = nnrun.Stream(model)
    second = nnrun.Stream(model)
    begun = one_by_one(first, range(3))
    second.run(frames(slice(4, 8)))
    np.testing.assert_array_equal(np.concatenate([begun, one_by_one(first, range(3, 8))]), by_hand()["y"])


def test_reset_empties_them(model):
    stream = nnrun.Stream(model)
    one_by_one(stream, range(8))
    stream.reset()
    np.testing.assert_array_equal(one_by_one(stream, range(2)), by_hand(slice(2))["y"])


def test_state_is_a_copy(model):
    stream = nnrun.Stream(model)
    stream.run(frames(slice(3)))
    state = stream.state()
    stream.run(frames(slice(3, 8)))
    assert_equal(state, {name: by_hand(slice(3))[f"new_{name}"][-2:] for name in "kv"})


def test_state_can_be_set_between_frames(model):
    stream = nnrun.Stream(model)
    given = FILLED.copy()
    one_by_one(stream, range(4))
    stream.set_state({"k": given, "v": 0 * FILLED})
    given[...] = 7
    np.testing.assert_array_equal(stream.state()["k"], FILLED)
    np.testing.assert_array_equal(one_by_one(stream, range(3)), by_hand(slice(3), FILLED)["y"])


@cases(
    name=({"q": FILLED}, "no input 'q'"),
    shape=({"k": FILLED[:1]}, r"given as float32\[1,6,3\]"),
    type=({"k": FILLED.astype(float)}, "given as float64"),
)
def test_state_that_does_not_fit_changes_nothing(model, case):
    stream = nnrun.Stream(model)
    with pytest.raises(nnrun.InputError, match=case[1]):
        stream.set_state({"v": FILLED} | case[0])
    assert stream.state() == {}


def test_they_are_saved_and_loaded(model, tmp_path):
    first, second, third = (nnrun.Stream(model) for _ in range(3))
    first.run(frames(slice(3)))
    first.save(tmp_path / "first.npz")
    one_by_one(second, range(8))
    second.load(tmp_path / "first.npz")
    second.save(tmp_path / "second.npz")  # Before any frame has moved them inside.
    third.load(tmp_path / "second.npz")
    for stream in second, third:
        np.testing.assert_array_equal(one_by_one(stream, range(3, 8)), by_hand()["y"][6:])


def test_one_that_is_given_as_frames_is_returned(model):
    stream = nnrun.Stream(model)
    given = FILLED.copy()
    expected = by_hand(slice(1), FILLED)
    assert_equal(stream.run(frames(0) | {"k": given}), {name: expected[name] for name in ("y", "new_k")})
    np.testing.assert_array_equal(given, FILLED)
    # The other cache goes on, though another session now has it.
    stream.run(frames(1))
    np.testing.assert_array_equal(stream.state()["v"], by_hand(slice(2))["new_v"][-2:])


def test_one_that_is_asked_for_is_returned(model):
    outputs = nnrun.Stream(model, returned=["new_k"]).run(FRAMES)
    assert_equal(outputs, {name: by_hand()[name] for name in ("y", "new_k")})
    with pytest.raises(nnrun.InputError, match="no output 'k'"):
        nnrun.Stream(model, returned=["k"])


def test_crossed_feeds_are_obeyed(model):
    stream = nnrun.Stream(model, {"new_k": "v", "new_v": "k"})
    outputs = stream.run(frames(0))
    assert_equal(stream.state(), {"k": outputs["new_v"], "v": outputs["new_k"]})


def test_an_input_whose_old_value_is_read_is_ordinary_state():
    expected = by_hand(graph=decoder(reads_old=True))
    outputs = nnrun.Stream(nnrun.load(build(decoder(reads_old=True))), {"new_k": "k"}).run(FRAMES)
    assert_equal(outputs, {name: expected[name] for name in ("y", "new_k")})


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_quantized_cache_starts_at_its_zero_point(backend):
    stored = {"dtype": "int8", "quantization": quantization(scale=0.5, zero_point=-9)}
    x = placeholder(1, 1, name="x", **stored)
    cache = placeholder(1, 3, name="cache", **stored)
    new = op("DYNAMIC_UPDATE_SLICE", cache, x, placeholder(2, dtype="int32", name="at"), shape=(1, 3), **stored)
    graph = Graph({"new": new, "y": op("RESHAPE", new, [3], shape=(3,), **stored)})
    stream = nnrun.Stream(nnrun.load(build(graph), backend=backend))
    results = [stream.run(x=np.float32([[x]]), at=np.int32([0, n])) for n, x in enumerate([1.5, 2])]
    assert [list(result) for result in results] == [["y"]] * 2
    assert [result["y"].tolist() for result in results] == [[1.5, 0, 0], [1.5, 2, 0]]


@pytest.fixture
def infer(cli):
    def run(*arguments, chosen=slice(None), graph=None):
        np.savez("frames.npz", **frames(chosen))
        return cli("infer", saved(graph or decoder()), "-i", "frames.npz", "--stream", *arguments)

    return run


def test_the_command_writes_the_other_outputs_and_resumes(infer):
    infer("-o", "first.npz", "--save-state", "state.npz", chosen=slice(3))
    infer("-o", "second.npy", "--load-state", "state.npz", chosen=slice(3, 8))
    assert_equal(dict(np.load("first.npz")), {"y": by_hand()["y"][:6]})
    np.testing.assert_array_equal(np.load("second.npy"), by_hand()["y"][6:])


def test_the_command_gives_a_cache_that_it_names(infer):
    np.save("v.npy", by_hand()["new_v"])
    assert json.loads(infer("-o", "new_k=k.npy", "--expect", "new_v=v.npy", "--json").stdout)["mismatches"] == []
    np.testing.assert_array_equal(np.load("k.npy"), by_hand()["new_k"])


def test_the_command_needs_no_golden_for_a_cache(infer):
    np.savez("golden.npz", y=by_hand()["y"])
    assert "match" in infer("--expect", "golden.npz").stderr


def test_the_command_gives_caches_if_there_is_nothing_else(infer):
    infer("-o", "out.npz", graph=decoder(only_caches=True))
    assert_equal(dict(np.load("out.npz")), by_hand(graph=decoder(only_caches=True)))
