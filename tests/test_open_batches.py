"""Dividing a batch on an open axis never changes a result."""

import random

import numpy as np
import pytest

import nnrun
from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.interface import Blocking
from nnrun.backends.reference import ReferenceBackend
from nnrun.runtime import batches
from tests.harness import cases
from tools.builder import Graph, build, loops, multi_op, op, placeholder
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import extent

ROWS = 7


def shape_of(x):
    return op("SHAPE", x, dtype="int32", out_type="INT32")


def vector(*parts):
    return op("PACK", *parts, values_count=len(parts), dtype="int32")


def indices(x, axis):
    return op("ARG_MAX", x, axis, dtype="int32", output_type="INT32")


def as_float(x):
    return op("CAST", x, dtype="float32")


def cut(x, axis, begin, end, stride=1, **masks):
    others = (1 << axis) - 1
    masks = {"begin_mask": others, "end_mask": others | (end is None) << axis} | masks
    return op("STRIDED_SLICE", x, [0] * axis + [begin], [0] * axis + [end or 0], [1] * axis + [stride], **masks)


def widths(axis):
    return [[int(other == axis)] * 2 for other in range(3)]


def recurrent(x, a, rng):
    x.shape = (None, None, 2)
    return sequence_lstm(x, lstm_weights(2, 2), time_major=a == 1)


# Each takes a tensor of three axes, one of those, and a random generator. Many suit only some shapes.
STEPS = [
    lambda x, a, rng: op("TRANSPOSE", x, rng.sample(range(3), 3)),
    lambda x, a, rng: op("REVERSE_V2", x, [a]),
    lambda x, a, rng: op("CUMSUM", x, a),
    lambda x, a, rng: op("SOFTMAX", x, beta=1.0),
    lambda x, a, rng: op("SUB", x, op("MEAN", x, [a], keep_dims=True)),
    lambda x, a, rng: op("EXPAND_DIMS", op("SUM", x, [a]), rng.randrange(3)),
    lambda x, a, rng: op("EXPAND_DIMS", as_float(indices(x, a)), rng.randrange(3)),
    lambda x, a, rng: op("ONE_HOT", indices(x, a), 2, 1.0, 0.0, axis=rng.randrange(3), dtype="float32"),
    lambda x, a, rng: op("GATHER", random_weights(400, 2), op("MINIMUM", indices(x, a), 399)),
    lambda x, a, rng: op("GATHER", x, [0, 0], axis=a),
    lambda x, a, rng: op("GATHER", x, indices(x, 1), axis=1, batch_dims=1),
    lambda x, a, rng: multi_op("TOPK_V2", x, 1, outputs=[placeholder(), placeholder(dtype="int32")])[0],
    lambda x, a, rng: cut(x, a, rng.choice([0, -4, 1]), rng.choice([None, 4]), rng.choice([1, 1, 2])),
    lambda x, a, rng: op("EXPAND_DIMS", cut(x, a, -1, None, shrink_axis_mask=1 << a), a),
    lambda x, a, rng: op("SLICE", x, [0, 0, 0], vector(*(rng.choice([-1, 1, extent(x, n)]) for n in range(3)))),
    lambda x, a, rng: op("PAD", x, widths(a)),
    lambda x, a, rng: op("MIRROR_PAD", x, widths(a), mode="SYMMETRIC"),
    lambda x, a, rng: op("CONCATENATION", x, op("NEG", x), axis=a),
    lambda x, a, rng: op("SUM", op("PACK", x, op("ABS", x), axis=a, values_count=2), [rng.randrange(4)]),
    lambda x, a, rng: multi_op("SPLIT", a, x, outputs=2, num_splits=2)[1],
    lambda x, a, rng: op("TILE", x, [1 + (axis == a) for axis in range(3)]),
    lambda x, a, rng: op("RESHAPE", x, rng.sample([-1, 2, rng.choice([1, 2])], 3)),
    lambda x, a, rng: op("RESHAPE", x, vector(*rng.sample([extent(x, a), -1, 1], 3))),
    lambda x, a, rng: op("RESHAPE", x, vector(op("MUL", extent(x, 0), extent(x, 1)), 1, extent(x, 2))),
    lambda x, a, rng: op("RESHAPE", op("TRANSPOSE", x, rng.sample(range(3), 3)), shape_of(x)),
    lambda x, a, rng: op("RESHAPE", op("FULLY_CONNECTED", x, random_weights(2, 2), None), shape_of(x)),
    lambda x, a, rng: op("FULLY_CONNECTED", x, random_weights(2, 2), None, keep_num_dims=True),
    lambda x, a, rng: op("BATCH_MATMUL", x, op("TANH", x), adj_x=a == 0, adj_y=a == 1),
    lambda x, a, rng: op("BATCH_MATMUL", *rng.sample([x, random_weights(2, 2)], 2), adj_x=a == 0),
    lambda x, a, rng: op("ADD", x, op("FILL", shape_of(x), 1.0)),
    lambda x, a, rng: op("ADD", x, op("TILE", [[[1.0]]], shape_of(x))),
    lambda x, a, rng: op("ADD", x, op("BROADCAST_TO", op("SUM", x, [a], keep_dims=True), shape_of(x))),
    lambda x, a, rng: op("DIV", x, as_float(op("MINIMUM", extent(x, a), rng.choice([1, 4])))),
    lambda x, a, rng: op("ADD", x, as_float(op("RANGE", 0, extent(x, a), 1))),
    lambda x, a, rng: op("DYNAMIC_UPDATE_SLICE", x, op("SUM", x, [a], keep_dims=True), [0, 0, 0]),
    lambda x, a, rng: op(
        "BATCH_TO_SPACE_ND", op("CUMSUM", op("SPACE_TO_BATCH_ND", x, [2], [[0, 0]]), a), [2], [[0, 0]]
    ),
    lambda x, a, rng: op("BATCH_TO_SPACE_ND", x, [2], [[0, 0]]),
    lambda x, a, rng: loops.for_loop(rng.choice([2, extent(x, a)]), lambda _, y: [op("SIN", y)], x)[0],
    lambda x, a, rng: loops.for_loop(2, lambda _, y, z: [z, op("REVERSE_V2", y, [a])], x, x)[0],
    lambda x, a, rng: loops.conditional(
        op("LESS", extent(x, a), 5, dtype="bool"), lambda y: op("NEG", y), lambda y: op("ABS", y), x
    )[0],
    recurrent,
]


