"""A graph for one sample becomes one for several."""

import typing

import numpy as np
import pytest

import nnrun
from nnrun.ops.fixed_control import Scan
from tests.harness import TOLERANCE, cases, given
from tests.loops.common import add, noise
from tests.passes.common import optimised, outline
from tools.builder import Graph, build, keras, loops, op
from tools.builder.layers import dense

ROWS = given(2, 3)


def with_variable(function):
    """`function` gets the input, and returns the output and any assignments."""
    initialise = loops.call_once(v=np.float32([1, 2, 3]))
    output, *assignments = function(given(3))
    return Graph(output, effects=[initialise, *assignments])


def test_layers_run_on_all_samples_at_once():
    graph = optimised(op("TANH", dense(given(1, 3), 2)), samples=5)
    assert outline(graph) == ["Reshape", "FullyConnected", "Reshape", "tanh"]
    assert [x.shape for x in (*graph.inputs, *graph.outputs)] == [(5, 1, 3), (5, 1, 2)]


@pytest.mark.parametrize("return_sequences", [False, True])
@pytest.mark.parametrize("form", typing.get_args(keras.Form))
def test_a_counted_loop_runs_once_for_all_samples(form, return_sequences):
    model = keras.keras_layer(given(1, 4, 3), keras.gru_cell(3, 2), form, return_sequences=return_sequences)[0]
    graph = optimised(model, samples=5)
    assert [node.operator.iterations for node in graph.operations if isinstance(node.operator, Scan)] == [4]
    x = noise(5, 4, 3)
    actual, expected = (nnrun.load(build(model), backend=name).run(x).popitem()[1] for name in ("native", "reference"))
    np.testing.assert_allclose(actual, expected, TOLERANCE, TOLERANCE, strict=True)


@cases(
    tile=op("TILE", given(2, 3), [2, 3]),
    explicit_ends=op("STRIDED_SLICE", given(2, 3), [0, 2], [2, 0], [1, -1]),
    own_weights=op("FULLY_CONNECTED", ROWS, op("NEG", ROWS), None),
    only_the_weights=op("FULLY_CONNECTED", np.ones((4, 3), np.float32), ROWS, None),
    masks=op("STRIDED_SLICE", given(2, 3), [0, 1, 0], [0, 0, 2], [1, 1, 1], new_axis_mask=1, shrink_axis_mask=2),
)
def test_operators_without_a_parallel_axis_take_another_form(case):
    assert not any(isinstance(node.operator, Scan) for node in optimised(case, samples=5).operations)
    x = noise(5, 2, 3)
    actual, expected = (nnrun.load(build(case), backend=name).run(x).popitem()[1] for name in ("native", "reference"))
    np.testing.assert_allclose(actual, expected, TOLERANCE, TOLERANCE, strict=True)


def test_what_cannot_be_batched_runs_in_a_loop_over_the_samples():
    graph = optimised(loops.for_loop(2, lambda _, x: [op("REVERSE_V2", x, [0])], op("TANH", given(3))), samples=5)
    assert outline(graph) == ["tanh", ("Scan", [("Scan", ["Reverse"]), "SetItem"])]
    scan = graph.operations[1].operator
    assert scan.iterations == 5
    assert scan.body.operations[1].operator.in_place


def test_every_sample_reads_the_initial_state_and_assigns_nothing():
    graph = optimised(with_variable(lambda x: [add(x, loops.read("v", 3)), loops.assign("v", x)]), samples=5)
    assert outline(graph) == ["BroadcastTo", "add"]
    assert graph.operations[0].inputs[0].data.tolist() == [1, 2, 3]


def reads_what_it_assigned(x):
    assignment = loops.assign("v", x)
    return loops.read("v", 3), assignment


@cases(
    reads_what_it_assigned=with_variable(reads_what_it_assigned),
    variable_in_a_loop=with_variable(lambda x: loops.for_loop(2, lambda _, y: [add(y, loops.read("v", 3))], x)),
    output_sized_by_data=op("FILL", given(1, dtype="int32"), 1.0),
)
def test_some_graphs_have_no_form_for_several_samples(case):
    assert optimised(case, samples=5) is None
