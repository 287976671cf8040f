"""What is done with a mutant. A stage returns, or raises an NnrunError; anything else is a fault."""

import random
from collections.abc import Callable
from typing import NamedTuple

from tools.fuzz.case import Case
from tools.fuzz.stages import devices, files, running


class Stage(NamedTuple):
    perform: Callable[[Case, random.Random], None]
    after: str | None = None  # The stage that must have given a result.
    suits: Callable[[Case], bool] = lambda _: True
    one_in: int = 1  # Of the mutants that it suits. The slower a stage is, the fewer it takes.


STAGES = {
    "read": Stage(files.read),
    "validate": Stage(files.validate, "read"),
    "reports": Stage(files.report, "read", one_in=8),
    "inspect": Stage(files.inspect, "read", one_in=2),
    "plan": Stage(running.plan, "read"),
    "kernels": Stage(running.run, "plan", Case.has_kernels),
    "no-kernels": Stage(running.run, "plan", Case.has_no_kernels),
    "reference": Stage(running.run_on_reference, "plan", Case.is_small, one_in=3),
    "odd-inputs": Stage(running.run_on_odd_inputs, "plan", Case.is_small, one_in=2),
    "lengths": Stage(running.run_at_other_lengths, "plan", Case.has_open_axes),
    "samples": Stage(running.run_many_samples, "plan", Case.is_small, one_in=4),
    "interpreter": Stage(running.interpret, "plan", Case.is_small, one_in=8),
    "metadata": Stage(running.classify, "plan", lambda case: case.has_metadata() and case.is_small()),
    "tokeniser": Stage(running.tokenise, "plan", Case.has_tokeniser),
    "state-file": Stage(running.resume, "plan", Case.is_small, one_in=2),
    "write": Stage(files.rewrite, "plan", Case.is_tflite, one_in=2),
    "mend": Stage(files.mend_for_a_target, "plan", Case.is_tflite),
    "convert": Stage(files.convert_alone, "plan", Case.is_small_tflite, one_in=6),
    "convert-stock": Stage(files.convert, "plan", Case.is_small_tflite, one_in=150),
    "export-source": Stage(devices.write_library_source, "plan", one_in=2),
    "export-host": Stage(devices.export_for_host, "plan", Case.is_small, one_in=150),
    "export-cortex-m": Stage(devices.export_for_cortex_m, "plan", Case.is_small, one_in=150),
    "opencl-source": Stage(devices.write_opencl_source, "plan", one_in=2),
    "opencl": Stage(devices.run_on_opencl, "plan", Case.is_small, one_in=60),
}
