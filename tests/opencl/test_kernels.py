"""Every template against the reference, at sizes that leave tiles part full, as a phone and as a large card take it.

The operators' own tests are small, so most of them end up in one work-group.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

import nnrun
from tests.harness import TOLERANCE, cases, given
from tests.opencl.common import CARD, PHONE, assert_as_reference, noise, only, thorough
from tests.ops.random_graphs import random_graph
from tests.test_any_length import DEPTH, LAYERS, pair_of
from tools.builder import build, op, placeholder
from tools.builder.images import convolution, pool
from tools.builder.keras import gru_cell, keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import for_loop
from tools.builder.quantized import hybrid_lstm_weights, quantized_weights


@pytest.fixture(autouse=True, params=[PHONE, CARD], ids=["phone", "card"])
def limits(request, imitate):
    imitate(request.param)


def small(*shape):
    return given(*shape, low=-0.3, high=0.3)


def softmax(x):
    return op("SOFTMAX", x, beta=1.0, shape=x.shape)


def encoder(x):
    heads = [op("RESHAPE", dense(x, 24, seed=seed), [2, 37, 3, 8]) for seed in range(3)]
    queries, keys, values = (op("TRANSPOSE", head, [0, 2, 1, 3]) for head in heads)
    context = op("BATCH_MATMUL", softmax(op("BATCH_MATMUL", queries, keys, adj_y=True)), values)
    x = op("ADD", x, op("RESHAPE", op("TRANSPOSE", context, [0, 2, 1, 3]), [2, 37, 24]))
    return dense(op("SUB", x, op("MEAN", x, [-1], keep_dims=True), shape=(2, 37, 24)), 50)


def both_ways(x):
    layers = [keras_layer(x, gru_cell(5, 11, seed=seed), "flex", backwards=bool(seed))[0] for seed in range(2)]
    return op("CONCATENATION", *layers, axis=2)


@cases(
    tiles=dense(given(70, 45), 83, fused_activation_function="RELU"),
    cell=sequence_lstm(given(5, 3, 7), lstm_weights(7, 35, peepholes=True, projection=9, layer_norm=True)),
)
def test_a_sample_of_the_templates(case):
    assert_as_reference(case)


@thorough
@cases(
    one_row=dense(given(1, 1030), 517),
    one_column=dense(given(515, 130), 1),
    deep=dense(given(9, 1100), 17),
    tall=dense(given(2100, 9), 6),
    large=dense(given(1400, 17), 1500),
    hybrid=op("FULLY_CONNECTED", given(33, 70), quantized_weights(random_weights(45, 70), axis=0), random_weights(45)),
    hybrid_of_lower_rank=op("BATCH_MATMUL", given(4, 8), quantized_weights(random_weights(2, 8, 5))),
    batched=op("BATCH_MATMUL", small(3, 1, 33, 21), small(2, 21, 47)),
    adjoints=op("BATCH_MATMUL", small(2, 21, 33), small(2, 47, 21), adj_x=True, adj_y=True),
    strided=convolution("CONV_2D", given(2, 19, 23, 5), 13, (3, 4), strides=(2, 1), dilation=(1, 2)),
    grouped=convolution("CONV_2D", given(1, 11, 9, 6), 14, (3, 3), groups=2),
    transposed=convolution("TRANSPOSE_CONV", given(2, 7, 9, 6), 5, (4, 3), strides=(3, 2)),
    depthwise=convolution("DEPTHWISE_CONV_2D", given(2, 13, 11, 5), 10, (5, 5), strides=(2, 2)),
    separable=convolution(
        "CONV_2D", pool("AVERAGE_POOL_2D", given(1, 41, 37, 6), (3, 3), (1, 1), shape=(1, 41, 37, 6)), 7, (1, 1)
    ),
    long_rows=softmax(given(3, 20_011)),
    many_rows=softmax(given(1201, 37)),
    long_columns=op("MEAN", given(2, 4099, 3), [1]),
    everything=op("REDUCE_MAX", given(150, 211), [0, 1]),
    position=op("ARG_MAX", given(5, 1031), 1, dtype="int32", output_type="int32"),
    many_elements=op("TANH", op("ADD", given(1031, 517), given(517))),
    encoder=encoder(given(2, 37, 24)),
    two_loops=both_ways(given(3, 4, 5)),
    many_sequences=sequence_lstm(given(531, 3, 5), lstm_weights(5, 19)),
    weights_partly_kept=sequence_lstm(given(2, 3, 5), lstm_weights(5, 130, cifg=True)),
    wider_than_a_group=sequence_lstm(given(2, 3, 5), lstm_weights(5, 300)),
    larger_than_local_memory=sequence_lstm(given(1, 3, 2), lstm_weights(2, 9001, diagonal=True)),
    launched_step_by_step=keras_layer(given(1, 3, 5), gru_cell(5, 500))[0],
    hybrid_cell=sequence_lstm(given(9, 3, 20), hybrid_lstm_weights(lstm_weights(20, 33, projection=21))),
    rows_that_meet=for_loop(3, lambda _, x: [op("TANH", op("BATCH_MATMUL", x, x, adj_x=True))], small(19, 19)),
    nested_loops=for_loop(2, lambda _, x: for_loop(3, lambda _, y: [op("TANH", dense(y, 9))], x), given(5, 9)),
)
def test_templates(case):
    assert_as_reference(case)


@thorough
def test_work_groups_shrink_until_their_workspace_fits(imitate, device, monkeypatch):
    imitate(replace(PHONE, group_size=256, local_bytes=8 << 10))
    kernels, build_kernels = [], device.build
    monkeypatch.setattr(device, "build", lambda head, texts: kernels.extend(texts) or build_kernels(head, texts))
    assert_as_reference(dense(given(256, 256), 256))
    (words,) = re.findall(r"workspace\[(\d+)\]", "".join(kernels))
    assert 4 * int(words) < 8 << 10


@thorough
@pytest.mark.parametrize("seed", range(100, 110))
def test_random_graphs(seed):
    assert_as_reference(random_graph(seed))


@thorough
@pytest.mark.parametrize(
    ("layer", "batch"),
    [
        ("fused", 1),
        ("integer", 1),
        ("positions", 1),
        ("flex", None),
        ("backwards", None),
        ("convolutions", None),
        ("attention", None),
    ],
)
def test_open_axes(layer, batch):
    model, expected = pair_of(LAYERS[layer], (batch, None, DEPTH), backend="opencl")
    for length in 1, 13, 14, 70:
        x = noise(batch or 3, length, DEPTH)
        np.testing.assert_allclose(model.session().run(x)["y"], expected(x), TOLERANCE, TOLERANCE, strict=True)


@thorough
@cases(
    fused=sequence_lstm(placeholder(1, 4, 5), lstm_weights(5, 19)),
    slices=keras_layer(placeholder(1, 4, 5), lstm_cell(lstm_weights(5, 19)))[0],
    open_batch=keras_layer(placeholder(None, 4, 5), gru_cell(5, 19), "flex")[0],
)
def test_many_samples(case):
    x = noise(533, 4, 5)
    actual, expected = (only(nnrun.load(build(case), backend=name).run(x)) for name in ("opencl", "native"))
    np.testing.assert_allclose(actual, expected, TOLERANCE, TOLERANCE, strict=True)
