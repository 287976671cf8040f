"""Which device is taken, and what is said when there is none. None of this needs a driver."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pyopencl as cl
import pytest

import nnrun
from nnrun.backends.opencl.device import choose
from tests.samples import ROOT

MODEL = ROOT / "models" / "lstm_cell.tflite"
DEVICES = [
    SimpleNamespace(name="pthread-cortex-a76", type=cl.device_type.CPU),
    SimpleNamespace(name="Mali-G610 r0p0", type=cl.device_type.GPU),
    SimpleNamespace(name="QUALCOMM Adreno(TM) 640 ", type=cl.device_type.GPU),
]


@pytest.mark.parametrize(("choice", "number"), [(None, 1), (0, 0), ("2", 2), ("mali", 1), ("640", 2)])
def test_by_default_the_first_gpu(choice, number):
    assert choose(DEVICES, choice) is DEVICES[number]


def test_without_a_gpu_any_device():
    assert choose(DEVICES[:1], None) is DEVICES[0]


@pytest.mark.parametrize(("choice", "problem"), [(3, "No"), (-1, "No"), ("6", "No"), ("", "No"), ("a", "Several")])
def test_a_wrong_choice_lists_the_devices(choice, problem):
    with pytest.raises(nnrun.InputError, match=f"^{problem} OpenCL .* 0: pthread-cortex-a76; 1: Mali"):
        choose(DEVICES, choice)


@pytest.mark.parametrize("command", ["infer", "validate"])
def test_without_a_driver_it_says_what_to_install(command, tmp_path):
    arguments = [sys.executable, "-m", "nnrun", command, MODEL, "--backend", "opencl"]
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert "pocl-opencl-icd" in result.stderr


def test_without_pyopencl_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(nnrun.RunError, match=r"pip install .\.\[gpu\]"):
        nnrun.load(MODEL, backend="opencl")


@pytest.mark.parametrize("options", [{"device": 0}, {"precision": "float16"}])
def test_the_cpu_takes_no_device_or_precision(options):
    with pytest.raises(nnrun.InputError, match="--backend opencl"):
        nnrun.load(MODEL, **options)
