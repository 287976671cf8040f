"""What a model is made of. Tensors point to their producers, so a graph is defined by its outputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from nnrun.formats.tflite import document
from nnrun.formats.tflite.document import Blocks, Quantization
from nnrun.graph import OpenShape

__all__ = ["Blocks", "Graph", "Operation", "Outputs", "Quantization", "Shape", "Tensor", "as_graph"]

Shape: TypeAlias = OpenShape

# Creation order is a valid execution order, and the only one that keeps side effects as they were written.
_serial_numbers = itertools.count()


@dataclass(eq=False)
class Tensor(document.Tensor):
    """A constant if it has data, a graph input if it has no data or producer and is not a variable."""

    producer: Operation | None = field(default=None, repr=False)
    serial: int = field(default_factory=_serial_numbers.__next__, init=False, repr=False)

    @property
    def is_input(self) -> bool:
        return self.data is None and self.producer is None and not self.is_variable


@dataclass(eq=False)
class Operation(document.Operation):
    """Among its options, a subgraph is a `Graph`."""

    serial: int = field(default_factory=_serial_numbers.__next__, init=False, repr=False)


Outputs: TypeAlias = Tensor | Sequence[Tensor] | Mapping[str, Tensor]


class Graph:
    """A subgraph: everything that `outputs` and `effects` (operations without outputs) depend on.

    `inputs` defaults to the placeholders in use, in the order they were made. Give it to fix the order, or
    to keep an unused input, as a loop's condition must. The keys of a mapping are names in the signature.
    """

    def __init__(
        self,
        outputs: Outputs = (),
        *,
        inputs: Outputs | None = None,
        effects: Sequence[Operation] = (),
        signature: str | None = None,
    ) -> None:
        self.signature = signature
        self.outputs = _named(outputs, "output")
        self.operations = _with_ancestors([*effects, *(tensor.producer for _, tensor in self.outputs)])
        if inputs is None:
            used = {tensor for operation in self.operations for tensor in operation.inputs if tensor}
            used.update(tensor for _, tensor in self.outputs)
            inputs = sorted((tensor for tensor in used if tensor.is_input), key=lambda tensor: tensor.serial)
        self.inputs = _named(inputs, "input")


def as_graph(source: Graph | Outputs) -> Graph:
    return source if isinstance(source, Graph) else Graph(source)


def _named(tensors: Outputs, prefix: str) -> list[tuple[str, Tensor]]:
    if isinstance(tensors, Mapping):
        return list(tensors.items())
    if isinstance(tensors, Tensor):
        tensors = [tensors]
    return [(tensor.name or f"{prefix}_{index}", tensor) for index, tensor in enumerate(tensors)]


def _with_ancestors(operations: Iterable[Operation | None]) -> list[Operation]:
    found: set[Operation] = set()
    pending = list(operations)
    while pending:
        operation = pending.pop()
        if operation and operation not in found:
            found.add(operation)
            pending.extend(tensor.producer for tensor in operation.inputs if tensor)
    return sorted(found, key=lambda operation: operation.serial)
