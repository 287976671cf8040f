"""Follows a batch of any size n through one operation, judged from its operands at a batch of 1.

Each answer holds for every n. None is "unknown".
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnrun.expr import functions
from nnrun.graph import (
    Array,
    Dispatch,
    Flattened,
    Node,
    NotConstantError,
    Operand,
    Operation,
    ParallelAxis,
    Shape,
    applies,
)
from nnrun.graph.types import INDEX
from nnrun.ops import blocks, lists, views
from nnrun.ops.checks import integers
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.indexing import Gather
from nnrun.ops.joins import Join
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.shapes import Rank, ShapeOf, ZerosLike
from nnrun.records import frozen


class Unbatched(enum.Enum):
    SHARED = enum.auto()  # The same value whatever the batch holds, and whatever its size.
    BLANK = enum.auto()  # A list that has no item yet.


@frozen()
class Batched:
    """The values of the n rows side by side: `axis` is [outer, n, the rest], and row r's part is what r gives alone."""

    axis: int
    outer: int = 1


@frozen()
class Growing:
    """Sizes. Each is its value at a batch of 1, times n to its power."""

    powers: tuple[int, ...]


Kind = Unbatched | Batched | Growing | None
Kinds = Sequence[Kind]
SHARED = Unbatched.SHARED
BLANK = Unbatched.BLANK
# For the operators that make sizes, move the batch within an axis, or take blank lists. All others state their axes.
_SPECIAL = Dispatch[Kinds, Kind]()


def follow(node: Node, kinds: Kinds) -> Kinds:
    """The kinds of an operation's outputs, from those of its inputs."""
    unknown = [None] * len(node.outputs)
    if None in kinds or node.is_dynamic:
        return unknown
    if applies(node, lists.ListOperator):
        return [_list(kinds, node)]
    if all(kind is SHARED for kind in kinds):
        return [SHARED] * len(node.outputs)
    try:
        if not any(isinstance(kind, Batched) for kind in kinds) and (sizes := _size_arithmetic(node, kinds)):
            return sizes
        if not all(x.size for x in node.outputs):
            return unknown
        if special := _SPECIAL.find(node.operator):
            return [special(kinds, node)]
        return _along_parallel_axis(node, kinds)
    except NotConstantError:
        return unknown


def _along_parallel_axis(node: Node, kinds: Kinds) -> Kinds:
    axes = node.operator.axes(node)
    for axis in axes.parallel:
        if outer := _outer_factor(node, kinds, axis, axes.broadcasts):
            return [Batched(position, outer) if isinstance(position, int) else None for position in axis.outputs]
    return [None] * len(node.outputs)


