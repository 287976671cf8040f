"""Comparisons over many samples and over streams, and each layer's own error."""

from pathlib import Path

import numpy as np
import pytest

import nnrun
from nnrun.support import stock_runtimes
from tests.harness import quantization
from tests.jobs.common import identity, running_sum, write
from tests.samples import LSTM_CELL, WAVEFORM, checked_json, saved
from tools.builder import Graph, op, placeholder
from tools.builder.layers import dense, random_weights
from tools.builder.quantized import quantized_bias, quantized_weights

needs_tflm = pytest.mark.skipif(not stock_runtimes.RUNTIMES["tflm"].is_installed, reason="It needs tflite-micro.")


def compared(cli, *arguments, **keywords):
    return checked_json(cli("compare", *arguments, "--json", **keywords).stdout, "compare")


def products(factors, name, batch=1):
    x = placeholder(batch, 4)
    for factor in factors:
        x = op("MUL", x, factor)
    return saved(x, name=name)


@pytest.mark.parametrize("batch", [1, 2, None])
def test_own_errors_do_not_inherit(cli, batch):
    np.save("x.npy", np.random.default_rng(0).normal(size=(6, 4)))
    twin = products([2.0, 2.0, 2.0, 2.0], "twin.tflite", batch)
    model = products([2.0, 2.2, 2.0, 2.02], "model.tflite", batch or 1)
    found = compared(cli, model, "--against", twin, "-i", "x.npy")
    assert [x["own_error"] for x in found["layers"]] == pytest.approx([0, 0.1, 0, 0.01], abs=1e-6)
    assert [x["error"] for x in found["layers"]] == pytest.approx([0, 0.1, 0.1, 0.111], abs=1e-6)
    assert (found["samples"], found["worst_layer"], found["deny_list"]) == (6, 1, [])


def test_errors_are_pooled_and_the_worst_sample_is_named(cli):
    for name, row in {"a": [3, 4], "b": [-3, 4], "c": [3, 4]}.items():
        write(f"set/{name}.json", str(row))
    model = saved(Graph({"y": op("RELU", placeholder(1, 2))}), name="relu.tflite")
    found = compared(cli, model, "--against", identity(1, 2), "-i", "set", "--limit", 0.3, code=1)
    assert found["output_error"] == pytest.approx(np.sqrt(9 / 75))
    assert (found["worst_sample"], found["worst_sample_error"]) == ("row 0 of set/b.json", pytest.approx(0.6))


def test_a_range_that_clips_is_blamed_on_the_layer_that_has_it(cli):
    def network(scales):
        x = placeholder(1, 16, name="x")
        if scales:
            x = op("QUANTIZE", x, dtype="int8", quantization=quantization(scale=0.03))
        for n in range(3):
            weights = random_weights(16, 16, seed=n)
            if scales:
                weights = quantized_weights(weights)
                bias = quantized_bias(np.zeros(16), x, weights)
                x = op("FULLY_CONNECTED", x, weights, bias, quantization=quantization(scale=scales[n]), name=f"q{n}")
            else:
                x = op("FULLY_CONNECTED", x, weights, None, name=f"dense_{n}")
        return x

    np.save("x.npy", np.random.default_rng(0).normal(size=(50, 16)).clip(-3, 3))
    twin = saved(network(None), name="float.tflite")
    found = compared(cli, saved(network([0.04, 0.002, 0.04])), "--against", twin, "-i", "x.npy")
    first, clipping, last = found["layers"]
    assert max(first["own_error"], last["own_error"]) < 0.1 < 0.3 < min(clipping["own_error"], last["error"])
    assert found["deny_list"] == ["dense_1"]


def test_each_side_of_a_stream_carries_its_own_state(cli):
    Path(running_sum()).rename("twin.tflite")
    x, total = (placeholder(1, 1, name=name) for name in ("x", "total"))
    leaky = saved(Graph({"total": op("ADD", x, op("MUL", total, 0.5), shape=(1, 1))}, signature="run"))
    found = compared(cli, leaky, "--against", "twin.tflite", "-i", "x=" + write("x.csv", "4\n4\n4\n"), "--stream")
    size = np.linalg.norm([4, 8, 12])
    assert found["output_error"] == pytest.approx(np.linalg.norm([0, 2, 5]) / size)
    assert found["layers"][-1]["own_error"] == pytest.approx(np.linalg.norm([0, 2, 4]) / size)


@pytest.mark.parametrize("against", ["reference", "litert", pytest.param("tflm", marks=needs_tflm)])
@pytest.mark.parametrize("carrying", ["--stream", "--no-stream"])
def test_hidden_state_is_carried_or_reset_on_both_sides(cli, against, carrying):
    np.save("x.npy", np.random.default_rng(0).normal(size=(3, 64, 1)))
    found = compared(cli, WAVEFORM, "--against", against, "-i", "x.npy", carrying, "--limit", 1e-3)
    assert (found["samples"], len(found["layers"])) == (3, 4)
    assert max(layer["error"] for layer in found["layers"]) < 1e-3


@needs_tflm
def test_tflite_micro_s_own_faults_show(cli):
    hybrid = WAVEFORM.with_name("waveform_hybrid.tflite")  # It reads the int8 weights as floats.
    assert compared(cli, hybrid, "--against", "tflm", "--limit", 0.1, code=1)["worst_layer"] == 0
    assert "TFLite Micro cannot run this model" in cli("compare", LSTM_CELL, "--against", "tflm", code=1).stderr


def test_a_runtime_that_is_missing_says_how_to_get_it(cli, monkeypatch):
    monkeypatch.setattr(stock_runtimes.Runtime, "is_installed", False)
    with pytest.raises(nnrun.InputError, match="pip install tflite-micro"):
        nnrun.compare(nnrun.load(saved(dense(placeholder(1, 2), 2))), against="tflm")


def test_the_worst_row_of_a_batch_is_named(cli):
    model = nnrun.load(saved(Graph({"y": op("RELU", placeholder(None, 1))}), name="relu.tflite"))
    found = nnrun.compare(model, np.float32([[1], [2], [-3], [4]]), nnrun.load(identity(None, 1)))
    assert (found.worst_sample, found.worst_sample_error) == ("row 2", 1)


def test_weights_that_are_dequantised_first_are_denied_too(cli):
    weights = random_weights(8, 8)
    stored = op("DEQUANTIZE", quantized_weights(weights), dtype="float32")
    model, twin = (
        nnrun.load(saved(op("FULLY_CONNECTED", placeholder(1, 8), x, None, name="out"))) for x in (stored, weights)
    )
    assert nnrun.compare(model, np.ones((1, 8)), twin).deny_list == ("out",)
