"""What `validate` says about loops, state and operators that nnrun lacks."""

import re

import pytest

import nnrun
from tests.harness import assert_agrees, assert_refused, cases, given
from tests.loops.common import add, less
from tools.builder import Graph, build, custom_op, flex_options, op
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import lstm_weights, sequence_lstm
from tools.builder.loops import assign, call_once, conditional, for_loop, tensor_list, while_loop

WEIGHTS = lstm_weights(4, 6)
CELL = lstm_cell(WEIGHTS)


def mystery(x):
    return custom_op("Mystery", x)


def bessel(x):
    return custom_op("FlexBesselI0", x, options=flex_options("BesselI0", T="float32"))


@cases(
    none=(add(given(3), 1.0), r"none found\. .* no hidden state"),
    fused=(sequence_lstm(given(2, 5, 4), WEIGHTS), r"1 fused UNIDIRECTIONAL_SEQUENCE_LSTM\. .* state in 2 variables"),
    loop=(keras_layer(given(2, 5, 4), CELL), r"1 WHILE loop\. .* no hidden state"),
    flex=(keras_layer(given(2, 5, 4), CELL, "flex"), r"1 WHILE loop with Flex tensor lists, which LiteRT refuses"),
    one_step=(CELL.step(given(2, 4), given(2, 6), given(2, 6), *CELL.weights), "unrolled or as a single step"),
    variable=(Graph(add(given(3), 1.0), effects=[call_once(v=0.0)]), r"state in 1 variable\."),
)
def test_notes(case, cli, tmp_path):
    model, expected = case
    (tmp_path / "model.tflite").write_bytes(build(model))
    notes = nnrun.validate("model.tflite").notes
    assert re.search(expected, " ".join(notes))
    assert notes[0] in cli("validate", "model.tflite").stdout


def test_every_subgraph_is_covered():
    layers = nnrun.validate(build(for_loop(3, lambda i, x: [op("TANH", x)], given(3)))).layers
    assert [(x.subgraph, x.op) for x in layers] == [(0, "WHILE"), (1, "LESS"), (2, "ADD"), (2, "TANH")]


@pytest.mark.parametrize(
    "place",
    [
        lambda layer: layer(given(3)),
        lambda layer: for_loop(3, lambda i, x: layer(x), given(3)),
        lambda layer: conditional(less(given(), 0.0), lambda x: x, layer, given(3)),
    ],
    ids=["top", "loop", "branch"],
)
@cases(
    flex=(bessel, "FlexBesselI0", "move this step out of the model"),
    custom=(mystery, "Mystery", "custom_ops="),
)
def test_an_unknown_operator_is_named_with_advice(case, place):
    layer, name, advice = case
    content = build(place(layer))
    (refused,) = [layer for layer in nnrun.validate(content).layers if not layer.supported]
    assert refused.op == name and advice in refused.reason
    with pytest.raises(nnrun.UnsupportedError, match=f"{name}.*{advice}"):
        nnrun.load(content)


def test_an_unused_subgraph_does_not_matter():
    content = build(add(given(3), 1.0), mystery(given(3)))
    assert nnrun.validate(content).layers[-1].reason == "it never runs"
    assert_agrees(content, calls=[[CELL.weights[2][:3]]], oracle=lambda x: [x + 1])


def two_items(first, second):
    items = tensor_list("SetItem", tensor_list("Reserve", [-1], 2), 0, first)
    return tensor_list("Stack", tensor_list("SetItem", items, 1, second), [-1])


@cases(
    body_drops_a_value=(for_loop(2, lambda i, a, b: [a], given(3), given(3)), "body's outputs number 3, not 4"),
    body_changes_a_type=(for_loop(2, lambda i, x: [i], given()), "body's outputs have int32 in the place of float32"),
    condition_is_a_vector=(
        while_loop(lambda x: less(x, 1.0), lambda x: add(x, 1.0), given(3)),
        r"condition is bool\[3\]",
    ),
    condition_is_a_number=(while_loop(lambda x: x, lambda x: add(x, 1.0), given()), r"condition is float32\[\]"),
    branches_differ_in_number=(
        conditional(less(given(), 0.0), lambda x: x, lambda x: [x, x], given(3)),
        "subgraph's outputs number 2, not 1",
    ),
    items_of_two_shapes=(two_items(given(3), given(4)), r"writes float32\[4\] as a row of float32\[2,3\]"),
    items_of_two_types=(two_items(given(3), given(3, dtype="int32")), r"writes int32\[3\] as a row of float32\[2,3\]"),
    negative_length=(add(given(3), tensor_list("Stack", tensor_list("Reserve", [3], -1), [3])), "length is -1"),
    tensor_as_a_list=(tensor_list("Stack", given(2, 3), [3]), "not a tensor list"),
    variable_changes_type=(
        Graph(given(), effects=[call_once(v=0.0), assign("v", 1)]),
        r"assigns int32\[\] to the variable 'v'",
    ),
)
def test_malformed_control_flow(case):
    assert_refused(*case)
