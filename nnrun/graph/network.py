"""Operations, the graphs that they form, and the whole network of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nnrun.graph.operand import Operand


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """An operator as the file has it: what reports and errors speak of."""

    subgraph: int
    index: int
    name: str
    version: int = 1
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()

    def __str__(self) -> str:
        return f"layer {self.index} ({self.name})" + (f" of subgraph {self.subgraph}" if self.subgraph else "")


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    """An operator applied to operands. One layer may become several operations."""

    operator: Any  # An `nnrun.ops.Operator`.
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    layer: Layer

    @property
    def output(self) -> Operand:
        return self.outputs[0]


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """Operations in the order in which they run."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    operations: tuple[Operation, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    """State that outlives a call. `initial` is ABSENT if the model must assign it before use."""

    name: str
    initial: Operand


@dataclass(frozen=True, slots=True)
class Signature:
    """A named entry point: a subgraph, with names for its inputs and outputs."""

    subgraph: int
    inputs: Mapping[str, Operand]
    outputs: Mapping[str, Operand]


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    """Everything that a reader takes from a file."""

    content: Any  # The file's bytes.
    graphs: tuple[Graph, ...]
    tensors: tuple[tuple[Operand, ...], ...]  # For each subgraph, by the file's own numbers.
    layers: tuple[Layer, ...]
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    variables: Mapping[str, Variable] = field(default_factory=dict)
    state_tensors: Mapping[Operand, str] = field(default_factory=dict)  # Those that stand for a variable.
    # Inputs of subgraph 0 that LiteRT overwrites during a call, each with what it then holds.
    overwritten: Mapping[Operand, Operand] = field(default_factory=dict)
    format: str = "tflite"  # Or "nnapi".
