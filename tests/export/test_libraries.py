"""Libraries for this CPU, loaded without a C compiler."""

import numpy as np
import pytest

from nnrun.backends.cpu.export.steps import Status
from nnrun.backends.cpu.target import Target
from tests.export.common import MODELS
from tests.harness import assert_exported_agrees, cases, given
from tools.builder import Graph, build, op
from tools.builder.loops import assign, call_once, read, while_loop
from tools.libraries import Built, Loaded


@pytest.mark.long
@cases(**MODELS)
def test_planned_as_for_a_microcontroller(case):
    assert_exported_agrees(case(), "compact")


def test_planned_as_in_python():
    assert_exported_agrees(MODELS["control"](), "host")


@pytest.fixture(scope="module")
def counter():
    """It adds table[index] to its state, and counts an input down to zero in twos."""
    index, start = given(dtype="int32"), given(dtype="int32")
    total = op("ADD", read("total", 2), op("GATHER", np.float32([[1, 2], [10, 20]]), index), shape=(2,))
    (left,) = while_loop(lambda n: op("NOT_EQUAL", n, 0, dtype="bool"), lambda n: op("SUB", n, 2), start)
    effects = [call_once(total=np.float32([5, 7])), assign("total", total)]
    return Built(build(Graph([total, left], inputs=[index, start], effects=effects)), Target.host())


def numbers(*values):
    return [np.array(value, np.int32) for value in values]


def test_state_is_in_the_context(counter):
    first, second = Loaded(counter), Loaded(counter)
    assert first(numbers(0, 0))[0].tolist() == [6, 9]
    assert second(numbers(1, 0))[0].tolist() == [15, 27]
    assert first(numbers(0, 0))[0].tolist() == [7, 11]
    second.context[:] = first.context
    assert second(numbers(0, 0))[0].tolist() == [8, 13]
    first.reset(first.context.ctypes.data)
    assert first(numbers(0, 0))[0].tolist() == [6, 9]


@pytest.mark.parametrize(
    ("index", "start", "status"),
    [
        (2, 0, Status.ERROR_BAD_VALUE),
        (-1, 0, Status.ERROR_BAD_VALUE),
        (0, 1, Status.ERROR_ENDLESS_LOOP),
        (0, 2_000_000, Status.OK),
        (0, 2_000_002, Status.ERROR_ENDLESS_LOOP),
    ],
)
def test_faults_in_the_data_are_codes(counter, index, start, status):
    assert Loaded(counter).status(numbers(index, start), counter.new_outputs()) == status
    assert np.float32(1e-38) / np.float32(100) > 0, "The caller's floating-point mode is back."


def test_a_context_must_have_been_reset(counter):
    library = Loaded(counter)
    arrays = *numbers(0, 0), *counter.new_outputs()
    blank = np.zeros_like(library.context)
    shifted = np.concatenate([blank[:4], library.context])[4:]
    for context in None, blank.ctypes.data, shifted.ctypes.data:
        assert library.run(context, *(x.ctypes.data for x in arrays)) == Status.ERROR_CONTEXT


@pytest.mark.parametrize(
    ("positions", "status"),
    [
        ((0, 1, 2, 4), Status.OK),
        ((0, 0, 1, 3), Status.OK),
        ((3, 2, 0, 4), Status.OK),
        ((0, 1, 0, 4), Status.ERROR_OVERLAP),
        ((0, 3, 2, 4), Status.ERROR_OVERLAP),
        ((0, 1, 2, 3), Status.ERROR_OVERLAP),
    ],
)
def test_only_inputs_may_share_memory(counter, positions, status):
    """The first output is two words long, and the other arrays one."""
    memory = np.zeros(8, np.int32)
    assert Loaded(counter).status([memory[n:] for n in positions], []) == status


def test_no_array_may_lie_in_the_context(counter):
    library = Loaded(counter)
    assert library.status([library.context[8:], *numbers(0)], counter.new_outputs()) == Status.ERROR_OVERLAP
