"""What ends a run early: the iteration limit, Ctrl-C and bad indices."""

import contextlib
import signal
import threading

import numpy as np
import pytest

import nnrun
from nnrun import limits
from tests.harness import cases, given
from tests.loops.common import add, gather, less, noise, on_both_backends, run_once
from tools.builder import Graph, build, op
from tools.builder.keras import write_row
from tools.builder.loops import assign, call_once, extent, for_loop, read, tensor_list, while_loop

TABLE = noise(5, 3)

pytestmark = pytest.mark.usefixtures("interruptible")


def count(iterations):
    return for_loop(iterations, lambda i, total: [add(total, 1.0)], 0.0)


def integer(value):
    """An input that always has this value."""
    return given(dtype="int32", low=value, high=value + 1)


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ITERATIONS", 300)


def test_an_endless_loop_stops_at_the_stated_limit():
    with pytest.raises(nnrun.RunError, match=r"layer 0 \(WHILE\).* 1,000,000 iterations"):
        run_once(while_loop(lambda x: less(x, 9.0), lambda x: add(x, -1.0), given()), "native")


@on_both_backends
@pytest.mark.parametrize(
    ("iterations", "error"), [(int, nnrun.UnsupportedError), (integer, nnrun.RunError)], ids=["counted", "from_data"]
)
def test_the_limit_is_exact(low_limit, backend, iterations, error):
    """A loop that can be counted is refused before it runs."""
    assert run_once(count(iterations(300)), backend) == [300]
    with pytest.raises(error, match=r"WHILE.* 300 iterations"):
        run_once(count(iterations(301)), backend)


@on_both_backends
def test_a_loop_may_walk_an_input_longer_than_the_limit(low_limit, backend):
    x = given(400)
    model = for_loop(extent(x, 0), lambda i, total, x: [add(total, gather(x, i)), x], 0.0, x)[0]
    assert run_once(model, backend, np.ones(400, np.float32)) == [400]


@on_both_backends
def test_an_inner_loop_counts_afresh(low_limit, backend):
    def outer(i, total, iterations):
        return [add(total, count(iterations)[0]), iterations]

    assert run_once(for_loop(2, outer, 0.0, integer(200))[0], backend) == [400]


@contextlib.contextmanager
def ctrl_c_soon():
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        timer.join()


def tally(levels):
    """Nested loops that count their innermost iterations in a variable, which shows how far a run got."""
    if not levels:
        return assign("iterations", add(read("iterations", dtype="int64"), np.int64(1)))
    iterations, *inner = levels
    kind = type(iterations)  # Planning does not count the iterations of a float counter.
    outputs = while_loop(lambda i: less(i, iterations), lambda i: [add(i, kind(1)), tally(inner)], kind(0))
    return outputs[0].producer


@cases(counted=[10_000, 20_000], open=[10_000.0, 20_000.0], short_counted_loops=[90] * 4, short_open_loops=[90.0] * 4)
def test_ctrl_c_cuts_a_native_loop_short(case):
    work = Graph(effects=[call_once(iterations=np.int64(0)), tally(case)], signature="work")
    progress = Graph({"iterations": read("iterations", dtype="int64")}, signature="progress")
    interpreter = nnrun.Interpreter(model_content=build(work, progress))
    interpreter.allocate_tensors()
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
        interpreter.invoke()
    assert interpreter.get_signature_runner("progress")()["iterations"] < np.prod(case)


def embedding_in_a_loop(tokens):
    return for_loop(3, lambda i, total, x: [add(total, gather(TABLE, gather(x, i))), x], TABLE[0], tokens)[0]


def chase(tokens):
    """Each index is the one before plus a token, so it cannot be checked before the loop."""

    def body(i, index, total, x):
        return [index := add(index, gather(x, i)), add(total, gather(TABLE, index)), x]

    return for_loop(3, body, 0, TABLE[0], tokens)[1]


def table_list():
    return tensor_list("FromTensor", TABLE, [3])


@on_both_backends
@pytest.mark.parametrize("index", [-3, 5, 2**31 - 1])
@cases(
    gather=("GATHER", lambda tokens: gather(TABLE, tokens)),
    embedding=("EMBEDDING_LOOKUP", lambda tokens: op("EMBEDDING_LOOKUP", tokens, TABLE)),
    hoisted=("GATHER", embedding_in_a_loop),
    in_a_loop=("GATHER", chase),
    get_item=("GetItem", lambda tokens: tensor_list("GetItem", table_list(), gather(tokens, 1), [3])),
    set_item=(
        "SetItem",
        lambda tokens: tensor_list("Stack", tensor_list("SetItem", table_list(), gather(tokens, 1), TABLE[0]), [3]),
    ),
)
def test_a_bad_index_is_explained_and_leaves_no_trace(case, index, backend):
    operator, make = case
    session = nnrun.load(build({"y": make(given(3, dtype="int32"))}), backend=backend).session()
    before = session.run(np.int32([1, 2, 1]))["y"]
    with pytest.raises(nnrun.RunError, match=rf"layer \d+ \(\w*{operator}\).* index {index} .* 0 to 4"):
        session.run(np.int32([0, index, 0]))
    np.testing.assert_array_equal(session.run(np.int32([1, 2, 1]))["y"], before)


@on_both_backends
@pytest.mark.parametrize("iterations", [int, integer], ids=["counted", "from_data"])
def test_reading_past_a_sequence_names_the_layer_that_reads(iterations, backend):
    model = for_loop(iterations(6), lambda i, total, x: [add(total, gather(x, i)), x], TABLE[0], given(5, 3))[0]
    with pytest.raises(nnrun.NnrunError, match=r"\(GATHER\) of subgraph 2.* index 5 .* 0 to 4"):
        run_once(model, backend)


@on_both_backends
def test_writing_past_a_sequence(backend):
    model = for_loop(6, lambda i, rows, x: [write_row(rows, i, x, 2), x], TABLE, given(3))[0]
    with pytest.raises(nnrun.NnrunError, match=r"of subgraph 2.*(index 5 .* 0 to 4|outside \[5,3\])"):
        run_once(model, backend)


@on_both_backends
@pytest.mark.parametrize("operator", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_integer_division_by_zero(operator, backend):
    with pytest.raises(nnrun.RunError, match=rf"\({operator}\).* divided by zero"):
        run_once(op(operator, 7, given(2, dtype="int32")), backend, np.int32([1, 0]))
