"""The fuzzer notices a fault in each of its stages, and a seed always stands for the same mutant."""

import sys

import pytest

import nnrun
from tests.samples import LSTM_CELL, ROOT
from tools.builder import build, op, placeholder
from tools.fuzz import __main__ as supervisor
from tools.fuzz.case import Case
from tools.fuzz.metadata import described_models
from tools.fuzz.mutants import SUBJECTS, Mutant, mutant_of, subject_of
from tools.fuzz.stages import STAGES
from tools.fuzz.worker import REFUSED, TRACEBACK, attempt

pytestmark = pytest.mark.long

# For each stage: a sound model, and a function of nnrun's that the stages before it do not call.
PLANTED = {
    "read": ("plain", "formats.tflite.read"),
    "validate": ("plain", "support.targets.with_targets"),
    "reports": ("plain", "support.validation.Survey"),
    "inspect": ("plain", "support.overview.costs_of"),
    "plan": ("plain", "backends.plan.plan_arena"),
    "kernels": ("plain", "backends.cpu.backend.CpuBackend.compile"),
    "no-kernels": ("text", "runtime.binding.decoded"),
    "reference": ("plain", "backends.reference.ReferenceBackend.compile"),
    "odd-inputs": ("plain", "backends.cpu.backend.CpuBackend.compile"),
    "lengths": ("open", "backends.cpu.backend.CpuBackend.compile"),
    "samples": ("plain", "runtime.engine.Engine.plan_for_samples"),
    "interpreter": ("plain", "runtime.interpreter.Interpreter.get_tensor"),
    "metadata": ("classifier", "jobs.calibration.Sigmoids.apply"),
    "tokeniser": ("tokenised", "runtime.tokenisers.unpacked"),
    "state-file": ("stateful", "jobs.state_files.read"),
    "write": ("plain", "formats.tflite.document.writing.write_table"),
    "mend": ("plain", "support.mending.read_document"),
    "convert": ("plain", "jobs.converting.trials.likely_inputs"),
    "convert-stock": ("plain", "support.stock_runtimes.Child"),
    "export-source": ("plain", "backends.cpu.export.steps.StepWriter.write"),
    "export-host": ("plain", "backends.cpu.export.library.Worker"),
    "export-cortex-m": ("plain", "backends.cpu.compact.backend.CompactBackend.lower"),
    "opencl-source": ("plain", "backends.opencl.source.launch.render"),
    "opencl": ("plain", "backends.opencl.backend.open_device"),
}
MODELS = {
    "plain": lambda: build(op("ABS", placeholder(1, 3))),
    "open": lambda: build(op("ABS", placeholder(None, 3))),
    "text": lambda: build(op("REVERSE_V2", placeholder(3, dtype="string"), [0])),
    "classifier": lambda: described_models()[0].to_bytes(),
    "tokenised": lambda: described_models()[4].to_bytes(),
    "stateful": LSTM_CELL.read_bytes,
}


def outcome_with(error, stage, monkeypatch, folder):
    def fail(*_, **__):
        raise error

    model, function = PLANTED[stage]
    case = Case(Mutant(MODELS[model]()), folder, 0)
    monkeypatch.setattr(f"nnrun.{function}", fail)
    return dict(attempt(case, 0, [stage]))[stage]


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_finds_a_planted_traceback(stage, monkeypatch, tmp_path, capsys):
    assert outcome_with(ZeroDivisionError("planted"), stage, monkeypatch, tmp_path) == TRACEBACK
    assert "ZeroDivisionError: planted" in capsys.readouterr().err


def test_a_clear_error_is_no_fault_unless_it_tells_of_a_crash(monkeypatch, tmp_path):
    assert outcome_with(nnrun.RunError("No."), "kernels", monkeypatch, tmp_path) == REFUSED
    crash = nnrun.RunError("The compiler's process ended while it worked on it.")
    assert outcome_with(crash, "kernels", monkeypatch, tmp_path) == TRACEBACK


FAILING_WORKER = """
import os, pathlib, sys
from tools.fuzz import stages, worker
from tools.fuzz.mutants import Mutant

def read(case, rng):
    if case.path.read_bytes() == b"1":
        {fault}

worker.CPU_SECONDS = 0.5
worker.mutant_of = lambda seed: Mutant(b"%d" % seed)
stages.STAGES["read"] = stages.Stage(read)
folder, start, stop, *names = sys.argv[1:]
worker.work(range(int(start), int(stop)), names, pathlib.Path(folder))
"""


@pytest.mark.parametrize(("fault", "name"), [("os.kill(os.getpid(), 11)", "signal"), ("while True: pass", "hang")])
def test_a_worker_that_dies_is_blamed_on_its_seed_and_replaced(fault, name, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(supervisor, "WORKER", [sys.executable, "-c", FAILING_WORKER.format(fault=fault)])
    tally = supervisor.fuzz(range(3), ["read"], jobs=1)
    assert tally.faults == [(1, "read", name)]
    assert tally.count("read") == 3


def test_a_seed_stands_for_one_mutant():
    seeds = range(200)
    assert set(map(subject_of, seeds)) == SUBJECTS.keys()
    assert list(map(mutant_of, seeds)) == list(map(mutant_of, reversed(seeds)))[::-1]