def random_model(seed):
    rng = random.Random(seed)
    x = placeholder(None, 2, 2, name="x")
    for step in rng.choices(STEPS, k=rng.randint(1, 3)):
        x = step(x, rng.randrange(3), rng)
    return build(Graph({"y": x}))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(batches, "MOST_ROWS_WHOLE", 1)
    for backend in CpuBackend, ReferenceBackend:
        monkeypatch.setattr(backend, "blocking", Blocking(most_rows_in_call=2))


def is_divided(content, x, backend="reference"):
    """Requires that every way of running gives what one undivided call does."""
    model = nnrun.load(content, backend=backend)
    (whole,) = model.session().run(x).values()
    blocks = [np.atleast_1d(*block.values()) for block, _ in model.run_in_blocks({"x": x})]
    np.testing.assert_array_equal(np.concatenate(blocks), np.atleast_1d(*model.run(x).values()), strict=True)
    np.testing.assert_allclose(np.concatenate(blocks), np.atleast_1d(whole), rtol=1e-4, atol=1e-5, strict=True)
    return model.divided({"x": x})[0] is not None


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, 1200, 400))
def test_random_graphs(first_seed):
    x = np.random.default_rng(0).normal(size=(ROWS, 2, 2))
    divided = []
    for seed in range(first_seed, first_seed + 400):
        content = random_model(seed)
        analysis = nnrun.load(content).engine.analysis
        if analysis.call_bytes((x.shape,)):
            divided.append(is_divided(content, x))
        else:
            assert not analysis.can_split(((1, 2, 2),)), seed
    assert min(divided.count(True), divided.count(False)) > 80


@cases(
    dense=lambda x: dense(x, 2),
    fused=lambda x: sequence_lstm(x, lstm_weights(3, 5)),
    tensor_lists=lambda x: keras_layer(x, lstm_cell(lstm_weights(3, 5)), "flex_inputs")[0],
    last_step=lambda x: keras_layer(x, lstm_cell(lstm_weights(3, 5)), "last_step")[0],
)
def test_the_usual_layers_are_divided(case):
    assert is_divided(build(case(placeholder(None, 4, 3, name="x"))), random_weights(ROWS, 4, 3), "native")


def test_a_batch_that_is_baked_in_runs_sample_by_sample():
    model = nnrun.load(build(op("CUMSUM", op("RESHAPE", placeholder(None, 3), [1, 3]), 1)))
    assert model.run([[1, 2, 3], [4, 5, 6]])["output_0"].tolist() == [[1, 3, 6], [4, 9, 15]]


@pytest.mark.parametrize("batch", [1, None])
@pytest.mark.parametrize("reduced", [False, True])
def test_a_block_holds_few_samples_where_they_take_much_memory(monkeypatch, batch, reduced):
    monkeypatch.undo()
    wide = op("TILE", placeholder(batch, 1, name="x"), [1, 1 << 22])
    model = nnrun.load(build(op("SUM", wide, [1], keep_dims=True) if reduced else wide), backend="reference")
    assert len(next(model.run_in_blocks({"x": np.ones((50, 1))}))[0]["output_0"]) == 1


@pytest.mark.parametrize("rows", [63, 128])
def test_a_row_that_is_only_broadcast_is_no_batch(rows):
    model = nnrun.load(build(op("ADD", placeholder(None, 4), random_weights(64, 4))))
    with pytest.raises(nnrun.RunError, match="do not broadcast"):
        model.run(np.ones((rows, 4)))


def widened(x):
    return op("SUM", op("CUMSUM", op("TILE", x, [1, 1 << 22]), 1), [1], keep_dims=True)


@cases(
    in_a_loop=loops.for_loop(1, lambda _, x: [widened(x)], placeholder(None, 1, name="x"))[0],
    sized_by_data=op("FILL", op("CAST", op("RESHAPE", placeholder(1, 1, name="x"), [1]), dtype="int32"), 1.0),
)
def test_memory_that_the_top_level_does_not_show_counts(monkeypatch, case):
    monkeypatch.undo()
    model = nnrun.load(build(case), backend="reference")
    assert len(next(model.run_in_blocks({"x": np.ones((5, 1))}))[0]["output_0"]) == 1
