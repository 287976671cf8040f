"""Launches and partitions. None of this needs a driver."""

import itertools
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

from nnrun.backends.opencl import overlap
from nnrun.backends.opencl.kernels import Access
from nnrun.schedule.buffers import Constant, Scratch
from nnrun.schedule.steps import HostCall, Parallel, Repeat, Rows
from nnrun.schedule.view import LoopIndex, Span, View, dense_strides
from tests.harness import cases, given, quantization, quantized
from tests.opencl.common import CARD, PHONE, schedule_for
from tests.schedule.common import steps_of
from tools.builder import op
from tools.builder.keras import gru_cell, keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, sequence_lstm
from tools.builder.loops import for_loop
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands, quantized_dense

EVERYTHING = {"peepholes": True, "projection": 9, "projection_bias": True, "layer_norm": True}


@pytest.mark.parametrize("limits", [PHONE, CARD], ids=["phone", "card"])
@cases(
    fused=sequence_lstm(given(20, 50, 8), lstm_weights(8, 16)),
    time_major=sequence_lstm(given(50, 20, 8), lstm_weights(8, 16, **EVERYTHING), time_major=True),
    hybrid=sequence_lstm(given(20, 50, 8), hybrid_lstm_weights(lstm_weights(8, 16, **EVERYTHING))),
    slices=keras_layer(given(20, 50, 8), lstm_cell(lstm_weights(8, 16)))[0],
    update_slice=keras_layer(given(20, 50, 8), gru_cell(8, 16), "update_slice")[0],
    masked=keras_layer(given(20, 50, 8), gru_cell(8, 16), "flex", mask=given(20, 50, dtype="bool", low=0))[0],
    wider_than_a_group=sequence_lstm(given(20, 50, 8), lstm_weights(8, 600)),
)
def test_a_sequence_is_one_launch_with_a_row_for_each_sample(case, limits):
    schedule = schedule_for(case, limits)
    assert all(isinstance(step, Parallel) for step in schedule.steps)
    (task,) = (rows for rows in steps_of(schedule, Rows) if any(isinstance(step, Repeat) for step in rows.body))
    assert task.count == 20
    assert pickle.loads(pickle.dumps(schedule)) == schedule


def test_only_a_large_cell_that_would_leave_most_of_the_device_idle_is_launched_step_by_step():
    model = sequence_lstm(given(1, 50, 8), lstm_weights(8, 512))
    on_the_host = [any(isinstance(step, Repeat) for step in schedule_for(model, x).steps) for x in (PHONE, CARD)]
    assert on_the_host == [False, True]


def test_layers_that_work_row_by_row_share_a_launch():
    x = op("TANH", dense(given(40, 32), 32), shape=(40, 32))
    x = op("SUB", x, op("MEAN", x, [1], keep_dims=True), shape=(40, 32))
    assert len(schedule_for(op("SOFTMAX", dense(x, 10), beta=1.0)).steps) == 1


def test_independent_layers_share_a_launch_where_barriers_allow():
    x = given(40, 32)
    model = [dense(x, 32, seed=seed) for seed in range(3)]
    assert len(schedule_for(model).steps) == 1
    assert len(schedule_for(model, replace(CARD, has_hardware_barriers=False)).steps) == 3


def test_a_kernel_keeps_to_the_limit_on_arguments():
    x = given(4, 4)
    for seed in range(40):
        x = dense(x, 4, seed=seed)
    assert len(schedule_for(x, replace(CARD, argument_bytes=512)).steps) > len(schedule_for(x).steps)


def test_float16_halves_weights_and_activations_but_not_the_ends():
    model = dense(dense(given(300, 400), 500), 600)
    whole, halved = (schedule_for(model, in_halves=choice) for choice in (False, True))
    weights = [sum(x.size for x in schedule.buffers if isinstance(x, Constant)) for schedule in (whole, halved)]
    assert weights[0] - weights[1] == 2 * (400 * 500 + 500 * 600)
    assert 2 * 300 * 500 in [x.size for x in halved.buffers if isinstance(x, Scratch)]
    assert [x.dtype for x in (*halved.inputs, *halved.outputs)] == [np.float32] * 2


def running_sum(x):
    return op("CUMSUM", x, 1, shape=x.shape)


