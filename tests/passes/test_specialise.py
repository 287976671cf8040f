"""Constants and shapes are folded, and a refusal stays with its own layer."""

import numpy as np

from tests.harness import cases, given
from tests.loops.common import add, mul
from tests.passes.common import analyse, outline, specialised
from tools.builder import Graph, loops, op, placeholder


def test_operations_on_constants_are_folded():
    graph = specialised(add(given(2), op("NEG", mul([1.0, 2.0], 3.0)))).graph
    assert outline(graph) == ["add"]
    assert graph.operations[0].inputs[1].data.tolist() == [-3, -6]


def test_a_shape_is_a_constant_although_its_tensor_is_not():
    graph = specialised(mul(loops.extent(placeholder(None, 3), 0), 2), (5, 3)).graph
    assert outline(graph) == []
    assert graph.outputs[0].data == 10


def test_a_shape_that_depends_on_data_is_not_folded():
    graph = specialised(op("SHAPE", op("FILL", given(2, dtype="int32"), 1.0), dtype="int32", out_type="int32")).graph
    assert outline(graph) == ["BroadcastTo", "ShapeOf"]
    assert graph.operations[0].output.dynamic


def test_weights_are_folded_once_for_all_shapes():
    analysis = analyse(add(placeholder(None, 2), op("NEG", op("ABS", [1.0, 2.0]))))
    first, second = (analysis.specialise(((rows, 2),)).graph.operations[0].inputs[1] for rows in (1, 5))
    assert first is second


@cases(
    same_shape=(op("RESHAPE", given(2, 3), [2, 3]), []),
    same_type=(op("CAST", given(2, 3)), []),
    other_shape=(op("RESHAPE", given(2, 3), [3, 2]), ["Reshape"]),
    other_type=(op("CAST", given(2, 3), dtype="int32"), ["Cast"]),
    other_order=(op("TRANSPOSE", given(3, 3), [1, 0]), ["Transpose"]),
)
def test_only_an_operation_that_changes_nothing_is_dropped(case):
    model, expected = case
    assert outline(specialised(model).graph) == expected


def test_a_refusal_neither_causes_nor_hides_another():
    after_misfit = op("RESHAPE", add(given(2), given(3)), [7])
    refusals = specialised([after_misfit, mul(given(4), given(5))]).refusals
    assert [layer.name for layer in refusals] == ["ADD", "MUL"]


def test_a_variable_is_not_folded_to_its_initial_value():
    initialise = loops.call_once(total=np.float32([1, 2]))
    model = Graph(op("TANH", loops.read("total", 2)), effects=[initialise])
    assert outline(specialised(model).graph) == ["ReadVariable", "tanh"]
