"""A model's entry points, and the names of their inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Graph, Network, OpenShape, Operand, Quantization, Signature, format_shape
from nnrun.graph.types import type_name
from nnrun.records import frozen


@frozen()
class TensorInfo:
    """An input or output of a model. `shape` has None where an axis is open."""

    name: str
    shape: OpenShape
    dtype: np.dtype[Any]
    quantization: Quantization | None

    @classmethod
    def of(cls, name: str, operand: Operand) -> "TensorInfo":
        return cls(name, operand.open_shape, np.dtype("T") if operand.is_text else operand.dtype, operand.quantization)

    def __str__(self) -> str:
        return f"{self.name}: {type_name(self.dtype)}{format_shape(self.shape)}"


def entry_points(network: Network) -> dict[str | None, Signature]:
    """The signatures; or for a file without any, subgraph 0 under its tensors' names."""
    if network.signatures:
        return dict(network.signatures.items())
    graph = network.graphs[0]
    return {None: Signature(0, _by_name(graph.inputs, "input"), _by_name(graph.outputs, "output"))}


def given_or_first(network: Network, key: str | None) -> str | None:
    """A signature's key, for a job that need not ask which one is meant. None if the file has none."""
    return next(iter(network.signatures), None) if key is None else key


def choose(network: Network, key: str | None) -> Signature:
    entries = entry_points(network)
    if key is None and len(entries) == 1:
        return next(iter(entries.values()))
    if key in entries:
        return entries[key]
    known = ", ".join(map(repr, network.signatures))
    if key is None:
        raise InputError(
            f"The model has several signatures. Choose one of {known} with --signature, or `signature` in Python."
        )
    raise InputError(f"The model has no signature {key!r}. It has {known or 'none'}.")


def graph_of(network: Network, signature: Signature) -> Graph:
    """The signature's subgraph, with inputs and outputs in the signature's order."""
    operations = network.graphs[signature.subgraph].operations
    return Graph(tuple(signature.inputs.values()), tuple(signature.outputs.values()), operations)


def _by_name(operands: Sequence[Operand], role: str) -> dict[str, Operand]:
    named: dict[str, Operand] = {}
    for position, operand in enumerate(operands):
        name = operand.name or f"{role}_{position}"
        while name in named:
            name += f"_{position}"
        named[name] = operand
    return named
