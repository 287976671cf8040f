"""Compiling and running inside unusual programs."""

import os
import resource
import subprocess
import sys

import llvmlite.binding as llvm
import pytest

import nnrun
from nnrun import mapping
from nnrun.backends.cpu.compiler.symbols import outside_symbols
from tests.harness import cases
from tests.samples import saved
from tools.builder import build, op, placeholder

pytestmark = pytest.mark.long

MODEL = build(op("SQUARE", placeholder(1, 2)))
START = f"""
import os, pathlib, sys, threading, nnrun
def go(threads=1):
    try:
        print(nnrun.load({MODEL!r}, threads=threads).run([[2, 3]] * threads)["output_0"][0])
    except nnrun.NnrunError as error:
        print(error)
"""


def python(program, folder, **options):
    environment = os.environ | {"NNRUN_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(folder)}
    return subprocess.run(
        [sys.executable, *program], cwd=folder, env=environment, capture_output=True, text=True, **options
    )


@cases(
    odd_surroundings="sys.path.append(pathlib.Path()); os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); go()",
    embedded="sys.executable = '/bin/false'; go()",
    after_main="threading.Thread(target=lambda: (threading.main_thread().join(), go(2))).start()",
)
def test_it_compiles(case, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('settings loaded', end='')")
    assert python(["-c", START + case], tmp_path).stdout == "settings loaded[4. 9.]\n"


def test_a_frozen_program_is_told_what_to_do(tmp_path):
    frozen = "sys.executable = sys.exec_prefix = sys.base_exec_prefix = '/opt/app'; go()"
    assert "nnrun cache warm" in python(["-c", START + frozen], tmp_path).stdout


def test_a_bundle_without_numba_is_told_so(tmp_path):
    assert "lacks them" in python(["-c", START + "sys.modules['numba'] = None; go()"], tmp_path).stdout


def test_denied_executable_memory_is_explained(tmp_path):
    denying = "import ctypes; sys.exit(77) if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) else go()"  # PR_SET_MDWE
    done = python(["-c", START + denying], tmp_path)
    if done.returncode == 77:
        pytest.skip("This kernel cannot deny executable memory.")
    assert "forbids executable memory" in done.stdout


def test_warming_reports_what_it_could_not_store(cli, tmp_path):
    done = python(
        ["-m", "nnrun", "cache", "warm", saved(op("SQUARE", placeholder(2)))],
        tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256)),
    )
    assert done.returncode == 2 and "Cannot write to the cache" in done.stderr


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm64-apple-darwin"])
def test_symbols_that_llvm_adds_are_found(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly("define float @f(float %a, float %b) { %c = frem float %a, %b ret float %c }")
    module.triple = triple
    code = llvm.Target.from_triple(triple).create_target_machine(reloc="pic", codemodel="small").emit_object(module)
    assert outside_symbols(module, code) == ["fmodf"]


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_model_outlives_its_file(tmp_path, monkeypatch, has_room):
    monkeypatch.setattr(mapping, "LARGEST_READ_FILE", 0)
    if not has_room:
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    path = tmp_path / "model.tflite"
    path.write_bytes(build(op("GATHER", [5.0, 7.0], placeholder(1, dtype="int32"))))
    model = nnrun.load(path, backend="reference")
    path.write_bytes(bytes(path.stat().st_size))
    assert model.run([1])["output_0"].tolist() == [7]


def test_infer_imports_only_what_it_uses(tmp_path):
    (tmp_path / "model.tflite").write_bytes(MODEL)
    run = "import sys, nnrun.cli; nnrun.cli.main(['infer', 'model.tflite'], standalone_mode=False); print(*sys.modules)"
    python(["-c", run], tmp_path)
    modules = set(python(["-c", run], tmp_path).stdout.split())
    assert "nnrun.cli.infer" in modules
    assert not modules & {"numba", "tflite", "PIL", "nnrun.support", "nnrun.formats.nnapi"}
