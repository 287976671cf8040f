"""LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM."""

import itertools
import random

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_same_results, cases, given, random_calls, run_litert, run_time
from tests.ops.lstm_equations import ACTIVATIONS, LstmEquations
from tools.builder import constant, op, variable
from tools.builder.layers import basic_lstm, float16_constant, lstm_weights, sequence_lstm, step_lstm

BATCH = 3
TIME = 4
DEPTH = 5
UNITS = 19
WIDTH = 7
LAYOUTS = ("step", "batch_major", "time_major")
CLIPS = {"cell_clip": 0.3, "proj_clip": 0.05}
EVERYTHING = {"peepholes": True, "layer_norm": True, "projection": WIDTH, "projection_bias": True}


def lstm(layout, weights, *, batch=BATCH, time=TIME, bound=2, **options):
    depth = weights["input_to_output"].shape[1]
    if layout == "step":
        return step_lstm(given(batch, depth, low=-bound, high=bound), weights, **options)
    leading = (time, batch) if layout == "time_major" else (batch, time)
    x = given(*leading, depth, low=-bound, high=bound)
    return sequence_lstm(x, weights, time_major=layout == "time_major", **options)


def equations(layout, weights, **options):
    return LstmEquations(weights, time_major=layout == "time_major", **options)


def variants(layouts):
    """Every combination of the optional weights, each with a seeded choice of everything else."""
    choose = random.Random(str(layouts)).choice
    projections = [{}, {"projection": WIDTH}, {"projection": WIDTH, "projection_bias": True}]
    for cifg, peepholes, layer_norm, projection in itertools.product(*[(False, True)] * 3, projections):
        parts = {"cifg": cifg, "peepholes": peepholes, "layer_norm": layer_norm, **projection}
        layout = choose(layouts)
        options = {
            "activation": choose(["TANH", "TANH", "RELU", "RELU6", "RELU_N1_TO_1"]),
            "store": choose([constant, constant, float16_constant, run_time]),
            "slots": 24 if layer_norm else choose([20, 24]),
        }
        clips = {clip: limit for clip, limit in CLIPS.items() if choose([False, True])}
        words = [layout, *(part for part in parts if parts[part]), *clips]
        words += [options["activation"], options["store"].__name__, str(options["slots"])]
        yield pytest.param(layout, parts, options | clips, id="-".join(words))


@pytest.mark.parametrize(("layout", "parts", "options"), [*variants(LAYOUTS[:1]), *variants(LAYOUTS[1:])])
def test_variants_in_combination(layout, parts, options):
    assert_agrees(lstm(layout, lstm_weights(DEPTH, UNITS, **parts), **options))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if name != "NONE"])
def test_activations(layout, activation):
    # The inputs are large enough to reach RELU6's upper limit.
    assert_agrees(lstm(layout, lstm_weights(DEPTH, UNITS), activation=activation, bound=8))


@pytest.mark.parametrize("layout", LAYOUTS)
@cases(plain={}, everything=EVERYTHING)
def test_no_activation_follows_the_equations(layout, case):
    weights = lstm_weights(DEPTH, UNITS, **case)
    oracle = equations(layout, weights, activation="NONE")
    assert_agrees(lstm(layout, weights, activation="NONE"), oracle=oracle)