def _outer_factor(node: Node, kinds: Kinds, axis: ParallelAxis, broadcasts: bool) -> int | None:
    """That of the batch, if it lies along this axis in every input that has the axis, and in no other."""
    factors = set()
    for slot, (x, kind) in enumerate(zip(node.inputs, kinds, strict=True)):
        position = axis.inputs.get(slot)
        if axis.sized_by and slot == axis.sized_by.slot:
            fits = _growing_element(kind) == axis.sized_by.element
        elif isinstance(kind, Batched) and isinstance(position, Flattened):
            rows = _regrouped(kind, x.shape, (x.size // position.width, position.width), 0)
            fits = rows is not None
            factors.add(rows.outer if rows else 1)
        elif isinstance(kind, Batched):
            fits = kind.axis == position and not (broadcasts and _is_spread(node, x, axis, kind.axis))
            factors.add(kind.outer)
        elif position is None:
            fits = kind is SHARED
        else:
            serves_every_row = broadcasts and isinstance(position, int) and x.shape[position] == 1
            fits = kind is SHARED and serves_every_row
        if not fits:
            return None
    return max(factors, default=1) if len(factors) < 2 else None


def _is_spread(node: Node, x: Operand, axis: ParallelAxis, position: int) -> bool:
    """One row of an input would broadcast against several of another, but n of them would not."""
    in_output = axis.outputs[0]
    return isinstance(in_output, int) and x.shape[position] != node.output.shape[in_output]


def _sizes(powers: Array) -> Kind:
    return Growing(tuple(np.ravel(powers).tolist())) if np.any(powers) else SHARED


def _powers(x: Operand, kind: Kind) -> Array:
    return np.reshape(kind.powers, x.shape) if isinstance(kind, Growing) else np.zeros(x.shape, int)


def _size_arithmetic(node: Node, kinds: Kinds) -> list[Kind]:
    """Empty for any other operation. Moving sizes moves their powers, and multiplying adds them."""
    if any(x.dtype.name not in INDEX for x in node.outputs):
        return []
    operator = node.operator
    powers = list(map(_powers, node.inputs, kinds))
    held = list(map(Operand.holding, node.inputs, powers))
    if isinstance(operator, Join):
        return [*map(_sizes, operator.evaluate(node.with_inputs(held)))]
    if operator == Elementwise(functions.multiply):
        return [_sizes(powers[0] + powers[1])]
    if any(kind is not SHARED for kind in kinds[1:]):
        return []
    if isinstance(operator, views.Rearrange | Gather | Cast):
        return [*map(_sizes, operator.evaluate(node.with_inputs([held[0], *node.inputs[1:]])))]
    if isinstance(operator, Reduce) and operator.reduction is Reduction.PRODUCT:
        return [_sizes(powers[0].sum(operator.reduced_axes(node)))]
    return []


def _growing_element(sizes: Kind) -> int | None:
    """The one element of a shape that is a multiple of n."""
    return sizes.powers.index(1) if isinstance(sizes, Growing) and sum(sizes.powers) == 1 else None


def _only_first(kinds: Kinds) -> Batched | None:
    """The first input's batch, if all other inputs are shared."""
    first, *others = kinds
    return first if isinstance(first, Batched) and all(kind is SHARED for kind in others) else None


def _regrouped(batch: Batched, old: Shape, new: Shape, axis: int) -> Batched | None:
    """After a reshape in which `axis` takes up the growth."""
    outer, rest = divmod(math.prod(old[: batch.axis]) * batch.outer, math.prod(new[:axis]))
    return None if rest or new[axis] % outer else Batched(axis, outer)


@_SPECIAL.handles(ShapeOf)
def _shape(kinds: Kinds, node: Node) -> Kind:
    (kind,) = kinds
    if applies(node, Rank) or not isinstance(kind, Batched):
        return SHARED
    return Growing(tuple(int(axis == kind.axis) for axis in range(node.output.size)))


@_SPECIAL.handles(ZerosLike)
def _zeros_like(kinds: Kinds, node: Node) -> Kind:
    return _only_first(kinds) or SHARED


@_SPECIAL.handles(views.AlignRows)
def _align_rows(kinds: Kinds, node: Node) -> Kind:
    """Of its second input it reads only the rank."""
    return SHARED if kinds[0] is SHARED else _along_parallel_axis(node, [kinds[0], SHARED])[0]


@_SPECIAL.handles(views.Reshape)
def _reshape(kinds: Kinds, node: Node) -> Kind:
    batch, sizes = kinds
    given = integers(node.inputs[1])
    axis = given.index(-1) if sizes is SHARED and -1 in given else _growing_element(sizes)
    if not isinstance(batch, Batched) or axis is None or (sizes is not SHARED and given[axis] < 0):
        return None
    return _regrouped(batch, node.inputs[0].shape, node.output.shape, axis)


@_SPECIAL.handles(views.Tile)
def _tile(kinds: Kinds, node: Node) -> Kind:
    if batch := _only_first(kinds):
        return Batched(batch.axis, batch.outer * integers(node.inputs[1])[batch.axis])
    axis = _growing_element(kinds[1])
    return Batched(axis) if kinds[0] is SHARED and axis is not None else None


@_SPECIAL.handles(blocks.BatchBlocks)
def _batch_blocks(kinds: Kinds, node: Node) -> Kind:
    """The positions in a block lie outside the batch."""
    batch = _only_first(kinds)
    if not batch or batch.axis:
        return None
    outer, rest = divmod(batch.outer * node.output.shape[0], node.inputs[0].shape[0])
    return None if rest else Batched(0, outer)


def _list(kinds: Kinds, node: Operation[lists.ListOperator]) -> Kind:
    """An item's declared shape matters only while a list is blank."""
    if applies(node, lists.Reserve):
        return BLANK if kinds[1] is SHARED else None
    items = kinds[0]
    if applies(node, lists.Length):
        return SHARED if isinstance(items, Unbatched) or (isinstance(items, Batched) and items.axis) else None
    if items is BLANK:
        if not applies(node, lists.SetItem) or kinds[1] is not SHARED:
            return None
        item = kinds[2]
        if isinstance(item, Batched):
            return replace(item, axis=item.axis + 1)
        return SHARED if item is SHARED else None
    names = node.operator.input_names.split()
    kinds = [SHARED if name == "item_shape" else kind for name, kind in zip(names, kinds, strict=True)]
    return SHARED if all(kind is SHARED for kind in kinds) else _along_parallel_axis(node, kinds)[0]
