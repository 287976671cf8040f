"""How each operator treats a batch of any size n, judged from its operands at a batch of 1.

A rule holds for every n. An operator without a rule, or used in any other way, gives None: unknown.
"""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnrun.graph import Array, NotConstantError, Operand, Operation, Shape
from nnrun.ops import blocks, lists, views
from nnrun.ops.base import INDEX, Pointwise, axis_of, integer, integers
from nnrun.ops.convolution import TransposedConvolution
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.fourier import RealFourier
from nnrun.ops.indexing import Gather, OneHot, ReversePrefixes, UpdateSlice
from nnrun.ops.integer_elementwise import LookUp
from nnrun.ops.joins import Concatenate, Join
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.mirroring import MirrorPad
from nnrun.ops.padding import Pad
from nnrun.ops.ranking import ArgExtreme, TopK
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.reductions import Reduce, RunningSum, Softmax
from nnrun.ops.shapes import Rank, ShapeOf, ZerosLike


class Fixed(enum.Enum):
    SHARED = enum.auto()  # The same value whatever the batch holds, and whatever its size.
    BLANK = enum.auto()  # A list that has no item yet.


@dataclass(frozen=True)
class Rows:
    """The values of the n rows side by side: `axis` is [outer, n, the rest], and row r's part is what r gives alone."""

    axis: int
    outer: int = 1


@dataclass(frozen=True)
class Extents:
    """Sizes: each element is its value at a batch of 1, times n to its power."""

    powers: tuple[int, ...]


Kind = Fixed | Rows | Extents | None
SHARED, BLANK = Fixed.SHARED, Fixed.BLANK


def follow(node: Operation, kinds: Sequence[Kind]) -> Sequence[Kind]:
    """The kinds of an operation's outputs, from those of its inputs."""
    unknown = [None] * len(node.outputs)
    if None in kinds or any(x.dynamic for x in (*node.inputs, *node.outputs)):
        return unknown
    if isinstance(node.operator, lists.ListOperator):
        return [_list(node, kinds)]
    if all(kind is SHARED for kind in kinds):
        return [SHARED] * len(node.outputs)
    try:
        if not any(isinstance(kind, Rows) for kind in kinds) and (sizes := _sizes(node, kinds)):
            return sizes
        if not all(x.size for x in node.outputs):
            return unknown
        rule = next((_RULES[base] for base in type(node.operator).__mro__ if base in _RULES), _each_image)
        found = rule(node, kinds)
    except NotConstantError:
        return unknown
    return found if isinstance(found, list) else [found] * len(node.outputs)


def _extents(powers: Any) -> Kind:
    return Extents(tuple(np.ravel(powers).tolist())) if np.any(powers) else SHARED


def _powers(x: Operand, kind: Kind) -> Array:
    return np.reshape(kind.powers, x.shape) if isinstance(kind, Extents) else np.zeros(x.shape, int)


def _sizes(node: Operation, kinds: Sequence[Kind]) -> list[Kind]:
    """Arithmetic on sizes. Empty for any other operation."""
    operator, powers = node.operator, list(map(_powers, node.inputs, kinds))
    if any(x.dtype.name not in INDEX for x in node.outputs):
        return []
    if isinstance(operator, Join):
        held = tuple(map(Operand.holding, node.inputs, powers))
        return [*map(_extents, operator.evaluate(replace(node, inputs=held)))]
    if isinstance(operator, Elementwise) and (operator.function, operator.activation) == ("multiply", "none"):
        return [_extents(powers[0] + powers[1])]
    if any(kind is not SHARED for kind in kinds[1:]):
        return []
    if isinstance(operator, views.Rearrange | Gather | Cast):
        held = (node.inputs[0].holding(powers[0]), *node.inputs[1:])
        return [*map(_extents, operator.evaluate(replace(node, inputs=held)))]
    if isinstance(operator, Reduce) and operator.function == "product":
        return [_extents(powers[0].sum(operator.axes(node)))]
    return []


def _growing_axis(sizes: Kind) -> int | None:
    """The one element of a shape that is a multiple of n."""
    return sizes.powers.index(1) if isinstance(sizes, Extents) and sum(sizes.powers) == 1 else None


def _only_first(kinds: Sequence[Kind]) -> Rows | None:
    """The first input's rows, if all other inputs are shared."""
    first, *others = kinds
    return first if isinstance(first, Rows) and all(kind is SHARED for kind in others) else None


