"""One schedule serves every size of an open axis."""

import pickle
import random
import tracemalloc
import typing

import numpy as np
import pytest

import nnrun
from nnrun.backends.cpu import program
from nnrun.runtime import executor
from nnrun.schedule.bounds import assert_views_inside
from tests.harness import TOLERANCE, cases, quantization
from tests.test_open_batches import STEPS, as_float
from tools.builder import Graph, Tensor, build, keras, loops, op, placeholder
from tools.builder.images import pool
from tools.builder.keras import gru_cell, keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import extent
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands

DEPTH = 4
# Around every size of tile and of block.
LENGTHS = [*range(1, 19), 47, 48, 49, 96, 97, 257, 1000]


def integer_lstm(x):
    stored = op("QUANTIZE", x, dtype="int8", quantization=quantization(), shape=x.shape)
    operands, options = integer_lstm_operands(stored, x.shape[0], lstm_weights(DEPTH, 6))
    return sequence_lstm(stored, operands, **options)


def convolutions(x, axis=1):
    """As converters write Conv1D, SeparableConv1D and pooling."""
    size = [1, 1]
    size[2 - axis] = 3
    same = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
    x = op("CONV_2D", op("EXPAND_DIMS", x, axis), random_weights(8, *size, DEPTH), random_weights(8), **same)
    x = op("DEPTHWISE_CONV_2D", x, random_weights(1, *size, 8), random_weights(8), depth_multiplier=1, **same)
    return op("SQUEEZE", pool("MAX_POOL_2D", x, size, (1, 1)), squeeze_dims=[axis])


def attention(x):
    def heads(seed):
        shape = op("PACK", extent(x, 0), extent(x, 1), 2, 3, values_count=4)
        return op("TRANSPOSE", op("RESHAPE", dense(x, 6, seed=seed), shape), [0, 2, 1, 3])

    weights = op("SOFTMAX", op("BATCH_MATMUL", heads(0), heads(1), adj_y=True), beta=0.5)
    return op("MEAN", op("BATCH_MATMUL", weights, heads(2)), [2])


def with_positions(x):
    positions = op("RANGE", 0, extent(x, 1), 1)
    learnt = op("GATHER", random_weights(1000, DEPTH), positions)
    return op("ADD", op("ADD", x, learnt), op("DIV", op("EXPAND_DIMS", as_float(positions), 1), as_float(extent(x, 1))))


LAYERS = {
    "fused": lambda x: sequence_lstm(x, lstm_weights(DEPTH, 6)),
    "hybrid": lambda x: sequence_lstm(x, hybrid_lstm_weights(lstm_weights(DEPTH, 6))),
    "integer": integer_lstm,
    **{
        form: lambda x, form=form: keras_layer(x, lstm_cell(lstm_weights(DEPTH, 6)), form)[0]
        for form in typing.get_args(keras.Form)
    },
    "backwards": lambda x: keras_layer(x, gru_cell(DEPTH, 5), backwards=True, return_sequences=False)[0],
    "convolutions": convolutions,
    "convolutions_down_a_column": lambda x: convolutions(x, axis=2),
    "attention": attention,
    "positions": with_positions,
}


def pair_of(layer, shape, **options):
    """The model with open axes, and as an oracle, the reference on a file that declares none."""
    stored = [1 if size is None else size for size in shape]
    oracle = nnrun.Interpreter(model_content=build(layer(placeholder(*stored))), backend="reference")

    def expected(x):
        oracle.resize_tensor_input(oracle.get_input_details()[0]["index"], x.shape)
        oracle.reset_all_variables()
        oracle.allocate_tensors()
        oracle.set_tensor(oracle.get_input_details()[0]["index"], x)
        oracle.invoke()
        return oracle.get_tensor(oracle.get_output_details()[0]["index"])

    return nnrun.load(build(Graph({"y": layer(placeholder(*shape))})), raw=True, **options), expected


def assert_right(model, expected, *shape):
    plan = model.engine.plan((shape,))
    assert_views_inside(plan.schedule.steps, plan.sizes, {})
    x = np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)
    np.testing.assert_allclose(model.session().run(x)["y"], expected(x), TOLERANCE, TOLERANCE, strict=True)


def forbid_new_kernels(monkeypatch):
    monkeypatch.setattr(program, "addresses_of", None)


@pytest.mark.long
@cases(**LAYERS)
def test_one_schedule_serves_lengths_1_to_1000(case, monkeypatch):
    model, expected = pair_of(case, (1, None, DEPTH))
    assert_right(model, expected, 1, 1, DEPTH)
    forbid_new_kernels(monkeypatch)
    schedule = model.engine.plan(((1, 1, DEPTH),)).schedule
    assert all(model.engine.plan(((1, length, DEPTH),)).schedule is schedule for length in range(1, 1001))
    assert pickle.loads(pickle.dumps(schedule)) == schedule
    for length in LENGTHS:
        assert_right(model, expected, 1, length, DEPTH)


@cases(fused=LAYERS["fused"], loop=LAYERS["slices"])
def test_every_length_has_the_references_answer(case):
    """A recurrent layer's first outputs do not depend on what follows."""
    model, expected = pair_of(case, (1, None, DEPTH))
    x = np.random.default_rng(0).uniform(-1, 1, (1, 1000, DEPTH)).astype(np.float32)
    whole = expected(x)
    for length in range(1, 1001):
        np.testing.assert_allclose(model.run(x[:, :length])["y"], whole[:, :length], TOLERANCE, TOLERANCE, strict=True)


