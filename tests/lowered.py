"""What the CPU's backend makes of a model, so that a test can show that it took the path that it is about."""

import numpy as np

import nnrun
from nnrun.backends.cpu.lowering import winograd
from nnrun.schedule.steps import Call, Parallel, walk
from tests.harness import KERNELS, assert_same_results, random_calls, run
from tools.builder import build


def steps_of(model, threads=1):
    engine = nnrun.load(build(model), threads=threads).engine
    return list(walk(engine.plan(engine.analysis.stored_shapes).schedule.steps))


def calls_of(model, kernel):
    """The arguments of each call of the kernels that have this in their name."""
    calls = [step for step in steps_of(model) if isinstance(step, Call)]
    return [dict(call.arguments) for call in calls if kernel in str(call.kernel)]


def is_shared(model):
    return any(isinstance(step, Parallel) for step in steps_of(model, threads=2))


def native_graph(model):
    engine = nnrun.load(build(model)).engine
    return engine.backend.optimise(engine.analysis.specialise(engine.analysis.stored_shapes), 0)


def results(model, calls=None, backend=KERNELS, **options):
    interpreter = nnrun.Interpreter(model_content=build(model), backend=backend, **options)
    return run(interpreter, calls or random_calls(model))


def assert_matches_reference(model, calls=None):
    """Integers must be equal."""
    assert_same_results(results(model, calls), results(model, calls, "reference"), KERNELS)


def assert_threads_change_nothing(model):
    np.testing.assert_equal(results(model, num_threads=2), results(model))


def force_winograd(monkeypatch, transform):
    """Whatever it costs on this CPU. The list gains the tile of each layer that is then lowered so."""
    used = []
    convolve = winograd.convolve

    def tile(target, node):
        if target.compact:
            return None
        return tuple(transform if size == 3 else winograd.Transform() for size in node.inputs[1].shape[1:3])

    monkeypatch.setattr(winograd, "best_tile", tile)
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: used.append(arguments[2]) or convolve(*arguments))
    return used
