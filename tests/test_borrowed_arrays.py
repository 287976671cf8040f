"""Large inputs are read, and large outputs written, in the caller's own arrays."""

import numpy as np
import pytest

import nnrun
from nnrun.backends.cpu.program import CpuExecutable
from tests.harness import cases
from tools.builder import Graph, build, op, placeholder
from tools.builder.loops import for_loop

SHAPE = 520, 512  # An output alone is enough for a signature runner.
FIRST, SECOND = np.random.default_rng(0).random((2, *SHAPE), np.float32)
ONE = np.float32([1])


@pytest.fixture
def borrowed(monkeypatch):
    """The calls that took this way."""
    calls, run_on = [], CpuExecutable.run_on
    monkeypatch.setattr(CpuExecutable, "run_on", lambda self, arrays: calls.append(1) or run_on(self, arrays))
    return calls


def content(outputs=lambda x: {}):
    x, step = placeholder(*SHAPE, name="x"), placeholder(1, name="step")
    return build(Graph({"y": op("ADD", x, step), "small": op("NEG", step), **outputs(x)}, signature="main"))


def by_model(file, **options):
    return nnrun.load(file, **options).run


def by_signature(file, threads=1):
    return nnrun.Interpreter(model_content=file, num_threads=threads).get_signature_runner()


both_ways = pytest.mark.parametrize("way", [by_model, by_signature])


def updated_by_a_loop(x):
    def body(i, rows):
        return [op("DYNAMIC_UPDATE_SLICE", rows, SECOND[:1], op("PACK", i, 0, values_count=2))]

    return {"z": for_loop(3, body, x)[0]}


@both_ways
@cases(
    plain=lambda x: {},
    input_as_output=lambda x: {"z": x},
    part_of_the_input=lambda x: {"z": op("SLICE", x, [1, 0], [300, 512])},
    two_views_of_one=lambda x: {"z": (z := op("NEG", x)), "flat": op("RESHAPE", z, [-1])},
    updated=lambda x: {"z": op("DYNAMIC_UPDATE_SLICE", x, SECOND[:2, :3], [4, 5])},
    updated_by_a_loop=updated_by_a_loop,
    exchanged_by_a_loop=lambda x: {"z": for_loop(3, lambda i, a, b: [b, op("ADD", a, b)], x, x)[0]},
    without_a_kernel=lambda x: {"z": op("BUCKETIZE", x, dtype="int32", boundaries=[0.2, 0.7])},
)
def test_inputs_stay_and_outputs_are_the_callers_own(way, case, borrowed):
    run, reference = way(content(case), threads=2), by_model(content(case), backend="reference")
    inputs = [FIRST.copy(), SECOND.copy(), FIRST.copy()]
    results = [run(x=x, step=ONE) for x in inputs]
    assert len(borrowed) == 3
    for x, original, outputs in zip(inputs, (FIRST, SECOND, FIRST), results, strict=True):
        np.testing.assert_array_equal(x, original)
        x[...] = np.nan
        for name, expected in reference(x=original, step=ONE).items():
            np.testing.assert_array_equal(outputs[name], expected, name)
            outputs[name][...] = -7


def shifted(x, offset):
    room = np.empty(x.nbytes + offset, np.uint8)
    moved = room[offset:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


@both_ways
@cases(
    by_columns=np.asfortranarray,
    reversed=lambda x: x[::-1],
    repeated=lambda x: np.broadcast_to(x[0], SHAPE),
    read_only=lambda x: np.broadcast_to(x, SHAPE),
    off_a_vector=lambda x: shifted(x, 4),
    off_an_element=lambda x: shifted(x, 1),
)
def test_any_layout_of_input(way, case, borrowed):
    run = way(content())
    for x in FIRST, case(SECOND), FIRST:
        np.testing.assert_array_equal(run(x=x, step=ONE)["y"], x + 1)
    assert len(borrowed) == 3


def with_a_row_added():
    x, row = placeholder(*SHAPE, name="x"), placeholder(1, dtype="int32", name="row")
    return build(Graph({"y": op("ADD", x, op("GATHER", x, row))}, signature="main"))


def test_a_failed_call_has_set_the_inputs(borrowed):
    interpreter = nnrun.Interpreter(model_content=with_a_row_added())
    runner = interpreter.get_signature_runner()
    runner(x=SECOND, row=np.int32([0]))
    with pytest.raises(nnrun.RunError):
        runner(x=FIRST, row=np.int32([520]))
    assert len(borrowed) == 2
    interpreter.set_tensor(runner.get_input_details()["row"]["index"], np.int32([2]))
    interpreter.invoke()
    np.testing.assert_array_equal(interpreter.get_tensor(runner.get_output_details()["y"]["index"]), FIRST + FIRST[2])


@both_ways
def test_a_failed_call_leaves_no_address_behind(way, borrowed):
    run = way(with_a_row_added())
    with pytest.raises(nnrun.RunError):
        run(x=FIRST, row=np.int32([520]))
    np.testing.assert_array_equal(run(x=SECOND, row=np.int32([2]))["y"], SECOND + SECOND[2])
    assert len(borrowed) == 2


@pytest.fixture
def called(borrowed):
    """An interpreter after a signature's call, with its tensors' numbers."""
    interpreter = nnrun.Interpreter(model_content=content())
    runner = interpreter.get_signature_runner()
    runner(x=SECOND, step=2 * ONE)
    runner(x=FIRST, step=ONE)
    assert len(borrowed) == 2
    details = runner.get_input_details() | runner.get_output_details()
    return interpreter, {name: detail["index"] for name, detail in details.items()}


@cases(x=("x", FIRST), y=("y", FIRST + 1), step=("step", ONE), small=("small", -ONE))
def test_tensors_can_be_read_afterwards(called, case):
    interpreter, numbers = called
    np.testing.assert_array_equal(interpreter.get_tensor(numbers[case[0]]), case[1])


@pytest.mark.parametrize("step", [None, 5])
def test_invoke_goes_on_from_the_signatures_inputs(called, step):
    interpreter, numbers = called
    if step:
        interpreter.set_tensor(numbers["step"], step * ONE)
    interpreter.invoke()
    np.testing.assert_array_equal(interpreter.get_tensor(numbers["y"]), FIRST + (step or 1))


def test_memory_that_was_lent_stays_up_to_date(called):
    interpreter, numbers = called
    view = interpreter.tensor(numbers["y"])()
    interpreter.get_signature_runner()(x=SECOND, step=ONE)
    np.testing.assert_array_equal(view, SECOND + 1)


def test_the_caller_may_reshape_an_output(called):
    interpreter, numbers = called
    interpreter.get_signature_runner()(x=SECOND, step=ONE)["y"].shape = -1
    np.testing.assert_array_equal(interpreter.get_tensor(numbers["y"]), SECOND + 1)


def test_a_wrong_type_is_refused(called):
    with pytest.raises(nnrun.InputError, match="int32"):
        called[0].get_signature_runner()(x=FIRST.astype(np.int32), step=ONE)
