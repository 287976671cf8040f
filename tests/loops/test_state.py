"""Resource variables, and the signatures that share them."""

import json

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import nnrun
from tests.harness import assert_agrees, assert_same_results, cases, given, random_calls, run, run_litert
from tests.loops.common import add, as_float, less, mul, noise, on_both_backends, run_once
from tools.builder import Graph, build, constant, op, operation
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import lstm_weights, step_lstm
from tools.builder.loops import assign, call_once, conditional, for_loop, handle, read, while_loop

START = np.float32([1, -2, 3])


def stateful(make, **initial):
    """`make` returns the outputs and the effects."""
    once = call_once(**initial or {"v": START})
    outputs, effects = make()
    return Graph(outputs, effects=[once, *effects])


def accumulate(x, name="v"):
    return assign(name, add(read(name, 3), x))


def read_before_and_after():
    before = read("v", 3)
    effect = assign("v", add(before, given(3)))
    return [mul(before, 2.0), mul(read("v", 3), 2.0)], [effect]


def exchange():
    v, w = add(read("v", 3), given(3)), mul(read("w", 3), 2.0)
    return [v, w], [assign("v", w), assign("w", v)]


def after(loop):
    """Only the variable shows that the loop ran."""
    return read("v", 3), [loop[0].producer]


def keras_stateful():
    state = [read("h", 2, 6), read("c", 2, 6)]
    y, h, c = keras_layer(given(2, 5, 4), lstm_cell(lstm_weights(4, 6)), initial_state=state)
    return y, [assign("h", h), assign("c", c)]


def handle_as_loop_input():
    def body(i, variable, x):
        value = op("READ_VARIABLE", variable, dtype="float32", shape=(3,))
        return [variable, x, operation("ASSIGN_VARIABLE", variable, add(value, x))]

    return after(for_loop(3, body, handle("v"), given(3)))


def unused_counter():
    return add(given(3), 1.0), [assign("v", add(read("v", dtype="int64"), np.int64(1)))]


def containers():
    other = operation("ASSIGN_VARIABLE", handle("v", "other"), given(3))
    return [read("v", 3), op("READ_VARIABLE", handle("v", "other"), dtype="float32")], [other]


def in_a_branch():
    return after(conditional(less(given(), 0.0), lambda x: [x, accumulate(x)], lambda x: x, given(3)))


def in_a_condition():
    return after(while_loop(lambda i, x: [less(i, 3), accumulate(x)], lambda i, x: [add(i, 1), x], 0, given(3)))


def assigned_first():
    effect = assign("v", given(3))
    return Graph(add(read("v", 3), 1.0), effects=[effect])


@cases(
    read_before_and_after=stateful(read_before_and_after),
    one_initial_constant=stateful(exchange, **dict.fromkeys("vw", constant(START))),
    keras=stateful(keras_stateful, **dict.fromkeys("hc", constant(np.zeros((2, 6), np.float32)))),
    unused_counter=stateful(unused_counter, v=np.int64(0)),
    containers=stateful(containers),
    in_a_loop=stateful(lambda: after(for_loop(3, lambda i, x: [x, accumulate(mul(x, as_float(i)))], given(3)))),
    in_a_loop_of_no_iterations=stateful(lambda: after(for_loop(0, lambda i, x: [x, accumulate(x)], given(3)))),
    in_a_branch=stateful(in_a_branch),
    in_a_condition=stateful(in_a_condition),
    handle_as_loop_input=stateful(handle_as_loop_input),
    assigned_first=assigned_first(),
)
def test_state_carries_until_it_is_reset(case):
    assert_agrees(case)
    calls, interpreter = random_calls(case), nnrun.Interpreter(model_content=build(case))
    run(interpreter, calls)
    interpreter.reset_all_variables()
    assert_same_results(run(interpreter, calls), run_litert(case, calls), "after a reset")


def test_a_fused_layer_carries_state_from_iteration_to_iteration():
    """One call only, because LiteRT clears the state tensors of a loop's body between calls."""
    model = for_loop(3, lambda i, x: [step_lstm(x, lstm_weights(4, 4))], given(2, 4))
    assert_agrees(model, calls=[[noise(2, 4)]])


def test_a_loop_that_falls_back_shares_the_variables():
    def body(i, x):
        return [op("CONCATENATION", x, x), accumulate(op("SUM", x, [0]))]

    assert_agrees(stateful(lambda: after(for_loop(2, body, given(3)))), fallback=True)


