"""A schedule is data: it compares, prints and pickles."""

import pickle
import typing

import numpy as np
import pytest

from nnrun.backends.catalogue import open_backend
from nnrun.backends.plan import Plan
from nnrun.schedule.steps import Rows, Step, walk
from tests.harness import assert_same_results, cases, given, random_calls, run_litert
from tests.schedule.common import MODELS, lowered, results, tanh, workspace_for
from tools.builder import op
from tools.builder.layers import dense

on_both_backends = pytest.mark.parametrize("backend", ["native", "reference"])


def test_the_models_here_have_every_kind_of_step():
    schedules = [lowered(model(), threads=2, profile=True) for model in MODELS.values()]
    kinds = {type(step) for schedule in schedules for step in walk(schedule.steps)}
    assert kinds == set(typing.get_args(Step)) - {Rows}  # Only OpenCL has those.


@on_both_backends
@cases(**MODELS)
def test_lowering_twice_gives_equal_schedules(case, backend):
    first, second = (lowered(case(), open_backend(backend), threads=2) for _ in range(2))
    assert first == second
    assert hash(first) == hash(second)
    assert str(first) == str(second)


@on_both_backends
@cases(
    weights=(dense(given(2, 3), 4, seed=0), dense(given(2, 3), 4, seed=1)),
    scalar=(op("MUL", given(4), 2.0), op("MUL", given(4), 3.0)),
    function=(op("SIN", given(4)), op("COS", given(4))),
    shape=(tanh(given(4)), tanh(given(5))),
    operand_order=(op("SUB", given(4), 1.0), op("SUB", 1.0, given(4))),
)
def test_schedules_that_compute_otherwise_differ(case, backend):
    first, second = (lowered(model, open_backend(backend)) for model in case)
    assert first != second


@on_both_backends
@cases(**MODELS)
def test_an_unpickled_schedule_is_equal_and_runs(case, backend):
    model = case()
    backend = open_backend(backend)
    schedule = lowered(model, backend, threads=2)
    copy = pickle.loads(pickle.dumps(schedule))
    assert copy == schedule
    del schedule
    calls = random_calls(model)
    workspace = workspace_for(model)
    actual = results(Plan(backend, copy).program, workspace, calls)
    assert_same_results(actual, run_litert(model, calls), "unpickled", steps=1)


def test_a_printed_schedule_reads_as_a_listing():
    x = given(2, 3)
    model = op("GATHER", op("MUL", tanh(x), np.float32(2)), given(1, dtype="int32"))
    assert str(lowered(model)).splitlines() == [
        "b0: scratch of 24 bytes",
        "b1: scratch of 4 bytes",
        "b2: scratch of 24 bytes",
        "b3: scratch of 12 bytes",
        "inputs (b0 float32[2,3], b1 int32[1])",
        "outputs (b3 float32[1,3])",
        "map:",
        "    t0: float32 = tanh(b0 float32[6])",
        "    t1: float32 = multiply(t0, 2.0)",
        "    b2 float32[6] <- t1",
        "check b1 int32[1] within 0 to 1",
        "call indexing.gather: table=b2 int32[1,2,3], indices=b1 int32[1], out=b3 int32[1,1,3]",
    ]
