"""Float kernels against their references, in few enough variants to run under emulation."""

import math

import numpy as np
import pytest

import nnrun
from tests.harness import assert_agrees, cases, given, run_time
from tools.builder import build, op, placeholder
from tools.builder.layers import dense, lstm_weights, sequence_lstm

SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 3e38, -3e38])
SWEEP = np.concatenate([np.linspace(-100, 100, 40001), np.linspace(-5, 5, 40001), 10 ** np.linspace(-30, 30, 9001)])
EXACT = {
    "TANH": np.tanh,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "LOG": np.log,
    "SIN": np.sin,
    "COS": np.cos,
    "GELU": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
}


def apply(operator, x, backend="native"):
    return nnrun.load(build(op(operator, placeholder(None))), backend=backend).run(x)["output_0"]


@pytest.mark.parametrize("operator", EXACT)
def test_approximations_are_within_a_few_last_places(operator):
    x = SWEEP.astype(np.float32)
    with np.errstate(all="ignore"):
        exact = EXACT[operator](x.astype(np.float64))
    # GELU's left tail is a difference from 1, so there the bound is absolute.
    np.testing.assert_allclose(apply(operator, x), exact, rtol=5e-7, atol=1e-6 if operator == "GELU" else 1e-37)


@pytest.mark.parametrize("operator", [*EXACT, "SOFTMAX"])
def test_special_values_give_what_the_reference_gives(operator):
    for value in SPECIAL:
        x = np.float32([value, 1] * 20)
        np.testing.assert_allclose(apply(operator, x), apply(operator, x, "reference"), rtol=1e-6)


@pytest.mark.parametrize("units", [1, 33, 130])
def test_tiles_cover_every_number_of_rows(units):
    model = dense(given(None, 13), units, fused_activation_function="RELU6")
    rng = np.random.default_rng(units)
    assert_agrees(model, calls=[[rng.normal(0, 4, (rows, 13)).astype(np.float32)] for rows in (1, 3, 6, 7, 8, 9, 17)])


@cases(
    plain=lambda: sequence_lstm(given(1, 53, 5), lstm_weights(5, 21), cell_clip=0.7),
    everything=lambda: sequence_lstm(
        given(3, 4, 5), lstm_weights(5, 9, cifg=True, peepholes=True, projection=6, layer_norm=True)
    ),
    run_time_weights=lambda: dense(given(7, 9), 19, store=run_time),
    attention=lambda: op("SOFTMAX", op("BATCH_MATMUL", given(2, 7, 5), given(2, 19, 5), adj_y=True), beta=1.0),
    embedding=lambda: op("MEAN", op("GATHER", given(9, 19), given(2, 5, low=0, high=9, dtype="int32")), [1]),
)
def test_layers(case):
    assert_agrees(case())
