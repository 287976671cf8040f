"""What no output needs is removed, unless it has effects."""

from tests.harness import given
from tests.passes.common import optimised, outline, specialised
from tools.builder import Graph, loops, op


def beside_an_output(*unused):
    return Graph(op("SIN", given(3)), effects=unused)


def test_an_unused_chain_is_removed():
    model = beside_an_output(op("ABS", op("TANH", given(3))).producer)
    assert outline(specialised(model).graph) == ["tanh", "absolute", "sin"]
    assert outline(optimised(model)) == ["sin"]


def test_an_assignment_stays_with_what_it_reads():
    model = beside_an_output(loops.assign("v", op("TANH", given(3))))
    assert outline(optimised(model)) == ["tanh", "AssignVariable", "sin"]


def test_an_unused_loop_is_removed():
    (unused,) = loops.for_loop(2, lambda _, x: [op("TANH", x)], given(3))
    assert outline(optimised(beside_an_output(unused.producer))) == ["sin"]


def test_an_unused_loop_that_assigns_stays():
    (unused,) = loops.for_loop(2, lambda _, x: [op("TANH", x), loops.assign("v", x)], given(3))
    assert outline(optimised(beside_an_output(unused.producer))) == [("Scan", ["AssignVariable", "tanh"]), "sin"]