@cases(**{name: LAYERS[name] for name in ("fused", "slices", "flex", "convolutions", "attention")})
def test_one_schedule_serves_every_batch_of_several(case, monkeypatch):
    model, expected = pair_of(case, (None, None, DEPTH))
    assert_right(model, expected, 2, 3, DEPTH)
    forbid_new_kernels(monkeypatch)
    for batch, length in (2, 1), (3, 3), (4, 50), (5, 2), (6, 9), (7, 7), (8, 1), (49, 5), (100, 3):
        assert_right(model, expected, batch, length, DEPTH)


@cases(**{name: LAYERS[name] for name in ("fused", "convolutions", "attention")})
def test_threads_share_symbolic_axes(case):
    model, expected = pair_of(case, (None, None, DEPTH), threads=2)
    for batch, length in (1, 3), (1, 700), (1, 701), (9, 200), (2, 2), (11, 150):
        assert_right(model, expected, batch, length, DEPTH)


def test_many_samples_of_a_new_length_need_no_new_schedule(monkeypatch):
    model, expected = pair_of(LAYERS["slices"], (1, None, DEPTH))
    model.run(np.ones((3, 5, DEPTH)))
    forbid_new_kernels(monkeypatch)
    x = np.random.default_rng(0).uniform(-1, 1, (11, 1, 60, DEPTH)).astype(np.float32)
    np.testing.assert_allclose(model.run(x)["y"], np.concatenate(list(map(expected, x))), TOLERANCE, TOLERANCE)


@cases(
    cut_to_a_limit=lambda x: op("STRIDED_SLICE", x, [0, 0], [1, 5], [1, 1]),
    emptied=lambda x: op("TANH", op("STRIDED_SLICE", x, [0, 2], [0, 0], [1, 1], end_mask=3)),
    branch=lambda x: loops.conditional(
        op("LESS", extent(x, 1), 5, dtype="bool"), lambda y: op("NEG", y), lambda y: op("ABS", y), x
    )[0],
    squeezed=lambda x: op("SQUEEZE", x),
    strided_pool=lambda x: pool("AVERAGE_POOL_2D", op("EXPAND_DIMS", x, 1), (1, 3), (1, 2)),
)
def test_what_changes_with_the_length_is_planned_again(case):
    model, expected = pair_of(case, (1, None, DEPTH))
    for length in 9, 1, 2, 3, 4, 5, 6, 10, 2:
        assert_right(model, expected, 1, length, DEPTH)


@pytest.mark.parametrize("stride", [1, 2])
def test_windows_without_padding_on_several_open_axes(stride):
    def layers(x):
        valid = {"padding": "VALID", "stride_h": stride, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 2}
        filters = random_weights(1, 3, 2, DEPTH)
        x = op("DEPTHWISE_CONV_2D", x, filters, random_weights(DEPTH), depth_multiplier=1, **valid)
        return pool("AVERAGE_POOL_2D", x, (1, 2), (1, 2), "VALID")

    model, expected = pair_of(layers, (None, None, None, DEPTH))
    for shape in (3, 9, 20), (2, 3, 4), (1, 4, 5), (1, 30, 31):
        assert_right(model, expected, *shape, DEPTH)
        assert model.engine.plan(((*shape, DEPTH),)).sizes


def test_a_size_may_index_a_table():
    model, expected = pair_of(lambda x: op("GATHER", np.arange(9, dtype=np.int32) * 3, extent(x, 1)), (1, None, DEPTH))
    for length in 2, 8:
        assert_right(model, expected, 1, length, DEPTH)


def test_tables_for_long_inputs_are_not_all_kept():
    session = nnrun.load(build(pool("MAX_POOL_2D", placeholder(1, 1, None, 1), (1, 2), (1, 1)))).session()
    x = np.ones((1, 1, 400_000, 1), np.float32)
    session.run(x)
    tracemalloc.start()
    for cut in range(1, 60):
        session.run(x[:, :, cut:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * executor.MOST_BYTES_KEPT


def test_errors_name_the_sizes_of_the_call():
    x = placeholder(1, None, name="x")
    model = nnrun.load(build(op("GATHER", x, Tensor((1,), "int32", name="i"), axis=1)))
    for length in 7, 3:
        with pytest.raises(nnrun.RunError, match=f"index 9 is out of range; the valid range is 0 to {length - 1}"):
            model.run(x=np.ones((1, length)), i=[9])
    model = nnrun.load(build(with_positions(placeholder(1, None, DEPTH))))
    model.run(np.ones((1, 1000, DEPTH)))
    with pytest.raises(nnrun.RunError, match=r"\[1,1001,4\].*index 1000"):
        model.run(np.ones((1, 1001, DEPTH)))


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    def layer(x):
        rng = random.Random(seed)
        for step in rng.choices(STEPS, k=rng.randint(1, 3)):
            x = step(x, rng.randrange(3), rng)
        return x

    model, expected = pair_of(layer, (None, None, 2))
    rng = random.Random(seed)
    for _ in range(8):
        shape = rng.choice([1, 2, 3, 4, 6]), rng.choice([1, 2, 3, 4, 5, 8, 20]), 2
        try:
            expected(np.zeros(shape, np.float32))
        except nnrun.NnrunError:
            with pytest.raises(nnrun.NnrunError):
                model.session().run(np.zeros(shape))
        else:
            assert_right(model, expected, *shape)
