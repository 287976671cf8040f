"""Tables from keys to values. A file fills each once, from constants, so a table is no state."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnrun.graph import Array, Node, Operand, Operator, Refusal, Resource, Shape, require
from nnrun.graph.types import INDEX, MOVABLE, STRING
from nnrun.ops.base import TensorOperator, values
from nnrun.ops.checks import require_rank, require_same_type, require_type
from nnrun.records import frozen

KEYS = INDEX + STRING


@dataclass(eq=False)
class HashTable:
    name: str
    types: tuple[str, str] | None = None  # Of the keys and the values, once it is filled.
    entries: dict[Any, Any] = field(default_factory=dict)

    def fill(self, keys: Operand, contents: Operand) -> None:
        """As in LiteRT, only the first time counts, and a repeated key keeps its first value."""
        require(keys.data is not None and contents.data is not None, "it fills a table with what is not constant")
        require_type(keys, KEYS, "keys")
        require_type(contents, MOVABLE, "values")
        require(keys.shape == contents.shape, "its keys and values differ in shape")
        if self.types is None:
            self.types = keys.type.name, contents.type.name
            self.entries = dict(zip(*(x.value.ravel()[::-1].tolist() for x in (keys, contents)), strict=True))


@frozen()
class TableHandle(Operator):
    table: HashTable

    input_names = ""

    def check(self, node: Node) -> None:
        require(isinstance(node.output.type, Resource), "its output is not a table")

    def results(self, node: Node) -> tuple[Operand, ...]:
        return (node.output.fresh(),)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.array(self.table, object)]


def _table_of(handle: Operand) -> HashTable:
    table = handle.value.item() if isinstance(handle.type, Resource) else None
    if not isinstance(table, HashTable):
        raise Refusal("its first input is not a table")
    if table.types is None:
        raise Refusal(f"nothing in the file fills its table {table.name!r}")
    return table


class Find(TensorOperator):
    input_names = "table keys default"

    def check(self, node: Node) -> None:
        require_type(node.inputs[1], KEYS, "keys")
        require_same_type(node.inputs[2], node.output)

    def shapes(self, node: Node) -> Sequence[Shape]:
        handle, keys, default = node.inputs
        types = _table_of(handle).types
        require(types == (keys.type.name, default.type.name), "its keys or its default are not of its table's types")
        require(default.size == 1, "its default is not a single value")
        return [keys.shape]

    def evaluate(self, node: Node) -> Sequence[Array]:
        _, keys, default = values(node)
        entries = _table_of(node.inputs[0]).entries
        found = map(entries.get, keys.ravel().tolist(), itertools.repeat(default.item()))
        return [np.fromiter(found, default.dtype, keys.size).reshape(keys.shape)]


@frozen()
class TableSize(TensorOperator):
    shape: Shape

    input_names = "table"

    def check(self, node: Node) -> None:
        require_type(node.output, INDEX, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        _table_of(node.inputs[0])
        return [self.shape]

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.full(self.shape, len(_table_of(node.inputs[0]).entries))]


class SortedLookUp(TensorOperator):
    """The rows of the keys that are wanted, or zeros; and whether each was found. The keys are in rising order."""

    input_names = "wanted keys rows"
    output_count = 2

    def check(self, node: Node) -> None:
        wanted, keys, rows = node.inputs
        require_type(wanted, INDEX)
        require_same_type(wanted, keys)
        require_type(rows, MOVABLE, "rows")
        require_same_type(rows, node.output)
        require_type(node.outputs[1], ("uint8",), "second output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        wanted, keys, rows = node.inputs
        require_rank(wanted, 1, 1)
        require(keys.size and keys.shape == rows.shape[:1], "it does not have a row for each of one or more keys")
        return [wanted.shape + rows.shape[1:], wanted.shape]

    def evaluate(self, node: Node) -> Sequence[Array]:
        wanted, keys, rows = values(node)
        positions = np.searchsorted(keys, wanted).clip(0, len(keys) - 1)
        hits = keys[positions] == wanted
        found = rows[positions]
        found[~hits] = b"" if node.output.is_text else 0
        return [found, hits]
