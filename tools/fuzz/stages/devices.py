"""Stages that export a library or use OpenCL. Writing the source is quick, and compiling it is not."""

import contextlib
import random
from dataclasses import replace
from unittest import mock

import nnrun
from nnrun.backends.catalogue import open_backend
from nnrun.backends.cpu.export.layout import LEAST_ALIGNMENT, Layout
from nnrun.backends.cpu.export.program import write_program
from nnrun.backends.cpu.target import Target
from nnrun.backends.interface import Workspace
from nnrun.backends.opencl.backend import OpenClBackend
from nnrun.backends.opencl.kernels import Fold
from nnrun.backends.opencl.limits import Limits
from nnrun.graph.symbols import Sizes
from nnrun.ops.state import State
from nnrun.runtime.engine import Engine
from nnrun.runtime.libraries import plan_library
from nnrun.schedule.bounds import assert_views_inside
from nnrun.schedule.steps import Call, Steps, with_blocks
from tools.boards import BOARDS
from tools.fuzz.case import Case
from tools.fuzz.stages.running import odd_inputs

_CORTEX_M = "cortex-m4", "cortex-m55"
_PHONE = Limits(has_hardware_barriers=True)
_CARD = replace(_PHONE, group_size=256, compute_units=132, memory_bytes=16 << 30, group_registers=1 << 16)


def write_library_source(case: Case, rng: random.Random) -> None:
    target = Target.named(rng.choice(("host", "cortex-a76", *_CORTEX_M)))
    schedule = plan_library(case.model, case.fixed_shapes(rng), target).schedule
    assert_views_inside(schedule.steps, Sizes(), {})
    write_program(schedule, Layout(schedule, case.network.variables, LEAST_ALIGNMENT), "net", target)


def _export(case: Case, cpu: str, rng: random.Random) -> None:
    """The library's own example is built and run, and checks the outputs."""
    made = nnrun.export(case.path, cpu, "net", case.folder, case.fixed_shapes(rng), case.signature)
    BOARDS[cpu].build(case.folder, "main.c", made.library)
    if made.example_checks_outputs:
        BOARDS[cpu].run(case.folder)


def export_for_host(case: Case, rng: random.Random) -> None:
    _export(case, "host", rng)


def export_for_cortex_m(case: Case, rng: random.Random) -> None:
    _export(case, rng.choice(_CORTEX_M), rng)


def _without_margins(steps: Steps) -> Steps:
    """A view with margins passes its buffer on purpose, and its kernel tests each index."""
    kept = (x for x in steps if not (isinstance(x, Call) and isinstance(x.kernel, Fold) and x.kernel.margins))
    return tuple(with_blocks(step, _without_margins) for step in kept)


class _SourceIsReady(Exception):
    pass


def write_opencl_source(case: Case, rng: random.Random) -> None:
    """For a phone or a large card, as far as the call that would hand the source to a driver."""
    device = mock.Mock(explaining=contextlib.nullcontext, build=mock.Mock(side_effect=_SourceIsReady))
    backend = OpenClBackend(device, rng.choice((_PHONE, _CARD)), rng.random() < 0.25, open_backend("native"))
    engine = Engine(case.network, case.model.engine.graph, case.model.settings, backend)
    planned = engine.plan(tuple(case.fixed_shapes(rng).values()))
    assert_views_inside(_without_margins(planned.schedule.steps), planned.sizes, {})
    with contextlib.suppress(_SourceIsReady):
        planned.load(Workspace(State(case.network.variables)))


def run_on_opencl(case: Case, rng: random.Random) -> None:
    model = case.load(backend="opencl", precision=rng.choice(("float32", "float32", "float16")))
    model.run(model.random_inputs(shapes=tuple(case.fixed_shapes(rng).values())))
    with contextlib.suppress(nnrun.NnrunError):
        model.run(odd_inputs(model, rng))
