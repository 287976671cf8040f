"""Costs, the profile, and the gates on time, memory and devices."""

from xml.etree import ElementTree

import numpy as np
import pytest

import nnrun
from nnrun.jobs.profiling import quiet_ticks
from nnrun.support import stock_runtimes
from tests.samples import ATTENTION, ROOT, WAVEFORM, checked_json, saved
from tools.builder import Quantization, constant, custom_op, op, placeholder
from tools.builder.layers import dense, float16_constant


def costs(cli, *arguments):
    return checked_json(cli("inspect", *arguments, "--json").stdout, "inspect")["costs"]


def column(rows, key):
    return [row[key] for row in rows]


def test_costs_by_layer_and_by_operator(cli):
    x = placeholder(2, 8)
    found = costs(cli, saved(op("ADD", dense(dense(x, 32), 8), x)))
    assert column(found["layers"], "multiply_adds") == [512, 512, 0]
    assert column(found["layers"], "weight_bytes") == [4 * 288, 4 * 264, 0]
    # The input is kept for the sum.
    assert column(found["layers"], "memory_bytes") == [64 + 256, 64 + 256 + 64, 3 * 64]
    assert (found["multiply_adds"], found["peak_bytes"], found["is_complete"]) == (1024, 384, True)
    assert [(x["op"], x["layers"], x["parameters"]) for x in found["operators"]] == [
        ("FULLY_CONNECTED", 2, 552),
        ("ADD", 1, 0),
    ]


def test_a_convolution_s_multiply_adds(cli):
    weights = np.ones((5, 3, 3, 2), np.float32)
    layer = op(
        "CONV_2D", placeholder(1, 8, 8, 2), weights, np.ones(5, np.float32), stride_h=2, stride_w=2, padding="SAME"
    )
    assert costs(cli, saved(layer))["multiply_adds"] == 4 * 4 * 5 * 3 * 3 * 2


def test_weights_count_as_stored_and_once(cli):
    halves = float16_constant(np.ones((4, 4), np.float32))
    nibbles = constant(np.ones((6, 4), np.int8), dtype="int4", quantization=Quantization(0.5))
    x = placeholder(1, 4)
    for weights in halves, halves, nibbles:
        x = op("FULLY_CONNECTED", x, weights, None)
    assert column(costs(cli, saved(x))["layers"], "weight_bytes") == [0, 32, 0, 12]


def test_a_loop_counts_for_each_step_of_the_shape_given(cli):
    model = ROOT / "models" / "flex_lstm.tflite"
    assert costs(cli, model, "--shape", "sequence=2,50,3")["multiply_adds"] == 2 * 50 * 4 * 8 * (3 + 8)
    assert costs(cli, WAVEFORM)["multiply_adds"] == 64 * 4 * 24 * (1 + 24) + 24 * 4


def test_a_refused_layer_leaves_the_count_open(cli):
    assert "It may take more" in cli("inspect", saved(custom_op("Mystery", dense(placeholder(1, 2), 2)))).stdout


def test_a_busy_machine_does_not_move_the_profile():
    calls = np.tile([100, 300, 20], (50, 1))
    calls[::2, 2] += 4_000_000  # Another program has had the core.
    assert quiet_ticks(np.cumsum(calls, 0)).tolist() == [100, 300, 20]


def test_the_profile_is_sorted_and_totalled():
    found = nnrun.bench(ATTENTION, seconds=0.01, profile=True)
    shares = [layer.share for layer in found.profile]
    assert shares == sorted(shares, reverse=True)
    for total in found.operators:
        assert total.share == pytest.approx(sum(layer.share for layer in found.profile if layer.op == total.op))
    assert sum(total.layers for total in found.operators) == len(shares)


def outcomes(printed):
    return {case.get("name"): case.find("failure") is None for case in ElementTree.fromstring(printed).iter("testcase")}


def test_gates_on_time_and_memory(cli):
    run = "bench", WAVEFORM, "--seconds", 0
    found = checked_json(cli(*run, "--json").stdout, "bench")
    assert found["state_bytes"] == 2 * 24 * 4
    memory = found["arena_bytes"] + found["weight_bytes"] + found["state_bytes"]
    printed = cli(*run, "--max-latency", "0us", "--max-memory", memory, "--format", "junit", code=1).stdout
    assert outcomes(printed) == {"median latency": False, "memory": True}
    cli(*run, "--max-memory", memory - 1, code=1)
    assert "1,572,864 bytes" in cli(*run, "--max-memory", "1.5 MiB", "--max-latency", "1e6s").stderr
    assert "not a time" in cli(*run, "--max-latency", "5 minutes", code=2).stderr
    assert "goes with" in cli(*run, "--format", "junit", code=2).stderr


def test_junit_has_a_case_for_each_output(cli):
    cli("infer", ATTENTION, "-o", "golden.npz")
    np.savez("other.npz", **{**np.load("golden.npz"), "weights": np.zeros((1, 10, 10))})
    printed = cli("infer", ATTENTION, "--expect", "other.npz", "--format", "junit", code=1).stdout
    assert outcomes(printed) == {"context": True, "weights": False}


def test_validate_can_gate_on_the_device_alone(cli):
    past_a_limit = "validate", saved(op("ADD", placeholder(1 << 30), placeholder(1 << 30))), "--target", "litert"
    cli(*past_a_limit, code=1)
    assert all(outcomes(cli(*past_a_limit, "--targets-only", "--format", "junit").stdout).values())
    cli("validate", WAVEFORM, "--target", "nnapi:28", "--targets-only", code=1)
    cli("validate", WAVEFORM, "--targets-only", code=2)


@pytest.mark.skipif(not stock_runtimes.RUNTIMES["tflm"].is_installed, reason="It needs tflite-micro.")
def test_the_arena_is_the_real_one(cli, monkeypatch):
    def arena(size):
        return (
            nnrun.validate(saved(op("NEG", placeholder(1, size), shape=(1, size))), "tflm").targets["tflm"].arena_bytes
        )

    assert arena(2048) - arena(1024) == 2 * 4 * 1024  # Two tensors are in use at a time.
    monkeypatch.setattr(stock_runtimes.Runtime, "is_installed", False)
    assert arena(4) is None


def test_memory_outside_the_arena_counts(cli):
    model = saved(op("WHERE", op("EQUAL", x := placeholder(50_000), x, dtype="bool"), dtype="int64"))
    assert nnrun.bench(model, seconds=0).arena_bytes > 50_000 * 8


def test_an_open_length_is_never_timed_in_silence(cli):
    run = "bench", ROOT / "models" / "flex_gru.tflite", "--seconds", 0
    assert "--shape" in cli(*run).stderr
    assert "sequence [1,70,3]" in cli(*run, "--shape", "sequence=1,70,3").stdout
