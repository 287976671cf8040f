"""The fused recurrent layers other than the unidirectional LSTM."""

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, cases, given, random_calls, run_litert, run_time
from tools.builder import constant, multi_op, op, variable
from tools.builder.layers import GATES, LSTM_SLOTS, lstm_weights, random_weights

BATCH = 2
STEPS = 3
DEPTH = 4
UNITS = 5
either_layout = pytest.mark.parametrize("time_major", [False, True], ids=["batch_major", "time_major"])
merged_or_not = pytest.mark.parametrize("merge", [False, True], ids=["apart", "merged"])


def sequence(time_major, depth=DEPTH):
    return given(STEPS, BATCH, depth) if time_major else given(BATCH, STEPS, depth)


def rnn_weights(units=UNITS, depth=DEPTH):
    return [random_weights(units, depth), random_weights(units, units, seed=1), random_weights(units, seed=2)]


def rnn(operator, x, weights=None, activation="TANH", store=constant, batch=BATCH, **options):
    operands = x, *map(store, weights or rnn_weights()), variable(batch, UNITS)
    return op(operator, *operands, fused_activation_function=activation, **options)


@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"])
def test_rnn(activation):
    assert_agrees(rnn("RNN", given(BATCH, DEPTH), activation=activation))


@either_layout
@pytest.mark.parametrize("store", [constant, run_time])
def test_sequence_rnn(time_major, store):
    assert_agrees(rnn("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(time_major), store=store, time_major=time_major))


def assert_both_layouts_agree(make):
    """LiteRT runs the time-major model only. Batch-major, its merged LSTM writes past the end of the state,
    and its RNN ignores an auxiliary input that has no weights."""
    time_major = make(True)
    assert_agrees(time_major)
    calls = random_calls(time_major)
    expected = iter(run_litert(time_major, calls))
    calls = [[x.swapaxes(0, 1) for x in inputs] for inputs in calls]
    assert_agrees(make(False), calls=calls, oracle=lambda *_: [y.swapaxes(0, 1) for y in next(expected)])


def bidirectional_rnn(x, auxiliary, auxiliary_depth, merge, time_major):
    operands = [x, *rnn_weights(), variable(BATCH, UNITS), *rnn_weights(6), variable(BATCH, 6), auxiliary]
    operands += [random_weights(units, auxiliary_depth, seed=3) if auxiliary_depth else None for units in (UNITS, 6)]
    options = {"merge_outputs": merge, "time_major": time_major, "fused_activation_function": "TANH"}
    return multi_op("BIDIRECTIONAL_SEQUENCE_RNN", *operands, outputs=1 if merge else 2, **options)


@merged_or_not
@cases(plain=(False, 0), auxiliary_weights=(True, DEPTH), backward_input=(True, 0))
def test_bidirectional_rnn(case, merge):
    has_auxiliary, depth = case

    def make(time_major):
        x = sequence(time_major)
        auxiliary = sequence(time_major) if has_auxiliary else None
        return bidirectional_rnn(x, auxiliary, depth, merge, time_major)

    assert_both_layouts_agree(make)


def test_bidirectional_rnn_with_a_narrow_auxiliary_input():
    """LiteRT steps through the auxiliary input by the main input's depth."""

    def half(x, auxiliary, units):
        weights, recurrent, bias = rnn_weights(units)
        hidden = np.zeros((BATCH, units), np.float32)
        signals = x @ weights.T + auxiliary @ random_weights(units, 2, seed=3).T + bias
        return np.stack([hidden := np.tanh(signal + hidden @ recurrent.T) for signal in signals])

    model = bidirectional_rnn(sequence(True), sequence(True, 2), 2, merge=False, time_major=True)
    calls = [[random_weights(STEPS, BATCH, depth) for depth in (DEPTH, 2)]]
    assert_agrees(model, calls=calls, oracle=lambda x, y: [half(x, y, UNITS), half(x[::-1], y[::-1], 6)[::-1]])


def bidirectional_lstm(time_major, merge, auxiliary=None, auxiliary_weights=False, cell_clip=0.0, **variant):
    halves = [lstm_weights(DEPTH, UNITS, seed=seed, **variant) for seed in (0, 1)]
    x = sequence(time_major)
    width = variant.get("projection", UNITS)
    operands = [x, *(half.get(slot) for half in halves for slot in LSTM_SLOTS[1:18])]
    operands += [variable(BATCH, size) for size in (width, UNITS) * 2]
    operands.append(auxiliary and sequence(time_major, auxiliary))
    for seed in 2, 3:
        more = lstm_weights(auxiliary, UNITS, seed=seed, **variant) if auxiliary_weights else {}
        operands += [more.get(f"input_to_{gate}") for gate in GATES]
    options = {"merge_outputs": merge, "time_major": time_major, "cell_clip": cell_clip}
    outputs = 1 if merge else 2
    return multi_op(
        "BIDIRECTIONAL_SEQUENCE_LSTM", *operands, outputs=outputs, fused_activation_function="TANH", **options
    )


@merged_or_not
@cases(
    plain={},
    cifg={"cifg": True},
    everything={"peepholes": True, "projection": 3, "projection_bias": True, "cell_clip": 0.5},
    auxiliary_weights={"auxiliary": DEPTH, "auxiliary_weights": True},
    auxiliary_cifg={"auxiliary": DEPTH, "auxiliary_weights": True, "cifg": True},
    backward_input={"auxiliary": DEPTH},
)
def test_bidirectional_lstm(case, merge):
    assert_both_layouts_agree(lambda time_major: bidirectional_lstm(time_major, merge, **case))


def svdf(rank=1, memory=3, batch=BATCH, bias=True, activation="NONE", store=constant, filters=None):
    filters = filters or rank * UNITS
    weights = store(random_weights(filters, DEPTH)), store(random_weights(filters, memory, seed=1))
    operands = given(batch, DEPTH), *weights, random_weights(UNITS) if bias else None, variable(batch, filters * memory)
    return op("SVDF", *operands, rank=rank, fused_activation_function=activation)


@cases(
    rank_1=svdf(),
    rank_2=svdf(rank=2, memory=2),
    no_bias=svdf(bias=False),
    relu=svdf(activation="RELU"),
    no_past=svdf(memory=1, batch=1),
    weights_as_inputs=svdf(store=run_time),
)
def test_svdf(case):
    assert_agrees(case)


@cases(
    rows=op("EMBEDDING_LOOKUP", given(7, dtype="int32", low=0, high=5), random_weights(5, 3)),
    matrices=op("EMBEDDING_LOOKUP", given(2, dtype="int32", low=0, high=5), given(5, 2, 3)),
    constant_indices=op("EMBEDDING_LOOKUP", [4, 0, 0], given(5, 3)),
)
def test_embedding_lookup(case):
    assert_agrees(case)


@cases(
    wrong_depth=(rnn("RNN", given(BATCH, 3)), r"weights is \[5,4\], but must be \[5,3\]"),
    state_of_another_batch=(rnn("RNN", given(BATCH, DEPTH), batch=3), r"hidden state is \[3,5\], but \[2,5\]"),
    short_bias=(
        rnn("RNN", given(BATCH, DEPTH), [*rnn_weights()[:2], random_weights(4)]),
        r"bias is \[4\], but must be \[5\]",
    ),
    sequence_of_rank_2=(rnn("UNIDIRECTIONAL_SEQUENCE_RNN", given(BATCH, DEPTH)), "rank of its input .* must be 3"),
    auxiliary_weights_alone=(
        bidirectional_rnn(sequence(True), None, DEPTH, False, True),
        "auxiliary weights are incomplete",
    ),
    auxiliary_of_another_depth=(
        bidirectional_rnn(sequence(True), sequence(True, 2), 3, False, True),
        r"weights is \[5,7\], but must be \[5,6\]",
    ),
    filters_do_not_form_units=(svdf(rank=2, filters=7), "7 filters do not form units of rank 2"),
)
def test_refusals(case):
    assert_refused(*case)