def left_to_the_cpu(model, limits=CARD):
    fallbacks = {}
    schedule = schedule_for(model, limits, fallbacks=fallbacks)
    assert {fallback.backend for fallback in fallbacks.values()} <= {"native"}
    return len(steps_of(schedule, HostCall)), {layer.name: fallback.reason for layer, fallback in fallbacks.items()}


def test_a_layer_without_a_kernel_is_a_partition():
    assert left_to_the_cpu(dense(running_sum(dense(given(2, 4), 4)), 3)) == (1, {"CUMSUM": "it has no OpenCL kernel"})


@pytest.mark.parametrize(("width", "partitions"), [(8, 1), (256, 2)])
def test_work_between_partitions_stays_on_the_device_only_if_it_pays(width, partitions):
    count, reasons = left_to_the_cpu(running_sum(dense(running_sum(given(64, width)), width)))
    assert count == partitions
    assert ("cost more" in reasons.get("FULLY_CONNECTED", "")) == (partitions == 1)


def test_independent_branches_share_a_partition():
    assert left_to_the_cpu([running_sum(dense(given(64, 256), 256, seed=seed)) for seed in range(3)])[0] == 1


def test_an_integer_model_does_not_touch_the_device():
    model = op("RESHAPE", quantized_dense(quantized(7, 13), 19), [-1], quantization=quantization())
    assert [type(step) for step in schedule_for(model).steps] == [HostCall]
    assert "integer layer" in left_to_the_cpu(model)[1]["FULLY_CONNECTED"]


def test_an_integer_lstm_is_named_for_what_it_is():
    x = quantized(1, 3, 4)
    operands, options = integer_lstm_operands(x, 1, lstm_weights(4, 5))
    assert "integer layer" in left_to_the_cpu(sequence_lstm(x, operands, **options))[1]["UNIDIRECTIONAL_SEQUENCE_LSTM"]


def test_weights_beyond_the_largest_buffer_stay_on_the_cpu():
    assert "larger" in left_to_the_cpu(dense(given(1, 40), 40), replace(CARD, memory_bytes=6000))[1]["FULLY_CONNECTED"]


def test_a_loop_goes_to_the_cpu_whole():
    count, reasons = left_to_the_cpu(for_loop(3, lambda _, x: [running_sum(dense(x, 4))], given(2, 4)))
    assert count == 1
    assert "CUMSUM" in reasons["WHILE"]
    assert "inside" in reasons["FULLY_CONNECTED"]


def test_a_quotient_is_rounded_only_where_it_is_exact():
    model = op("FLOOR_DIV", given(3), given(3))
    assert left_to_the_cpu(model) == (0, {})
    assert left_to_the_cpu(model, PHONE) == (1, {"FLOOR_DIV": "the device has no double precision"})


# The proofs, against every element.

COUNTS = [2]


def random_view(rng, shape):
    view = View(Scratch(0, 0), np.dtype(np.int8), shape, dense_strides(shape))
    index = []
    for extent in shape:
        start, stop = sorted(rng.sample(range(extent + 1), 2))
        moving = LoopIndex(0, Span(0, extent - 1), 1)
        index.append(
            rng.choice([slice(None), slice(None), slice(start, stop), slice(None, None, rng.choice([2, -1])), moving])
        )
    view = view[tuple(index)]
    return view.transpose(rng.sample(range(view.ndim), view.ndim)) if rng.random() < 0.5 else view


def positions(view):
    """A row for each element, with its position in each iteration."""
    still = sum(map(np.multiply, np.indices(view.shape), view.strides), view.offset).reshape(-1, 1)
    return still + np.arange(COUNTS[0]) * sum(stride for _, stride in view.loop_strides)


def test_views_that_are_proved_disjoint_are_so():
    rng = random.Random(0)
    pairs = ([random_view(rng, (4, 3, 6)) for _ in range(2)] for _ in range(3000))
    proved = [pair for pair in pairs if overlap.are_disjoint(*pair, COUNTS)]
    assert len(proved) > 100
    assert not any(np.intersect1d(*map(positions, pair)).size for pair in proved)


def test_rows_that_are_proved_apart_are_so():
    rng = random.Random(0)
    proofs = 0
    for view, rows in itertools.product([random_view(rng, (4, 3, 6)) for _ in range(1000)], (2, 3, 4, 6, 12)):
        if stride := overlap.row_bytes(Access(view, view.ndim, True), rows, COUNTS):
            proofs += 1
            assert (positions(view).reshape(rows, -1) // stride % rows == np.arange(rows)[:, None]).all()
    assert proofs > 100
