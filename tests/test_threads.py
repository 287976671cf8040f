"""Threads change nothing but the time."""

import gc
import os
import threading
import time

import numpy as np
import pytest

import nnrun
import nnrun.workers
from nnrun.schedule.steps import Parallel, walk
from tests.harness import cases, given, quantized
from tests.samples import WAVEFORM
from tools.builder import build, op
from tools.builder.images import convolution
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.quantized import quantized_dense

LARGE = build(dense(given(64, 256), 256))


@pytest.fixture(autouse=True)
def more_threads_than_cores(monkeypatch):
    real = nnrun.workers.cores()
    monkeypatch.setattr(nnrun.workers, "cores", lambda: 2 * real + 3)


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "nnrun"}


@cases(
    rows=lambda: op("SOFTMAX", op("TANH", dense(given(97, 2050), 19)), beta=1.0),
    columns=lambda: dense(given(1, 700), 333),
    int8=lambda: quantized_dense(quantized(67, 300), 130),
    lstm=lambda: sequence_lstm(given(7, 25, 16), lstm_weights(16, 64)),
    attention=lambda: op("MEAN", op("BATCH_MATMUL", given(5, 70, 32), given(5, 32, 70)), [2]),
    constant_batches=lambda: op("BATCH_MATMUL", given(2, 4, 512), random_weights(2, 256, 512), adj_y=True),
    convolution=lambda: convolution("CONV_2D", given(1, 33, 31, 8), 24, (3, 3)),
    depthwise=lambda: convolution("DEPTHWISE_CONV_2D", given(1, 45, 31, 24), 24, (3, 3)),
)
def test_results_do_not_depend_on_the_number_of_threads(case):
    content = build(case())
    alone = nnrun.load(content)
    inputs = alone.random_inputs()
    expected = alone.run(inputs)
    for threads in 2, 3, 5:
        model = nnrun.load(content, threads=threads)
        schedule = model.engine.plan(model.engine.analysis.stored_shapes).schedule
        assert any(isinstance(step, Parallel) for step in walk(schedule.steps))
        for _ in range(20):
            np.testing.assert_equal(model.run(inputs), expected)


def test_many_samples_are_spread_and_keep_their_order():
    waves = np.random.default_rng(0).normal(size=(700, 64, 1))
    np.testing.assert_equal(nnrun.load(WAVEFORM, threads=3).run(waves), nnrun.load(WAVEFORM).run(waves))


def test_a_small_model_starts_no_threads():
    before = workers()
    model = nnrun.load(WAVEFORM, threads=4)
    model.run(model.random_inputs())
    assert workers() <= before


def test_workers_sleep_when_idle_and_end_with_their_model():
    before = workers()
    model = nnrun.load(LARGE, threads=3)
    model.run(model.random_inputs())
    started = workers() - before
    assert len(started) == 2

    def cpu_used():
        return [time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) for thread in started]

    for _ in range(200):  # Until their clocks stand still.
        earlier = cpu_used()
        time.sleep(0.05)
        if cpu_used() == earlier:
            break
    else:
        pytest.fail("The workers never slept.")
    del model
    gc.collect()
    for thread in started:
        thread.join(10)
    assert not workers() & started


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_goes_on():
    model = nnrun.load(LARGE, threads=2)
    inputs = model.random_inputs()
    expected = model.run(inputs)["output_0"]
    if not (child := os.fork()):
        try:
            os._exit(0 if np.array_equal(model.run(inputs)["output_0"], expected) and workers() else 1)
        finally:
            os._exit(2)  # An exception would otherwise let the child run the remaining tests.
    assert os.waitpid(child, 0)[1] == 0
