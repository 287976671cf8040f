"""No file may crash nnrun, hang it, or make it leave its memory."""

import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

import nnrun
from nnrun import limits
from tests.harness import BACKENDS, cases, given
from tests.samples import LSTM_CELL, ROOT, WAVEFORM, saved
from tools.builder import Graph, build, custom_op, op, placeholder
from tools.builder.images import pool
from tools.builder.layers import dense, lstm_weights, sequence_lstm
from tools.builder.loops import nested_branches
from tools.builder.quantized import quantized_dense


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )


PLANTED = """
import nnrun
from nnrun.schedule.writer import ScheduleWriter
from tools.builder import build, op, placeholder

def call(self, kernel, honest=ScheduleWriter.call, **arguments):
    arguments["{name}"] = arguments["x"].restrided({shape}, arguments["x"].strides)
    honest(self, kernel, **arguments)

ScheduleWriter.call = call
nnrun.load(build(op("SOFTMAX", placeholder(4, 8), beta=1.0))).run([[0] * 8] * 4)
"""


@pytest.mark.long
def test_bounds_checking_catches_planted_overruns():
    past_its_operand = python("-c", PLANTED.format(name="out", shape=(4, 7)), NNRUN_CHECK_BOUNDS="1")
    assert past_its_operand.returncode in (-signal.SIGILL, -signal.SIGTRAP)
    past_its_buffer = python("-c", PLANTED.format(name="x", shape=(5, 8)), NNRUN_CHECK_BOUNDS="1")
    assert "leaves its buffer" in past_its_buffer.stderr


MANY_OPERANDS = """
import numpy as np
import nnrun
from tools.builder import build, op, placeholder

x = placeholder(3, 6, 60, 8)
taps = [op("SLICE", x, [0, 0, n, 0], [2, 5, 4, 3]) for n in range(28)]
print(nnrun.load(build(op("ADD_N", *taps))).run(np.ones(x.shape))["output_0"].mean())
"""


def test_a_formula_of_many_operands_compiles_with_its_bounds_checked():
    assert python("-c", MANY_OPERANDS, NNRUN_CHECK_BOUNDS="1").stdout == "28.0\n"


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return content.getvalue()


@cases(
    lfs=(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    page=(b"\n\n<!DOCTYPE html><html></html>", "web page"),
    zip=(zipped("model.tflite"), "archive"),
    gzip=(gzip.compress(WAVEFORM.read_bytes()), "archive"),
    keras=(zipped("metadata.json"), "Keras model"),
    hdf5=(b"\x89HDF\r\n\x1a\n" + bytes(99), "Keras HDF5"),
    onnx=(b"\x08\x09\x12\x07pytorch", "ONNX"),
    pickle=(pickle.dumps({"weights": [1]}), "pickle"),
    json=(b'{"error": "Not Found"}', "not a valid NNAPI model"),
)
def test_mistaken_files_are_named(case):
    with pytest.raises(nnrun.ModelError, match=case[1]):
        nnrun.load(case[0])


def test_every_cut_off_file_is_refused():
    content = LSTM_CELL.read_bytes()
    for length in range(1, len(content) - 16, 37):
        with pytest.raises(nnrun.ModelError, match="cut off"):
            nnrun.load(content[:length])


def test_an_edge_tpu_model_is_named():
    with pytest.raises(nnrun.UnsupportedError, match="Edge TPU"):
        nnrun.load(build(custom_op("edgetpu-custom-op", placeholder(1))))


@cases(
    input=lambda: op("NEG", placeholder(2**16, 2**16)),
    empty_input=lambda: op("NEG", placeholder(0, 2**20, 2**20)),
    rank=lambda: op("RESHAPE", placeholder(1), [1] * 17),
    constant=lambda: op("ADD", placeholder(1), op("TILE", np.float32([[1, 2]]), [2**20, 2**20])),
    broadcast=lambda: op("ADD", placeholder(2**17, 1), placeholder(1, 2**17)),
    padding=lambda: pool("MAX_POOL_2D", placeholder(1, 2, 2, 1), (2**20, 2**20), (1, 1)),
    arena=lambda: [op(name, placeholder(2**30)) for name in ("NEG", "ABS")],
    nesting=lambda: nested_branches(limits.DEEPEST_NESTING + 1),
    unfolding=lambda: nested_branches(20, calls=2),
)
def test_past_a_limit_nothing_large_is_allocated(case, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", 1000)
    content = build(case())
    tracemalloc.start()
    try:
        with pytest.raises(nnrun.NnrunError, match="limit"):
            nnrun.load(content).random_inputs()
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@cases(
    lstm=lambda: sequence_lstm(given(2, 4, 3), lstm_weights(3, 5), cell_clip=1.0),
    relu=lambda: dense(given(7, 3), 5, fused_activation_function="RELU6"),
    hybrid=lambda: quantized_dense(given(7, 3), 5, asymmetric_quantize_inputs=True),
    pool=lambda: pool("MAX_POOL_2D", given(1, 4, 4, 9), (2, 2), (1, 1)),
    softmax=lambda: op("SOFTMAX", given(3, 19), beta=1.0),
    reduce_max=lambda: op("REDUCE_MAX", given(3, 19), [1]),
)
def test_nan_and_infinity_spread_as_in_the_reference_and_end_with_their_call(case, poison):
    native, reference = (nnrun.load(build(case()), backend) for backend in BACKENDS)
    (clean,) = native.random_inputs().values()
    poisoned, expected = clean.copy(), native.run(clean)
    poisoned.flat[4] = poison
    np.testing.assert_allclose(native.run(poisoned)["output_0"], reference.run(poisoned)["output_0"], atol=1e-5)
    np.testing.assert_equal(native.run(clean), expected)


def test_denormals_are_flushed_within_a_call_and_only_there():
    tiny = np.float32([1e-40])
    assert nnrun.load(build(op("MUL", placeholder(1), 2.0))).run(tiny)["output_0"].view(np.int32) == 0
    assert (tiny * 2).view(np.int32) == 2 * tiny.view(np.int32)


def test_outputs_stay_valid_and_calls_leak_nothing():
    model, x = nnrun.load(LSTM_CELL), np.ones((1, 8), np.float32)
    first = model.run(x)["output"]
    kept, blocks = first.copy(), sys.getallocatedblocks()
    for _ in range(20_000):
        model.run(-x)
    assert sys.getallocatedblocks() < blocks + 1000
    np.testing.assert_array_equal(first, kept)


def test_names_cannot_steer_the_terminal(cli):
    model = saved(Graph({"\x1b[2J\nfake": op("NEG", placeholder(1))}))
    for command in "infer", "inspect":
        assert "\\x1b[2J\\nfake" in cli(command, model).stdout