@on_both_backends
def test_each_session_owns_its_variables(backend):
    model = nnrun.load(build(stateful(read_before_and_after)), backend=backend)
    first, second = model.session(), model.session()

    def held(runner):
        return (runner.run(np.ones(3, np.float32))["output_0"] / 2 - START).tolist()

    runners = first, first, second, model, model, first
    assert list(map(held, runners)) == [[n] * 3 for n in (0, 1, 0, 0, 0, 2)]
    first.reset()
    assert [held(first), held(second)] == [[0] * 3, [1] * 3]


@on_both_backends
@cases(
    plainly=add(read("memory", 3), given(3)), in_a_loop=for_loop(2, lambda i, x: [add(x, read("memory", 3))], given(3))
)
def test_reading_an_unassigned_variable(case, backend):
    with pytest.raises(nnrun.NnrunError, match=r"READ_VARIABLE.* 'memory' .*nothing has assigned"):
        run_once(case, backend)


def store_and_fetch(stored=(3,), declared=(3,)):
    x = given(*stored)
    store = Graph({"twice": add(x, x)}, inputs={"x": x}, effects=[assign("v", x)], signature="store")
    return build(store, Graph({"v": read("v", *declared)}, signature="fetch"))


@on_both_backends
@cases(fixed=store_and_fetch(), open_axis=store_and_fetch([None], [None]), undeclared=store_and_fetch(declared=()))
def test_one_signature_reads_what_another_assigned(case, backend):
    interpreter = nnrun.Interpreter(model_content=case, backend=backend)
    store, fetch = map(interpreter.get_signature_runner, ["store", "fetch"])
    with pytest.raises(nnrun.RunError, match="nothing has assigned"):
        fetch()
    for x in np.zeros(3, np.float32), START:
        store(x=x)
        np.testing.assert_array_equal(fetch()["v"], x, strict=True)
    interpreter.reset_all_variables()
    with pytest.raises(nnrun.RunError, match="nothing has assigned"):
        fetch()


def two_signatures():
    b, a, x = given(None, 3), given(3), given(2)
    both = Graph({"sum": add(a, b), "product": mul(a, b)}, inputs={"b": b, "a": a}, signature="combine")
    return build(both, Graph({"y": add(x, 1.0)}, inputs={"x": x}, signature="advance"))


@on_both_backends
def test_signature_runners_match_litert(backend):
    def observe(interpreter):
        combine, advance = map(interpreter.get_signature_runner, ["combine", "advance"])
        results = [combine(a=START, b=noise(4, 3)), advance(x=noise(2)), combine(a=START, b=noise(2, 3))]
        details = [combine.get_input_details(), advance.get_output_details()]
        return [interpreter.get_signature_list(), results, details]

    content = two_signatures()
    ours, theirs = nnrun.Interpreter(model_content=content, backend=backend), litert.Interpreter(model_content=content)
    np.testing.assert_equal(observe(ours), observe(theirs))


def test_the_only_signature_needs_no_name():
    content = build(Graph({"y": add(given(3), 1.0)}, signature="s"))
    runner = nnrun.Interpreter(model_content=content).get_signature_runner()
    np.testing.assert_array_equal(runner(input_0=START)["y"], START + 1)


@cases(
    none_chosen=lambda content: nnrun.load(content).run(START),
    unknown=lambda content: nnrun.load(content, signature="other"),
    no_runner_chosen=lambda content: nnrun.Interpreter(model_content=content).get_signature_runner(),
    unknown_runner=lambda content: nnrun.Interpreter(model_content=content).get_signature_runner("other"),
)
def test_a_wrong_choice_lists_the_signatures(case):
    with pytest.raises(nnrun.InputError, match="'combine', 'advance'"):
        case(two_signatures())


def test_choosing_a_signature(cli, tmp_path):
    (tmp_path / "model.tflite").write_bytes(two_signatures())
    assert nnrun.load("model.tflite", signature="advance").run([1.0, 2.0])["y"].tolist() == [2, 3]
    assert json.loads(cli("infer", "model.tflite", "--signature", "advance", "--json").stdout)["signature"] == "advance"
    reports = json.loads(cli("infer", "model.tflite", "--json").stdout)
    assert [report["signature"] for report in reports] == ["combine", "advance"]
