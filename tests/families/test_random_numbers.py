"""Random numbers: LiteRT's own with a seed, and new ones each time without."""

import numpy as np
import pytest

import nnrun
from nnrun.jobs.stream import Stream
from nnrun.jobs.stream_inputs import keeps_resource_variables
from tests.families.common import assert_as_litert
from tests.harness import BACKENDS, CALLS, KERNELS, assert_agrees, assert_refused, cases, given, run
from tools.builder import Graph, Tensor, build, constant, flex_op, loops, op
from tools.builder.stablehlo import random_bits

ZEROS = np.zeros((1, 8), np.float32)


def draw(shape, name="RANDOM_UNIFORM", dtype="float32", **seeds):
    return op(name, shape if isinstance(shape, Tensor) else constant(shape, "int32"), dtype=dtype, **seeds)


def noisy(backend, **seeds):
    x = given(None, 8)
    noise = draw(op("SHAPE", x, dtype="int32", out_type="INT32"), **seeds)
    return nnrun.load(build({"y": op("ADD", x, noise)}), backend)


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
@cases(
    whole_blocks=([4, 500], 1, 2),
    part_of_a_block=([3, 6], 0, 9),
    negative_seeds=([6], -5, -(2**31)),
    wide_seeds=([6], 2**40 + 3, 2**31),
)
def test_seeded_draws(name, case):
    shape, seed, seed2 = case
    assert_as_litert(op("ADD", given(*shape), draw(shape, name, seed=seed, seed2=seed2)))


def test_layers_with_one_seed_have_a_generator_each():
    assert_as_litert([op("ADD", given(*shape), draw(shape, seed=4)) for shape in ([], [7], [7])])


def test_a_shape_may_come_at_run_time():
    assert_as_litert(draw(given(2, low=1, high=6, dtype="int32"), seed=4), fallback=True)


def test_a_loop_draws_in_every_iteration():
    def step(_, total):
        return [op("ADD", total, draw([8], seed=4), shape=(8,))]

    # LiteRT seeds a loop's body again on every call, so only its first call serves.
    model = loops.for_loop(5, step, given(8))[-1]
    assert_as_litert(model, calls=[[ZEROS[0]]])
    draws = iter(run(nnrun.Interpreter(model_content=build(draw([8], seed=4))), [[]] * 5 * CALLS))
    assert_agrees(model, oracle=lambda x: [sum((next(draws)[0] for _ in range(5)), x)])


def test_a_variable_may_start_as_a_draw():
    once = loops.call_once(noise=draw([8], seed=4))
    assert_as_litert(Graph(op("ADD", given(8), loops.read("noise", 8)), effects=[once]))


@pytest.mark.parametrize(("dtype", "count"), [("int32", 1), ("int64", 203)])
def test_multinomial(dtype, count):
    model = op("MULTINOMIAL", given(5, 9), count, dtype=dtype, seed=3, seed2=8)
    logits = np.random.default_rng(0).normal(0, 2, (5, 9)).astype(np.float32)
    logits[1, ::2] = -np.inf
    logits[2, :3] = np.nan, np.inf, 500
    logits[3] = -np.inf
    assert_as_litert(model, calls=[[logits]] * 3, fallback=True)


@pytest.mark.parametrize(("algorithm", "length"), [("THREEFRY", 2), ("PHILOX", 2), ("DEFAULT", 3)])
@pytest.mark.parametrize("like", [Tensor((3, 7), "uint32"), Tensor((5,), "int64")], ids=["narrow", "wide"])
def test_bits(algorithm, length, like):
    states = [2**63 + 12345, 2**32 - 2, 2**50 + 1], [7, 2**64 - 1, 9]
    calls = [[np.array(state[:length], np.uint64)] for state in states]
    assert_as_litert(random_bits(Tensor((length,), "uint64"), like, algorithm), calls=calls)


def test_a_flex_generator_moves_on_as_tensorflows_does():
    (y,) = flex_op("RandomUniform", [3], outputs=[Tensor()], dtype="float32", seed=3, seed2=4)
    session = nnrun.load(build({"y": y})).session()
    session.run({})
    assert session.run({})["y"].tolist() == [0.9067507982254028, 0.29265379905700684, 0.22041070461273193]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_seed_is_state_like_any_other(backend, tmp_path):
    model = noisy(backend, seed=4)
    stream = Stream(model)
    first = stream.run(ZEROS)["y"]
    stream.save(tmp_path / "state.npz")
    second = stream.run(ZEROS)["y"]
    assert (first != second).all()
    stream.load(tmp_path / "state.npz")
    assert (stream.run(ZEROS)["y"] == second).all()
    stream.reset()
    assert (stream.run(ZEROS)["y"] == first).all()
    assert (model.run(np.stack([ZEROS] * 3))["y"] == first).all()
    assert not keeps_resource_variables(model)


@pytest.mark.parametrize("backend", BACKENDS)
def test_without_a_seed_no_draw_comes_twice(backend):
    model = noisy(backend)
    runs = [model.run(ZEROS), model.run(ZEROS), model.session().run(ZEROS), model.session().run(ZEROS)]
    runs += [model.run(np.stack([ZEROS] * 20)), model.run(np.concatenate([ZEROS] * 200))]
    rows = np.concatenate([outputs["y"] for outputs in runs])
    assert len(np.unique(rows, axis=0)) == len(rows) == 224
    assert 0.4 < rows.mean() < 0.6


def test_a_saved_stream_keeps_the_seed_that_it_drew(tmp_path):
    streams = [Stream(noisy(KERNELS)) for _ in range(2)]
    streams[0].run(ZEROS)
    streams[0].save(tmp_path / "state.npz")
    streams[1].load(tmp_path / "state.npz")
    assert (streams[0].run(ZEROS)["y"] == streams[1].run(ZEROS)["y"]).all()


@cases(
    integers=(draw([2], dtype="int32"), "its output is int32"),
    negative=(draw([2, -1]), "impossible shape"),
    huge=(draw([2**31 - 1] * 3), "the limit is"),
    no_classes=(op("MULTINOMIAL", given(2, 0), 1, dtype="int32"), "no classes"),
    vector=(op("MULTINOMIAL", given(2), 1, dtype="int32"), "rank of its logits"),
    long_state=(random_bits(given(3, low=0, dtype="uint64"), Tensor((2,), "int32"), "THREEFRY"), "shape of its state"),
    algorithm=(random_bits(given(2, low=0, dtype="uint64"), Tensor((2,), "int32"), 7), "number 7"),
)
def test_refusals(case):
    assert_refused(*case)


def test_the_interpreters_reset_leaves_them_running():
    interpreter = nnrun.Interpreter(model_content=build(op("ADD", given(1, 8), draw([1, 8], seed=1))))
    ((first,),) = run(interpreter, [[ZEROS]])
    interpreter.reset_all_variables()
    assert not np.array_equal(run(interpreter, [[ZEROS]])[0][0], first)


def test_a_comparison_draws_alike_on_both_sides():
    model, baseline = map(noisy, BACKENDS)
    assert nnrun.compare(model, ZEROS, baseline).output_error == 0
