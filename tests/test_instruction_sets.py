"""The kernel tests again, as other x86 CPUs would run them."""

import os
import platform
import subprocess
import sys

import pytest

from nnrun.backends.cpu.kernels.dots import Instruction
from nnrun.backends.cpu.lowering import dots
from nnrun.backends.cpu.target import Target
from tests.harness import assert_agrees, cases, given, quantized
from tests.samples import ROOT
from tools.builder.quantized import quantized_dense

pytestmark = pytest.mark.long


@pytest.mark.skipif(platform.machine() != "x86_64", reason="These are x86 features.")
@pytest.mark.parametrize(
    ("needed", "disabled"),
    [("avxvnni", "avx512"), ("avx2", "avx512,avxvnni"), ("sse2", "avx,fma,f16c,vaes,vpclmulqdq")],
    ids=["avx_vnni", "avx2", "sse"],
)
def test_with_fewer_features(needed, disabled):
    if not Target.host().has(needed):
        pytest.skip(f"This CPU lacks {needed}.")
    command = [sys.executable, "-m", "pytest", "-q", "tests/kernels/test_integer.py", "tests/kernels/test_float.py"]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"NNRUN_DISABLE_FEATURES": disabled}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("cpu", ["znver4", "cortex-a76"])
@cases(
    int8=lambda: quantized_dense(quantized(7, 13), 19),
    uint8=lambda: quantized_dense(quantized(7, 13, dtype="uint8"), 19, weight_type="uint8"),
    hybrid=lambda: quantized_dense(given(7, 13), 19, asymmetric_quantize_inputs=True),
)
def test_packing_and_zero_points_for_instructions_that_this_cpu_may_lack(cpu, case, monkeypatch):
    dot = dots.for_bytes(Target.named(cpu), one_row=False, symmetric_weights=False)
    monkeypatch.setattr(dots, "for_bytes", lambda *_: dot._replace(instruction=Instruction.PLAIN))
    assert_agrees(case(), steps=1)
