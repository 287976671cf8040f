"""Random valid graphs."""

import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tools.builder import Graph, Operation, build
from tools.builder.loops import call_once
from tools.differential.extents import BATCH, TIME, Extent, Shape, size_of
from tools.differential.scope import MOST_ELEMENTS, Scope, Value
from tools.differential.steps import arithmetic, control, products, state, views

_BATCHES: list[Extent] = [BATCH, BATCH, 1, 1, 2, 3]
_PRODUCTS = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"


class RandomGraph(NamedTuple):
    content: bytes
    inputs: Mapping[str, Value]
    features: frozenset[str]
    shapes: set[Shape]  # Of its inputs and of its steps' results.


def random_graph(rng: random.Random) -> RandomGraph:
    steps = views.STEPS | arithmetic.STEPS | products.STEPS
    steps |= control.STEPS if rng.random() < 0.55 else {}
    steps |= state.STEPS if rng.random() < 0.4 else {}
    # Each graph favours a few steps, so that rare ones meet too.
    scope = Scope(rng, {step: weight * rng.choice([0.3, 1, 1, 4]) for step, weight in steps.items()})
    scope.has_hybrids = scope.chance(0.25)
    x = scope.input(rng.choice(["float32"] * 7 + ["int8"] * 2 + ["int32"]), _input_shape(scope))
    ends = []
    for _ in range(rng.randint(3, 10)):
        if scope.chance(0.15):
            ends.append(x)
            x = rng.choice(scope.values)
        x = scope.grow(x, 1)
    ends = [y for y in dict.fromkeys([x, *ends, *rng.sample(scope.values, rng.randint(0, 1))]) if y.tensor.producer]
    if scope.variables:
        scope.effects.append(call_once(**scope.variables))
        scope.effects[-1].serial = -1  # It must run before the layers that were made earlier.
    used = Graph([y.tensor for y in ends], effects=scope.effects).inputs
    inputs = {y.tensor.name or "": y for y in scope.inputs if y is scope.inputs[0] or y.tensor in dict(used).values()}
    graph = Graph(
        {f"y{number}": y.tensor for number, y in enumerate(ends)},
        inputs={name: y.tensor for name, y in inputs.items()},
        effects=scope.effects,
        signature=rng.choice([None, "serving_default"]),
    )
    return RandomGraph(
        build(graph), inputs, frozenset(_features(graph)), scope.shapes | {y.shape for y in inputs.values()}
    )


def _input_shape(scope: Scope) -> Shape:
    while True:
        batch = scope.rng.choice(_BATCHES)
        time = TIME if scope.chance(0.4) else scope.extent()
        shapes: list[Shape] = [(batch, scope.extent()), *[(batch, time, scope.extent())] * 3]
        shape: Shape = scope.rng.choice([*shapes, (batch, time, scope.extent(), scope.extent())])
        if scope.chance(0.05):  # Winograd's form needs an image that is large enough.
            shape = 1, scope.rng.randint(8, 14), scope.rng.randint(8, 14), scope.rng.choice([16, 24, 32])
        if size_of(shape) <= MOST_ELEMENTS:
            return shape


def _features(graph: Graph, is_inner: bool = False) -> Iterator[str]:
    open_inputs = 0 if is_inner else sum(None in (x.shape or ()) for _, x in graph.inputs)
    if open_inputs:
        yield "open axes"
    if open_inputs > 1:
        yield "several open inputs"
    for operation in graph.operations:
        yield from _features_of_layer(operation, is_inner)
        for option in operation.options.values():
            if isinstance(option, Graph):
                yield from _features(option, is_inner=True)


def _features_of_layer(layer: Operation, is_inner: bool) -> list[str]:
    types = {x.dtype for x in (*layer.inputs, *layer.outputs) if x}
    holds_state = any(x and x.is_variable for x in layer.inputs)
    is_loop = layer.operator == "WHILE"
    features = {
        "loops": is_loop,
        "loops on data": is_loop and _reads_data(layer.options["cond_subgraph_index"]),
        "loops in subgraphs": is_loop and is_inner,
        "branches": layer.operator == "IF",
        "state": holds_state or layer.operator == "ASSIGN_VARIABLE",
        "stateful layers": holds_state,
        "stateful layers in subgraphs": holds_state and is_inner,
        "Flex": layer.name.startswith("Flex"),
        "int8": any(x.dtype == "int8" for x in layer.outputs),
        "hybrid": layer.operator in _PRODUCTS and types >= {"float32", "int8"},
    }
    return [feature for feature, is_present in features.items() if is_present]


def _reads_data(condition: Graph) -> bool:
    return any(layer.operator in ("MEAN", "REDUCE_MAX") for layer in condition.operations)
