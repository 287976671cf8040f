"""Large inputs are read, and large outputs written, in the caller's own arrays."""

import numpy as np
import pytest

import nnrun
from nnrun.backends.cpu.program import CpuExecutable
from tests.harness import cases
from tools.builder import Graph, build, op, placeholder
from tools.builder.loops import for_loop

SHAPE = 520, 512
FIRST, SECOND = np.random.default_rng(0).random((2, *SHAPE), np.float32)
ONE = np.float32([1])


@pytest.fixture
def borrowed(monkeypatch):
    """The calls that took this way."""
    calls = []
    run_on = CpuExecutable.run_on
    monkeypatch.setattr(CpuExecutable, "run_on", lambda self, arrays: calls.append(1) or run_on(self, arrays))
    return calls


def in_file(graph, is_first=False):
    other = Graph({"y": op("NEG", placeholder(1))}, signature="other")
    return build(graph, other) if is_first else build(other, graph)


def content(outputs=lambda x: {}, is_first=False):
    x = placeholder(*SHAPE, name="x")
    step = placeholder(1, name="step")
    return in_file(Graph({"y": op("ADD", x, step), "small": op("NEG", step), **outputs(x)}, signature="main"), is_first)


def by_model(file, **options):
    return nnrun.load(file, signature="main", **options).run


def by_signature(file, threads=1):
    return nnrun.Interpreter(model_content=file, num_threads=threads).get_signature_runner("main")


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
    run = way(content(case), threads=2)
    reference = by_model(content(case), backend="reference")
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
    x = placeholder(*SHAPE, name="x")
    row = placeholder(1, dtype="int32", name="row")
    return in_file(Graph({"y": op("ADD", x, op("GATHER", x, row))}, signature="main"))


@both_ways
def test_a_failed_call_leaves_no_address_behind(way, borrowed):
    run = way(with_a_row_added())
    with pytest.raises(nnrun.RunError):
        run(x=FIRST, row=np.int32([520]))
    np.testing.assert_array_equal(run(x=SECOND, row=np.int32([2]))["y"], SECOND + SECOND[2])
    assert len(borrowed) == 2


def test_the_interpreters_tensors_keep_what_its_own_signature_was_given_and_gave():
    interpreter = nnrun.Interpreter(model_content=content(is_first=True))
    runner = interpreter.get_signature_runner("main")
    x = FIRST.copy()
    runner(x=x, step=ONE)["y"][...] = x[...] = 0
    np.testing.assert_array_equal(interpreter.get_tensor(runner.get_input_details()["x"]["index"]), FIRST)
    np.testing.assert_array_equal(interpreter.get_tensor(runner.get_output_details()["y"]["index"]), FIRST + 1)


def test_a_wrong_type_is_refused():
    with pytest.raises(nnrun.InputError, match="int32"):
        by_signature(content())(x=FIRST.astype(np.int32), step=ONE)
