"""STABLEHLO_COMPOSITE runs as the subgraph that it decomposes into."""

from tests.harness import assert_agrees, assert_refused, cases, given
from tools.builder import multi_op, op
from tools.builder.loops import subgraph


def composite(function, *operands):
    graph = subgraph(function, operands)
    outputs = [tensor for _, tensor in graph.outputs]
    options = {"name": "example", "composite_attributes": [0], "decomposition_subgraph_index": graph}
    return multi_op("STABLEHLO_COMPOSITE", *operands, outputs=outputs, **options)


def swish(x):
    return op("MUL", x, op("LOGISTIC", x), shape=x.shape)


def with_an_input_too_many():
    (result,) = composite(swish, given(3))
    result.producer.inputs.append(given(3))
    return result


@cases(
    one_output=composite(swish, given(3, 5)),
    two_outputs=composite(lambda x, y: [op("SUB", x, y, shape=(3, 5)), swish(y)], given(3, 5), given(5)),
    nested=composite(lambda x: composite(swish, swish(x)), given(3, 5)),
)
def test_composite(case):
    assert_agrees(case)


@cases(
    inputs=(with_an_input_too_many(), "inputs number 1, not 2"),
    inside=(composite(lambda x, y: op("ADD", x, y), given(3), given(4)), r"\[3\] and \[4\] do not broadcast"),
)
def test_refusals(case):
    assert_refused(*case)
