"""Source that is at peak speed on one CPU can compile to scalar code on another, so read the assembly."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import quantized
from tools.builder import build, op, placeholder
from tools.builder.layers import lstm_weights, sequence_lstm
from tools.builder.quantized import quantized_dense

pytestmark = pytest.mark.long

ON_ARM = platform.machine() == "aarch64"
VECTOR_MULTIPLY_ADD = {
    "cortex-a76": r"fmla v\d+\.4s",
    "haswell": r"vfmadd\w+ps .*%ymm",
    "icelake-server": r"vfmadd\w+ps .*%zmm",
}
CPUS = ["cortex-a76"] if ON_ARM else list(VECTOR_MULTIPLY_ADD)


def inner_loops(model, cpu, folder):
    """On Arm the code is the host's own; elsewhere it is cross-compiled."""
    (folder / "model.tflite").write_bytes(build(model))
    command = [sys.executable, "-m", "tools.assembly", folder / "model.tflite", *([] if ON_ARM else [cpu])]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def most_matches(loops, kernel, pattern):
    """The largest count of an instruction in one of a kernel's loops, and that loop."""
    counted = [(sum(bool(re.match(pattern, line)) for line in body), body) for name, body in loops if name == kernel]
    return max(counted)


@pytest.mark.parametrize("cpu", CPUS)
def test_float_loops_are_vector_multiply_adds(cpu, tmp_path):
    loops = inner_loops(op("SOFTMAX", sequence_lstm(placeholder(1, 12, 8), lstm_weights(8, 32))), cpu, tmp_path)
    pattern = VECTOR_MULTIPLY_ADD[cpu]
    for kernel in "matmul.many_rows", "matmul.one_row":
        count, body = most_matches(loops, kernel, pattern)
        assert count >= 0.4 * len(body), body  # At best, AVX2 needs two loads for every three.
        assert not any("[sp" in line or "(%rsp)" in line for line in body), "the sums do not fit in registers"
    for kernel in "map", "reductions.softmax":
        assert most_matches(loops, kernel, pattern)[0] >= 5


DOT_PRODUCTS = {
    "cortex-a76": r"sdot v\d+\.4s",
    "cortex-a53": r"smlal2? v\d+\.4s",
    "neoverse-v1": r"smmla v\d+\.4s",
    "haswell": "vpmaddwd .*%ymm",
    "znver4": "vpdpbusd .*%zmm",
}


@pytest.mark.parametrize("cpu", ["cortex-a76"] if ON_ARM else DOT_PRODUCTS)
def test_integer_tiles_use_the_dot_product_instruction(cpu, tmp_path):
    loops = inner_loops(quantized_dense(quantized(12, 64), 64), cpu, tmp_path)
    count, body = most_matches(loops, "matmul.many_rows", DOT_PRODUCTS[cpu])
    assert count >= 0.3 * len(body), body
