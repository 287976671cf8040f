"""A layer as rules see it."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nnrun.formats.tflite.stored import Stored, stored_details
from nnrun.graph import ABSENT, Graph, Layer, Network, Operand
from nnrun.ops.control import Control
from nnrun.support.report import Survey


@dataclass(frozen=True)
class Subject:
    """Operands are in the file's order and have their real shapes, but only the file's own constants hold data."""

    name: str
    version: int
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    stored: tuple[Stored, ...]  # For each input.
    operators: tuple[Any, ...]  # Those that it became in nnrun.
    refusal: str | None  # nnrun's own.
    stores_output_shapes: bool
    in_first_entry_point: bool
    dim_correction: bool
    api: int = 0  # The Android API level, where that matters.

    def input(self, slot: int) -> Operand:
        return self.inputs[slot] if slot < len(self.inputs) else ABSENT

    @property
    def output(self) -> Operand:
        return self.outputs[0] if self.outputs else ABSENT

    @property
    def operands(self) -> list[Operand]:
        return [x for x in (*self.inputs, *self.outputs) if x]

    @property
    def activation(self) -> str:
        named = (getattr(operator, "activation", "none") for operator in self.operators)
        return next((name for name in named if name != "none"), "none")

    def option(self, name: str, default: Any = None) -> Any:
        """An attribute, by the name that nnrun's operator has for it."""
        return next((getattr(operator, name) for operator in self.operators if hasattr(operator, name)), default)


def type_name(x: Operand) -> str:
    if x.quantization and x.quantization.packed_bits:
        return f"int{x.quantization.packed_bits}"
    return "opaque" if x.dtype.names or x.dtype.hasobject else x.dtype.name


def subjects(network: Network, survey: Survey, dim_correction: bool) -> dict[Layer, Subject]:
    details = stored_details(network)
    reached = {node.layer.subgraph for graph in _called(network.graphs[0], set()) for node in graph.operations}
    operators: dict[Layer, list[Any]] = {}
    for graph in network.graphs:
        for node in graph.operations:
            operators.setdefault(node.layer, []).append(node.operator)

    def shaped(x: Operand) -> Operand:
        resolved = survey.operand(x)
        if resolved.dynamic:
            # Where the file states a fixed shape, the converter knew more than planning does.
            return dataclasses.replace(x, dynamic=bool(x.open_axes))
        return x if resolved.shape == x.shape else dataclasses.replace(x, shape=resolved.shape)

    return {
        layer: Subject(
            layer.name,
            layer.version,
            tuple(map(shaped, layer.inputs)),
            tuple(map(shaped, layer.outputs)),
            tuple(details.get(x, Stored()) for x in layer.inputs),
            tuple(operators.get(layer, ())),
            survey.refusals.get(layer),
            all(shaped(x).shape == x.shape for x in layer.outputs),
            layer.subgraph in reached,
            dim_correction,
        )
        for layer in network.layers
    }


def _called(graph: Graph, seen: set[Graph]) -> Iterator[Graph]:
    if graph not in seen:
        seen.add(graph)
        yield graph
        for node in graph.operations:
            for callee in node.operator.graphs if isinstance(node.operator, Control) else ():
                yield from _called(callee, seen)