def test_no_activation_gates_the_cell_where_litert_does_not():
    """With every gate at 1/2 and a candidate of 2, the cell is 1, 1.5, 1.75, and the output is half that."""
    weights = {slot: np.zeros_like(values) for slot, values in lstm_weights(1, 1).items()}
    weights["input_to_cell"][:] = 1
    model = step_lstm(given(1, 1), weights, activation="NONE")
    calls = [[np.float32([[2]])]] * 3
    outputs = iter([0.5, 0.75, 0.875])
    assert_agrees(model, calls=calls, oracle=lambda _: [np.float32([[next(outputs)]])])
    # LiteRT gates the candidate. Once this fails, LiteRT can be the oracle for NONE too.
    assert [output.item() for (output,) in run_litert(model, calls)] == [1, 1, 1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_equations_are_litert_s_for_other_activations(layout):
    weights = lstm_weights(DEPTH, UNITS, **EVERYTHING)
    model = lstm(layout, weights, **CLIPS)
    oracle = equations(layout, weights, **CLIPS)
    calls = random_calls(model)
    assert_same_results([oracle(*inputs) for inputs in calls], run_litert(model, calls), "equations")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("clip", CLIPS)
def test_clips(layout, clip):
    weights = lstm_weights(DEPTH, UNITS, peepholes=True, projection=WIDTH)
    clipped = lstm(layout, weights, **{clip: CLIPS[clip]})
    free = lstm(layout, weights)
    calls = random_calls(clipped)
    assert not np.allclose(run_litert(clipped, calls), run_litert(free, calls), atol=0.01), "It must bite."
    assert_agrees(clipped)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize("store", [constant, run_time])
@cases(plain={}, cifg_peepholes={"cifg": True, "peepholes": True}, everything=EVERYTHING | {"projection": UNITS})
def test_diagonal_recurrence(layout, store, case):
    weights = lstm_weights(DEPTH, UNITS, diagonal=True, **case)
    assert_agrees(lstm(layout, weights, store=store, diagonal_recurrent_tensors=True))


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_weights_rank_overrules_the_diagonal_flag(diagonal):
    weights = lstm_weights(DEPTH, UNITS, diagonal=diagonal)
    assert_agrees(lstm("batch_major", weights, diagonal_recurrent_tensors=not diagonal))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("batch", "time", "depth", "units"),
    [
        (1, 1, 1, 1),
        (2, 7, 3, 4),
        (7, 2, 3, 4),
        (3, 1, 4, 5),
        (1, 6, 4, 5),
        (2, 3, 1, 8),
        (2, 3, 6, 1),
        (4, 4, 16, 16),
        (5, 3, 17, 33),
        (13, 2, 31, 15),
        (1, 70, 9, 65),
        (9, 5, 130, 127),
    ],
)
def test_sizes(layout, batch, time, depth, units):
    assert_agrees(lstm(layout, lstm_weights(depth, units), batch=batch, time=time))


@pytest.mark.parametrize(("units", "width"), [(1, 1), (1, 5), (9, 1), (8, 21), (33, 17), (16, 16)])
def test_projection_and_layer_norm_sizes(units, width):
    assert_agrees(lstm("batch_major", lstm_weights(DEPTH, units, **EVERYTHING | {"projection": width})))


@pytest.mark.parametrize("magnitude", [0, 1e-4])
def test_layer_norm_of_sums_as_small_as_its_epsilon(magnitude):
    model = lstm("step", lstm_weights(DEPTH, UNITS, layer_norm=True), bound=magnitude)
    assert_agrees(model, calls=random_calls(model)[:1])


def test_saturated_gates():
    weights = lstm_weights(DEPTH, UNITS)
    huge = {slot: np.sign(values) * 200 for slot, values in weights.items() if slot.endswith("bias")}
    assert_agrees(lstm("batch_major", weights | huge))


@pytest.mark.parametrize("slot", ["input_to_cell", "recurrent_to_forget", "output_bias", "projection"])
def test_one_run_time_weight_among_constants(slot):
    weights = lstm_weights(DEPTH, UNITS, projection=WIDTH)
    assert_agrees(lstm("time_major", weights | {slot: run_time(weights[slot])}))


def test_state_of_any_shape_with_the_right_size():
    state = {"output_state": variable(BATCH * UNITS), "cell_state": variable(1, BATCH, UNITS)}
    assert_agrees(lstm("batch_major", lstm_weights(DEPTH, UNITS) | state))


def test_open_time_axis():
    model = sequence_lstm(given(BATCH, None, DEPTH), lstm_weights(DEPTH, UNITS))
    assert_agrees(model, calls=random_calls(given(BATCH, 6, DEPTH)))


def test_stacked_layers_keep_separate_state():
    first = lstm("batch_major", lstm_weights(DEPTH, UNITS))
    assert_agrees(sequence_lstm(first, lstm_weights(UNITS, UNITS, seed=1)))


def test_bidirectional_pair():
    x = given(BATCH, TIME, DEPTH)
    forward = sequence_lstm(x, lstm_weights(DEPTH, UNITS))
    backward = sequence_lstm(op("REVERSE_V2", x, [1], shape=x.shape), lstm_weights(DEPTH, UNITS, seed=1))
    assert_agrees(op("CONCATENATION", forward, op("REVERSE_V2", backward, [1]), axis=-1))


@pytest.mark.parametrize("state", [variable, given])
@pytest.mark.parametrize(("batch", "depth", "units"), [(1, 1, 1), (3, 5, 19), (2, 17, 8)])
def test_basic_kernel(state, batch, depth, units):
    assert_agrees(basic_lstm(given(batch, depth), state(batch, units), state(batch, units))[:2])


@pytest.mark.parametrize("store", [float16_constant, run_time])
def test_basic_kernel_weights(store):
    assert_agrees(basic_lstm(given(2, DEPTH), variable(2, UNITS), variable(2, UNITS), store=store)[:2])
