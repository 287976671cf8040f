"""The two sides of a comparison: each runs a call, and shows the tensors between its layers."""

from collections.abc import Collection, Mapping
from typing import Protocol

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, Graph, Layer, Operand
from nnrun.runtime.engine import Engine
from nnrun.runtime.model import Model
from nnrun.runtime.session import Session
from nnrun.support import stock_tracing
from nnrun.support.children import Child

Tensors = dict[Operand, Array]  # Stored values.


class Side(Protocol):
    def trace(self, inputs: Mapping[Operand, Array]) -> Tensors: ...

    def reset(self) -> None: ...


def layers_of(model: Model) -> list[Layer]:
    return [layer for layer in model.network.layers if layer.subgraph == model.entry.subgraph]


def shown_tensors(model: Model) -> list[Operand]:
    """The inputs, the outputs, and every tensor that a layer computes from them."""
    graph = model.engine.graph
    live = set(graph.inputs)
    kept = dict.fromkeys((*graph.inputs, *graph.outputs))
    made = {tensor for node in graph.operations for tensor in node.outputs}
    for layer in layers_of(model):
        if not live.isdisjoint(layer.inputs):
            live.update(layer.outputs)
            kept |= {tensor: None for tensor in layer.outputs if tensor in made and tensor.dtype.kind in "fiubc"}
    return list(kept)


class Traced:
    """A graph of the model's, with state of its own."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self._model = model
        self._graph = graph
        self._session = Session(Engine(model.network, graph, model.settings), {}, {}, raw=True)
        self.reset()

    def reset(self) -> None:
        """Both sides draw the same random numbers."""
        self._session.reset()
        for name, variable in self._model.network.variables.items():
            if variable.is_unseeded:
                self._session.state.assign(name, variable.initial.value)

    def trace(self, inputs: Mapping[Operand, Array]) -> Tensors:
        outputs = self._session.call([inputs[tensor] for tensor in self._graph.inputs])
        return dict(zip(self._graph.outputs, map(np.copy, outputs), strict=True))


class Whole:
    """The model as it runs."""

    def __init__(self, model: Model) -> None:
        graph = model.engine.graph
        self._graphs = [Traced(model, Graph(graph.inputs, tuple(shown_tensors(model)), graph.operations))]
        # A tensor that is shown is not stored in half, so it errs too little.
        if model.settings.precision == "float16":
            self._graphs.append(Traced(model, graph))

    def reset(self) -> None:
        for graph in self._graphs:
            graph.reset()

    def trace(self, inputs: Mapping[Operand, Array]) -> Tensors:
        return {tensor: value for graph in self._graphs for tensor, value in graph.trace(inputs).items()}


class Isolated:
    """The model with its layers cut apart: where one reads any of the `given` tensors, it gets the caller's value."""

    def __init__(self, model: Model, given: Collection[Operand]) -> None:
        graph = model.engine.graph
        makers = {x: layer for layer in layers_of(model) for x in layer.outputs}
        self._substitutes = {x: x.fresh() for x in given if x in makers}
        operations = tuple(
            node.with_inputs(x if makers.get(x) is node.layer else self._substitutes.get(x, x) for x in node.inputs)
            for node in graph.operations
        )
        inputs = (*graph.inputs, *self._substitutes.values())
        self._traced = Traced(model, Graph(inputs, tuple(shown_tensors(model)), operations))
        self.reset = self._traced.reset

    def trace(self, inputs: Mapping[Operand, Array]) -> Tensors:
        return self._traced.trace({self._substitutes.get(x, x): value for x, value in inputs.items()})


class Stock:
    """The same file in LiteRT or TFLite Micro."""

    def __init__(self, model: Model, target: str, child: Child) -> None:
        if model.entry.subgraph:
            raise InputError("A stock runtime shows the tensors of the first signature only.")
        self._model = model
        self._target = target
        self._child = child
        self._numbers = {tensor: number for number, tensor in enumerate(model.network.tensors[0])}
        # Neither fills in a loop's unused results. TFLite Micro keeps no tensor that nothing reads.
        used = {*model.entry.outputs.values(), *(tensor for layer in layers_of(model) for tensor in layer.inputs)}
        inputs = model.entry.inputs.values()
        self._read = [x for x in shown_tensors(model) if x in used and x not in inputs]
        self._is_fresh = True
        child.call(stock_tracing.hold, target, bytes(model.network.content))

    def reset(self) -> None:
        self._is_fresh = bool(self._model.network.variables)

    def trace(self, inputs: Mapping[Operand, Array]) -> Tensors:
        for name, like in self._model.entry.inputs.items():
            if self._target == "tflm" and inputs[like].shape != like.shape:
                raise InputError(
                    f"TFLite Micro takes {name!r} in its stored shape only. Fix it with `nnrun convert --shape`."
                )
        given = {self._numbers[tensor]: np.ascontiguousarray(x).reshape(x.shape) for tensor, x in inputs.items()}
        values = self._child.call(stock_tracing.trace, given, [self._numbers[x] for x in self._read], self._is_fresh)
        self._is_fresh = False
        return {**inputs, **dict(zip(self._read, values, strict=True))}
