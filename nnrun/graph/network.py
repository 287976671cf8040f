"""The whole network of a file."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

from numpy.typing import ArrayLike

from nnrun.graph.operand import Operand
from nnrun.graph.operation import Graph, Layer
from nnrun.mapping import MappedFile
from nnrun.records import frozen

Content = bytes | MappedFile


@frozen()
class CustomOp:
    """A user's own operator. `options` is a layer's FlexBuffer map or Flex attributes as a dict, or its bytes."""

    shapes: Callable[[list[Any], Any], Sequence[Sequence[int]]]  # From the inputs' shapes and the options.
    evaluate: Callable[[list[Any], Any], Sequence[ArrayLike]]  # From the inputs and the options, and nothing else.


CustomOps = Mapping[str, CustomOp]


class Format(enum.Enum):
    TFLITE = enum.auto()
    NNAPI = enum.auto()


@frozen(slots=True, eq=False)
class Variable:
    """State that outlives a call. `initial` is ABSENT if the model must assign it before use."""

    name: str
    initial: Operand
    is_generator: bool = False  # Whether it is the state of a layer's random numbers.
    is_unseeded: bool = False  # Whether it starts as new random bits each time, in the shape and type of `initial`.


@frozen(slots=True)
class Signature:
    """A named entry point: a subgraph, with names for its inputs and outputs."""

    subgraph: int
    inputs: Mapping[str, Operand]
    outputs: Mapping[str, Operand]


@frozen(slots=True, eq=False, weakref_slot=True)
class Network:
    """Everything that a reader takes from a file."""

    format: Format
    content: Content
    graphs: tuple[Graph, ...]
    tensors: tuple[tuple[Operand, ...], ...]  # For each subgraph, by the file's own numbers.
    layers: tuple[Layer, ...]
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    variables: Mapping[str, Variable] = field(default_factory=dict)
    state_tensors: Mapping[Operand, str] = field(default_factory=dict)  # Those that stand for a variable.
    # Inputs of subgraph 0 that LiteRT overwrites during a call, each with what it then holds.
    overwritten: Mapping[Operand, Operand] = field(default_factory=dict)
    custom_ops: CustomOps = field(default_factory=dict)  # That it was read with.
    external: Mapping[str, Content] = field(default_factory=dict)  # The other files that hold constants, by name.