def _without(rows: Rows | None, axes: Sequence[int]) -> Kind:
    """After these axes are dropped."""
    if not rows or rows.axis in axes:
        return None
    return replace(rows, axis=rows.axis - sum(axis < rows.axis for axis in axes))


def _with(rows: Rows, new_axis: int) -> Rows:
    return replace(rows, axis=rows.axis + (new_axis <= rows.axis))


def _across(axes: Callable[[Operation], Sequence[int]]) -> "Rule":
    """The rule for an operator that works along these axes and keeps the rank."""

    def rule(node: Operation, kinds: Sequence[Kind]) -> Kind:
        rows, rank = _only_first(kinds), node.inputs[0].rank
        return rows if rows and all(axis_of(axis, rank) != rows.axis for axis in axes(node)) else None

    return rule


def _padded_axes(node: Operation) -> list[int]:
    return [axis for axis, width in enumerate(node.operator.widths(node)) if any(width)]


def _each_image(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows = _only_first(kinds)
    return rows if node.operator.works_on_each_image and rows and rows.axis == 0 else None


def _broadcast(shapes: Sequence[Shape], kinds: Sequence[Kind], out: Shape) -> Kind:
    aligned = [(1,) * (len(out) - len(shape)) + shape for shape in shapes]
    found = {
        replace(kind, axis=kind.axis + len(out) - len(shape)) if isinstance(kind, Rows) else kind
        for shape, kind in zip(shapes, kinds, strict=True)
    } - {SHARED}
    rows = found.pop()
    if found or not isinstance(rows, Rows):
        return None
    wanted = [1 if kind is SHARED else out[rows.axis] for kind in kinds]
    return rows if [shape[rows.axis] for shape in aligned] == wanted else None


def _pointwise(node: Operation, kinds: Sequence[Kind]) -> Kind:
    return _broadcast([x.shape for x in node.inputs], kinds, node.output.shape)


def _batch_matmul(node: Operation, kinds: Sequence[Kind]) -> Kind:
    """Apart from the axis that is summed, it broadcasts [..., rows, 1] against [..., 1, columns]."""
    operator, shapes, turned = node.operator, [], []
    for x, kind, adjoint, summed in zip(
        node.inputs, kinds, (operator.adjoint_left, operator.adjoint_right), (1, 2), strict=True
    ):
        order = [*range(x.rank - 2), *[x.rank - 2, x.rank - 1][:: -1 if adjoint else 1]]
        if isinstance(kind, Rows):
            kind = replace(kind, axis=order.index(kind.axis))
            if kind.axis == x.rank - summed:
                return None
        shapes.append(tuple(1 if position == x.rank - summed else x.shape[axis] for position, axis in enumerate(order)))
        turned.append(kind)
    return _broadcast(shapes, turned, node.output.shape)


def _regrouped(rows: Rows, old: Shape, new: Shape, axis: int) -> Kind:
    """After a reshape in which `axis` takes up the growth."""
    outer, rest = divmod(math.prod(old[: rows.axis]) * rows.outer, math.prod(new[:axis]))
    return None if rest or new[axis] % outer else Rows(axis, outer)


def _reshape(node: Operation, kinds: Sequence[Kind]) -> Kind:
    (rows, sizes), given = kinds, integers(node.inputs[1])
    axis = given.index(-1) if sizes is SHARED and -1 in given else _growing_axis(sizes)
    if not isinstance(rows, Rows) or axis is None or (sizes is not SHARED and given[axis] < 0):
        return None
    return _regrouped(rows, node.inputs[0].shape, node.output.shape, axis)


def _fully_connected(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows, (x, weights, _) = _only_first(kinds), node.inputs
    if not rows or node.operator.keep_dims:
        return rows if rows and rows.axis < x.rank - 1 else None
    return _regrouped(rows, x.shape, (node.output.shape[0], weights.shape[1]), 0)


class _Tracked:
    """Stands for a tensor in `Rearrange.arrange`. The rows are lost to any index but the whole axis."""

    def __init__(self, shape: Shape, rows: Rows | None) -> None:
        self.shape, self.ndim, self.rows = shape, len(shape), rows

    def transpose(self, order: Sequence[int]) -> "_Tracked":
        order = [axis % self.ndim for axis in order]
        rows = self.rows and replace(self.rows, axis=order.index(self.rows.axis))
        return _Tracked(tuple(self.shape[axis] for axis in order), rows)

    def __getitem__(self, index: Sequence[Any]) -> "_Tracked":
        parts: list[Any] = list(index) if ... in index else [*index, ...]
        gap, unnamed = parts.index(...), self.ndim - sum(part not in (None, ...) for part in parts)
        parts[gap : gap + 1] = [slice(None)] * unnamed
        rows, extents = None, iter(enumerate(self.shape))
        shape: list[int] = []
        for part in parts:
            axis, extent = (None, 1) if part is None else next(extents)
            is_whole = isinstance(part, slice) and not part.start and part.stop is None and part.step in (None, 1)
            if self.rows and axis == self.rows.axis and is_whole:
                rows = replace(self.rows, axis=len(shape))
            if not isinstance(part, int):
                shape.append(len(range(extent)[part or slice(None)]))
        return _Tracked(tuple(shape), rows)


def _rearrange(node: Operation, kinds: Sequence[Kind]) -> Kind | list[Kind]:
    rows = _only_first(kinds)
    return rows and [part.rows for part in node.operator.arrange(node, _Tracked(node.inputs[0].shape, rows), None)]


def _align_rows(node: Operation, kinds: Sequence[Kind]) -> Kind | list[Kind]:
    return SHARED if kinds[0] is SHARED else _rearrange(node, kinds[:1])


def _slice(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows, (x, _, size) = _only_first(kinds[:2]), node.inputs
    if not rows or node.output.shape[rows.axis] != x.shape[rows.axis]:
        return None
    to_the_end = integers(size)[rows.axis] == -1
    return rows if (kinds[2] is SHARED if to_the_end else _growing_axis(kinds[2]) == rows.axis) else None


def _broadcast_to(node: Operation, kinds: Sequence[Kind]) -> Kind:
    axis, shape = _growing_axis(kinds[1]), node.output.shape
    if axis is None:
        return None
    wanted = Rows(axis, kinds[0].outer if isinstance(kinds[0], Rows) else 1)
    return _broadcast([node.inputs[0].shape, shape], [kinds[0], wanted], shape)


def _tile(node: Operation, kinds: Sequence[Kind]) -> Kind:
    if rows := _only_first(kinds):
        return replace(rows, outer=rows.outer * integers(node.inputs[1])[rows.axis])
    axis = _growing_axis(kinds[1])
    return Rows(axis) if kinds[0] is SHARED and axis is not None else None


def _depth_blocks(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows = _only_first(kinds)
    return rows if rows and rows.axis == 0 else None


def _batch_blocks(node: Operation, kinds: Sequence[Kind]) -> Kind:
    """The positions in a block lie outside the batch."""
    rows = _only_first(kinds)
    if not rows or rows.axis:
        return None
    outer, rest = divmod(rows.outer * node.output.shape[0], node.inputs[0].shape[0])
    return None if rest else Rows(0, outer)


def _transposed_convolution(node: Operation, kinds: Sequence[Kind]) -> Kind:
    return _each_image(node, kinds[:-1]) if _growing_axis(kinds[-1]) == 0 else None


def _join(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows, axis = kinds[0], axis_of(node.operator.axis, node.output.rank)
    if not isinstance(rows, Rows) or len(set(kinds)) > 1:
        return None
    if isinstance(node.operator, Concatenate):
        return None if axis == rows.axis else rows
    return _with(rows, axis)


def _gather(node: Operation, kinds: Sequence[Kind]) -> Kind:
    (table, indices), (shared, axis) = kinds, node.operator.axes(node)
    if isinstance(table, Rows) and table.axis < shared:
        return table if table == indices else None
    if isinstance(table, Rows) and indices is SHARED and table.axis != axis:
        return replace(table, axis=table.axis + (table.axis > axis) * (node.output.rank - node.inputs[0].rank))
    if table is SHARED and isinstance(indices, Rows) and indices.axis >= shared:
        return replace(indices, axis=indices.axis + axis - shared)
    return None


def _reverse_prefixes(node: Operation, kinds: Sequence[Kind]) -> Kind:
    x, lengths = kinds
    is_batch = isinstance(x, Rows) and x.axis == node.operator.order(node)[0] and lengths == Rows(0, x.outer)
    return x if is_batch else None


def _update_slice(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows, (x, update, _) = _only_first(kinds[1:]), node.inputs
    return rows if rows and rows == kinds[0] and x.shape[rows.axis] == update.shape[rows.axis] else None


def _one_hot(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows = _only_first(kinds)
    return rows and _with(rows, axis_of(node.operator.axis, node.output.rank))


def _reduce(node: Operation, kinds: Sequence[Kind]) -> Kind:
    rows = _only_first(kinds)
    dropped = _without(rows, node.operator.axes(node))
    return rows if dropped and node.operator.keep_dims else dropped


def _recurrent(node: Operation, kinds: Sequence[Kind]) -> Kind | list[Kind]:
    rows, states = kinds[0], node.operator.state_slots
    if not isinstance(rows, Rows) or rows.axis != node.operator.layout.batch_axis:
        return None
    state, batch = Rows(0, rows.outer), node.inputs[0].shape[rows.axis]
    if any(kind != (state if slot in states else SHARED) for slot, kind in enumerate(kinds[1:], 1)):
        return None
    if any(x.shape[:1] != (batch,) for x in (*map(node.inputs.__getitem__, states), *node.outputs[1:])):
        return None
    return [rows, *[state] * len(node.outputs[1:])]


def _shape_of(node: Operation, kinds: Sequence[Kind]) -> Kind:
    (kind,) = kinds
    return (
        Extents(tuple(int(axis == kind.axis) for axis in range(node.output.size))) if isinstance(kind, Rows) else SHARED
    )


def _list(node: Operation, kinds: Sequence[Kind]) -> Kind:
    """An item's declared shape matters only while a list is blank."""
    operator, items = node.operator, kinds[0]
    if isinstance(operator, lists.Reserve):
        return BLANK if kinds[1] is SHARED else None
    if isinstance(items, Extents) or (isinstance(items, Rows) and items.axis == 0):
        return None
    if isinstance(operator, lists.Length):
        return SHARED
    if isinstance(operator, lists.FromTensor | lists.Stack):
        return None if items is BLANK else items
    if kinds[1] is not SHARED:
        return None
    if isinstance(operator, lists.GetItem):
        return _without(items, [0]) if isinstance(items, Rows) else None if items is BLANK else SHARED
    if isinstance(operator, lists.SetItem) and not isinstance(kinds[2], Extents):
        filled = _with(kinds[2], 0) if isinstance(kinds[2], Rows) else SHARED
        return filled if items in (BLANK, filled) else None
    return None


Rule = Callable[[Operation, Sequence[Kind]], Kind | list[Kind]]
_RULES: dict[type, Rule] = {
    ArgExtreme: lambda node, kinds: _without(_only_first(kinds), [node.operator.axis(node)]),
    BatchMatmul: _batch_matmul,
    FullyConnected: _fully_connected,
    Gather: _gather,
    Join: _join,
    LookUp: lambda node, kinds: _only_first(kinds),
    MirrorPad: _across(_padded_axes),
    OneHot: _one_hot,
    Pad: _across(_padded_axes),
    Pointwise: _pointwise,
    Rank: lambda node, kinds: SHARED,
    RealFourier: _across(lambda node: [-2, -1]),
    Recurrent: _recurrent,
    Reduce: _reduce,
    ReversePrefixes: _reverse_prefixes,
    RunningSum: _across(lambda node: [integer(node.inputs[1], "axis")]),
    ShapeOf: _shape_of,
    Softmax: _across(lambda node: [-1]),
    TopK: _across(lambda node: [-1]),
    TransposedConvolution: _transposed_convolution,
    UpdateSlice: _update_slice,
    ZerosLike: lambda node, kinds: _only_first(kinds) or SHARED,
    blocks.BatchToSpace: _batch_blocks,
    blocks.DepthBlocks: _depth_blocks,
    blocks.SpaceToBatch: _batch_blocks,
    views.AlignRows: _align_rows,
    views.BroadcastTo: _broadcast_to,
    views.Reshape: _reshape,
    views.Slice: _slice,
    views.Tile: _tile,
    **dict.fromkeys([views.ExpandDims, views.Squeeze, views.Reverse, views.Transpose], _rearrange),
    **dict.fromkeys([views.Split, views.SplitSizes, views.StridedSlice, views.Unpack], _rearrange),
}
