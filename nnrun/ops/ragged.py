"""Operators on rows of different lengths, and counts of values."""

import enum
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Refusal, Shape, format_shape, require
from nnrun.graph.types import INDEX, MOVABLE, NUMBER
from nnrun.ops.base import TensorOperator, values
from nnrun.ops.checks import (
    broadcasts_to,
    checked_shape,
    integer,
    integers,
    require_rank,
    require_same_type,
    require_type,
)
from nnrun.records import frozen


def checked_splits(splits: Array, count: int) -> Array:
    """Where each row starts among `count` items, and where the last ends."""
    is_sound = splits.ndim == 1 and splits.size and splits[0] == 0 and splits[-1] == count
    require(is_sound and (splits[:-1] <= splits[1:]).all(), f"its row splits do not rise from 0 to {count}")
    return splits


class RowPartition(enum.Enum):
    """How an input divides items into rows."""

    FIRST_DIM_SIZE = enum.auto()  # It only gives the number of rows, for the input after it.
    ROW_SPLITS = enum.auto()
    VALUE_ROWIDS = enum.auto()


class _SplitRows:
    """Items in rows, by where each row starts."""

    def __init__(self, splits: Array, rows: int, count: int | None) -> None:
        self.count = int(splits.max(initial=0)) if count is None else count
        self._splits = checked_splits(splits, self.count)
        require(splits.size - 1 == rows, f"its row splits are for {splits.size - 1} rows, but there are {rows}")
        self.longest = int(np.diff(splits).max(initial=0))

    def locate(self, items: Array) -> tuple[Array, Array]:
        """The row of each of these items, and its position there."""
        rows = np.searchsorted(self._splits, items, "right") - 1
        return rows, items - self._splits[rows]


class _NumberedRows:
    """Items in rows, by the row of each item."""

    def __init__(self, numbers: Array, rows: int, count: int | None) -> None:
        self.count = numbers.size
        require(count in (None, self.count), "it does not have a row for each value")
        self._numbers = numbers = numbers.ravel()
        are_in_range = ((numbers >= 0) & (numbers < rows)).all()
        require(are_in_range and (numbers[:-1] <= numbers[1:]).all(), "its rows are not in order and in range")
        self._positions = np.arange(self.count) - np.searchsorted(numbers, numbers)
        self.longest = int(self._positions.max(initial=-1)) + 1

    def locate(self, items: Array) -> tuple[Array, Array]:
        return self._numbers[items], self._positions[items]


@frozen()
class RaggedToDense(TensorOperator):
    """Each axis is cut or filled to the wanted extent. Where that is -1, it is the longest row's."""

    partitions: tuple[RowPartition, ...]

    input_names = "shape values default partitions*"

    def check(self, node: Node) -> None:
        shape, items, default, *parts = node.inputs
        require_type(items, MOVABLE, "values")
        require_same_type(items, default, node.output)
        for operand in shape, *parts:
            require_type(operand, INDEX, "shape or partition")
        first, *rest = self.partitions or [None]
        is_known = first is not RowPartition.VALUE_ROWIDS and RowPartition.FIRST_DIM_SIZE not in rest
        has_rows = bool(rest) or first is RowPartition.ROW_SPLITS
        require(len(parts) == len(self.partitions) and is_known and has_rows, "its partitions make no ragged tensor")

    def _levels(self, node: Node) -> tuple[int, list[_SplitRows | _NumberedRows]]:
        """The extent of the first axis, and the ragged axes. The items of one are the rows of the next."""
        _, items, _, *parts = node.inputs
        require(items.rank, "its values are a scalar")
        has_size = self.partitions[0] is RowPartition.FIRST_DIM_SIZE
        outermost = integer(parts[0], "number of rows") if has_size else parts[0].size - 1
        levels: list[_SplitRows | _NumberedRows] = []
        for slot in range(1 if has_size else 0, len(parts)):
            kind = _SplitRows if self.partitions[slot] is RowPartition.ROW_SPLITS else _NumberedRows
            rows = levels[-1].count if levels else outermost
            count = items.shape[0] if slot == len(parts) - 1 else None
            levels.append(kind(parts[slot].value, rows, count))
        return outermost, levels

    def shapes(self, node: Node) -> Sequence[Shape]:
        shape, items, default, *_ = node.inputs
        outermost, levels = self._levels(node)
        natural = [outermost, *(level.longest for level in levels), *items.shape[1:]]
        wanted = integers(shape) if shape.rank else [-1] * len(natural)
        require(len(wanted) == len(natural), f"its shape {format_shape(wanted)} is not of rank {len(natural)}")
        result = checked_shape([own if extent < 0 else extent for extent, own in zip(wanted, natural, strict=True)])
        inner = items.shape[1:]
        if result[len(result) - len(inner) :] != inner or not broadcasts_to(default.shape, inner):
            raise Refusal(f"its shape or its default does not fit its values {format_shape(items.shape)}")
        return [result]

    def evaluate(self, node: Node) -> Sequence[Array]:
        _, items, default, *_ = values(node)
        _, levels = self._levels(node)
        positions = [np.arange(len(items))]
        for level in reversed(levels):
            positions = [*level.locate(positions[0]), *positions[1:]]
        dense = np.broadcast_to(default, node.output.shape).copy()
        is_inside = np.logical_and.reduce([x < extent for x, extent in zip(positions, dense.shape, strict=False)])
        dense[tuple(x[is_inside] for x in positions)] = items[is_inside]
        return [dense]


@frozen()
class Bincount(TensorOperator):
    """How often each value below `size` occurs in a vector, or in each row. With weights, their sum."""

    binary: bool  # Only whether it occurs.

    input_names = "input size weights splits?"

    def check(self, node: Node) -> None:
        x, size, weights, splits = node.inputs
        for operand in x, size, splits:
            require_type(operand, INDEX)
        require_type(weights, (*NUMBER, "float64"), "weights")
        require_same_type(weights, node.output)

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, size, weights, splits = node.inputs
        require_rank(x, 0, 1 if splits else 2)
        require(weights.size in (0, x.size), "it does not have a weight for each value")
        return [checked_shape([*([splits.size - 1] if splits else x.shape[:-1]), integer(size, "size")])]

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, _, weights, splits = values(node)
        require((x >= 0).all(), "it counts a negative value")
        size = node.output.shape[-1]
        if node.inputs[3]:
            rows = np.repeat(np.arange(splits.size - 1), np.diff(checked_splits(splits, x.size)))
        else:
            row_length = x.shape[-1] if x.ndim else 1
            rows = np.arange(x.size) // max(row_length, 1)
        is_counted = x.ravel() < size
        counts = np.zeros(node.output.size, node.output.dtype)
        amounts = weights.ravel()[is_counted] if weights.size and not self.binary else 1
        np.add.at(counts, (rows * size + x.ravel())[is_counted], amounts)
        return [(counts > 0 if self.binary else counts).reshape(node.output.shape)]
