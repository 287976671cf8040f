"""What a file is made of. Parts refer to one another directly, and get their numbers when they are written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from nnrun.formats.tflite.document.tables import Record
from nnrun.graph import OpenShape

Bytes: TypeAlias = bytes | memoryview


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point). Several scales apply per channel, along `axis`."""

    scale: float | Sequence[float]
    zero_point: int | Sequence[int] = 0
    axis: int = 0


@dataclass(frozen=True)
class Blocks:
    """A scale and a zero point for every `size` elements of the last axis, or for every block of `shape`."""

    scales: Tensor
    size: int
    zero_points: Tensor | None = None
    shape: Sequence[int] | None = None


@dataclass(eq=False)
class Tensor:
    """`shape` has None for an open axis, or is None to leave the whole shape to the runtime.

    `dtype` is a TensorType name in lower case, such as "float32", "int4" or "resource".
    """

    shape: OpenShape | None = None
    dtype: str = "float32"
    quantization: Quantization | None = None
    name: str | None = None
    data: Bytes | None = field(default=None, repr=False)
    is_variable: bool = False
    sparsity: Record | None = field(default=None, repr=False)  # If `data` leaves out zeros.
    blocks: Blocks | None = field(default=None, repr=False)  # In place of `quantization`.
    stored_shape: tuple[int, ...] | None = None  # With the first size of each open axis, which is by default 1.
    calibration: Record = field(default_factory=dict, repr=False)  # The other fields of its quantisation.
    others: Record = field(default_factory=dict, repr=False)  # The table's remaining fields.


@dataclass(eq=False)
class Operation:
    """Options are the schema's fields in snake_case. An enum may be given by name, and a subgraph's index is itself."""

    operator: str
    inputs: list[Any]  # Tensors, and None for an absent one.
    outputs: list[Any] = field(default_factory=list)
    intermediates: Sequence[Tensor] = ()
    options: dict[str, Any] = field(default_factory=dict)
    options_table: str | None = None  # By default the operator's own. Empty for none.
    custom_code: str | None = None
    custom_options: Bytes = b""
    version: int = 1
    others: Record = field(default_factory=dict, repr=False)
    origin: str = ""  # For messages: the layer that it comes from. It is not written.

    @property
    def name(self) -> str:
        return self.custom_code or self.operator

    @property
    def graphs(self) -> list[Subgraph]:
        values = (x for option in self.options.values() for x in (option if isinstance(option, list) else [option]))
        return [x for x in values if isinstance(x, Subgraph)]


@dataclass(eq=False)
class Subgraph:
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    name: str | None = None
    listed: list[Tensor] = field(default_factory=list, repr=False)  # These keep their numbers, even if unused.
    others: Record = field(default_factory=dict, repr=False)

    def tensors(self) -> list[Tensor]:
        """In the order of their numbers."""
        operands = (x for step in self.operations for x in (*step.inputs, *step.outputs, *step.intermediates))
        found = [*self.listed, *self.inputs, *operands, *self.outputs]
        scales = [part for x in found if x and x.blocks for part in (x.blocks.scales, x.blocks.zero_points)]
        return list(dict.fromkeys(filter(None, found + scales)))


@dataclass(eq=False)
class Entry:
    """A signature."""

    graph: Subgraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(eq=False)
class Document:
    listed: list[Subgraph]  # These come first, and then those that they call.
    signatures: dict[str, Entry] = field(default_factory=dict)
    metadata: list[tuple[str, Bytes]] = field(default_factory=list)
    description: str | None = None
    packed: Bytes = b""  # What ends in a zip archive of the model's own files.

    def graphs(self) -> list[Subgraph]:
        """In the order of their numbers."""
        return list(with_called(self.listed))


def with_called(graphs: Sequence[Subgraph]) -> Iterator[Subgraph]:
    found = list(dict.fromkeys(graphs))
    seen = set(found)
    for graph in found:
        yield graph
        called = dict.fromkeys(inner for step in graph.operations for inner in step.graphs if inner not in seen)
        found += called
        seen.update(called)
