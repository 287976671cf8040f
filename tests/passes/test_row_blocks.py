"""Runs of layers that take their rows a block at a time."""

import pytest

from nnrun import workers
from nnrun.backends.cpu import chaining
from nnrun.backends.cpu.lowering.chains import Chain
from nnrun.backends.cpu.target import Target
from tests.harness import cases, given, quantization, quantized, run_time
from tests.lowered import assert_matches_reference, assert_threads_change_nothing, native_graph
from tools.builder import Graph, op
from tools.builder.images import convolution
from tools.builder.layers import dense, random_weights
from tools.builder.loops import assign, call_once, read
from tools.builder.quantized import quantized_dense

ROWS = 803  # At 32 columns, too many for the cache.


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)


def chains(model, threads=1):
    graph = chaining.with_chains(native_graph(model), Target.host(), threads)
    found = [node.operator for node in graph.operations if isinstance(node.operator, Chain)]
    return [" ".join(type(link.node.operator).__name__ for link in chain.links) for chain in found]


def reshaped(x, *shape):
    return op("RESHAPE", x, list(shape), shape=shape)


def centred(x, axis=1):
    return op("SUB", x, op("MEAN", x, [axis], keep_dims=True), shape=x.shape)


def residual():
    x = given(ROWS, 32)
    return op("ADD", dense(op("MUL", centred(x), random_weights(32), shape=x.shape), 32), x)


def with_reshapes():
    first = dense(given(ROWS, 32), 32)
    parted = reshaped(first, 11, 73, 32)
    return [reshaped(parted, ROWS * 32), first, reshaped(dense(parted, 32), 73, 11, 32)]


def separable():
    x = convolution("DEPTHWISE_CONV_2D", given(1, 29, 31, 32), 32, (3, 3), shape=(1, 29, 31, 32))
    return convolution("CONV_2D", x, 32, (1, 1))


def two_windows():
    x = convolution("CONV_2D", given(1, 29, 31, 32), 32, (1, 1), shape=(1, 29, 31, 32))
    return convolution("CONV_2D", x, 32, (2, 2))


@cases(
    residual=(residual, ["Reduce Fused FullyConnected Fused"]),
    reshapes=(with_reshapes, ["FullyConnected Reshape Reshape FullyConnected Reshape"]),
    separable=(separable, ["Depthwise Convolution"]),
    integers=(
        lambda: op("TANH", quantized_dense(quantized(ROWS, 32), 32), quantization=quantization("int8", 1 / 128, 0)),
        ["FullyConnected LookUp"],
    ),
    one_input_quantised_once=(
        lambda: op("ADD", quantized_dense(x := given(ROWS, 32), 32), quantized_dense(x, 32, seed=1)),
        ["FullyConnected FullyConnected Fused"],
    ),
    mean_of_columns=(lambda: centred(dense(given(ROWS, 32), 32), axis=0), []),
    other_rows=(lambda: dense(reshaped(dense(given(2 * ROWS, 32), 32), ROWS, 64), 32), []),
    windows_of_a_result=(two_windows, []),
    run_time_weights=(lambda: dense(dense(given(ROWS, 32), 32), 32, store=run_time), []),
    part_of_the_rows=(lambda: op("ADD", dense(given(11, 73, 32), 32, keep_num_dims=True), given(73, 32)), []),
)
def test_chains(case):
    make, expected = case
    model = make()
    assert chains(model) == expected
    assert_matches_reference(model)
    assert_threads_change_nothing(model)


def test_a_run_that_only_threads_chain():
    model = centred(dense(given(200, 32), 64))
    assert (chains(model), chains(model, threads=2)) == ([], ["FullyConnected Reduce Fused"])
    assert_threads_change_nothing(model)


@cases(
    transposed=lambda: op("ABS", op("TRANSPOSE", given(64, 200), [1, 0]), shape=(200, 64)),
    backwards=lambda: op("REVERSE_V2", given(200, 64), [1], shape=(200, 64)),
)
def test_rows_that_are_not_dense_are_summed_in_one_order(case):
    assert_threads_change_nothing(centred(case()))


def test_layers_side_by_side_do_not_make_a_run_endless():
    x = given(ROWS, 32)
    lengths = [len(chain.split()) for chain in chains([dense(x, 32, seed=seed) for seed in range(60)])]
    assert lengths == [chaining._LONGEST, 60 - chaining._LONGEST]


def test_a_run_reads_a_variable_before_it_is_assigned():
    start = call_once(memory=random_weights(ROWS, 32))
    result = dense(dense(read("memory", ROWS, 32), 32), 32)
    model = Graph(result, effects=[start, assign("memory", given(ROWS, 32))])
    assert chains(model) == ["FullyConnected FullyConnected"]
    assert_matches_reference(model)
