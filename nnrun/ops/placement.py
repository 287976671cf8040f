"""The parts of StableHLO's gather and scatter, which move windows between a tensor and a stack of them.

Both find the offset in the flattened tensor of every element of the stack, one axis of the tensor at a time.
"""

from collections.abc import Sequence

import numpy as np

from nnrun import limits
from nnrun.expr import Expr, select
from nnrun.expr.expression import clamp, function
from nnrun.graph import Array, Node, Operand, Shape, format_shape, require
from nnrun.graph.types import INDEX
from nnrun.ops.arranging import Arranger, X, along
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import require_same_type, require_shape, require_type, require_within_limits
from nnrun.ops.combining import COMBINABLE
from nnrun.ops.scatter import ScatterOntoCopy
from nnrun.ops.views import Rearrange
from nnrun.records import frozen


def _require_axes(axes: Sequence[int], rank: int, role: str) -> None:
    are_valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(are_valid, f"its {role} axes {format_shape(axes)} are not different ones of {rank}")


@frozen()
class Placement:
    window_axes: tuple[int, ...]  # Of the stack. Its others are those of the indices.
    dropped_axes: tuple[int, ...]  # Of the tensor. A window has one element on each, and the stack no axis.
    indexed_axes: tuple[int, ...]  # Of the tensor: one for each number in a window's start.
    vector_axis: int  # Of the indices: along it lie the numbers of one start.
    sizes: tuple[int, ...] = ()  # Of a window, unless the stack is given.

    @property
    def rank(self) -> int:
        """Of the tensor."""
        return len(self.window_axes) + len(self.dropped_axes)

    @property
    def stack_axes(self) -> dict[int, int]:
        """For each axis of the tensor that is not dropped."""
        kept = [axis for axis in range(self.rank) if axis not in self.dropped_axes]
        return dict(zip(kept, self.window_axes, strict=True))

    def check(self) -> None:
        require(self.rank <= limits.MOST_AXES, f"it has {self.rank} axes, and the limit is {limits.MOST_AXES}")
        require(self.indexed_axes, "it indexes no axis")
        require(list(self.window_axes) == sorted(self.window_axes), "its window axes are not in order")
        _require_axes(self.dropped_axes, self.rank, "dropped")
        _require_axes(self.indexed_axes, self.rank, "indexed")

    def count_shape(self, indices: Shape) -> Shape:
        """The axes that count the windows."""
        axis = self.vector_axis
        fits = 0 <= axis <= len(indices) and (*indices, 1)[axis] == len(self.indexed_axes)
        require(fits, f"its indices {format_shape(indices)} do not have {len(self.indexed_axes)} on axis {axis}")
        counts = indices[:axis] + indices[axis + 1 :]
        _require_axes(self.window_axes, len(counts) + len(self.window_axes), "window")
        return counts

    def stack_shape(self, x: Operand, indices: Operand, updates: Operand) -> Shape:
        require(x.rank == self.rank, f"its windows have {self.rank} axes, but its input is {x}")
        shape = list(self.count_shape(indices.shape))
        require(not updates or updates.rank == len(shape) + len(self.window_axes), f"its updates {updates} do not fit")
        for axis, position in self.stack_axes.items():
            size = updates.shape[position] if updates else self.sizes[axis]
            require(0 <= size <= x.shape[axis], f"a window of {size} does not fit axis {axis} of its input {x}")
            shape.insert(position, size)
        require_shape(updates, tuple(shape), "updates")
        require_within_limits(tuple(shape), "output")
        return tuple(shape)


@frozen()
class Starts(Rearrange):
    """Where each window starts on an axis of the tensor, in a shape that broadcasts to the stack."""

    placement: Placement
    axis: int

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        placement = self.placement
        rank = len(placement.count_shape(x.shape)) + len(placement.window_axes)
        if placement.vector_axis < x.ndim:
            x = x[(*along(placement.vector_axis, placement.indexed_axes.index(self.axis)), ...)]
        return [x[(*(None if axis in placement.window_axes else slice(None) for axis in range(rank)), ...)]]


@frozen()
class Steps(TensorOperator):
    """How far each element is from its window's start on an axis of the tensor, shaped as `Starts` are."""

    placement: Placement
    axis: int

    input_names = "input indices updates?"
    reads_only_shapes = True

    def check(self, node: Node) -> None:
        require_type(node.inputs[1], INDEX, "indices")

    def shapes(self, node: Node) -> Sequence[Shape]:
        own = self.placement.stack_axes.get(self.axis)
        return [tuple(n if axis == own else 1 for axis, n in enumerate(self.placement.stack_shape(*node.inputs)))]

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.arange(node.output.size).reshape(node.output.shape)]


@function(INDEX)
def offset_moved_inside(earlier: Expr, extent: Expr, start: Expr, step: Expr, last_start: Expr) -> Expr:
    return earlier * extent + clamp(start, 0, last_start) + step


@function(INDEX)
def offset_if_inside(earlier: Expr, extent: Expr, start: Expr, step: Expr) -> Expr:
    """Otherwise it is -1. A sum that wraps is negative, and so outside."""
    position = start + step
    return select((earlier >= 0) & (position >= 0) & (position < extent), earlier * extent + position, -1)


class ScatterElements(ScatterOntoCopy):
    """Sends single elements into a copy of a vector."""

    input_names = "values offsets input"
    elements = COMBINABLE
    drops_negative_indices = True

    def check(self, node: Node) -> None:
        require_type(node.output, self.elements)
        require_same_type(node.output, node.inputs[0], node.inputs[2])

    def indexed_axes(self, node: Node) -> int:
        return 1

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [node.inputs[2].shape]


@function(INDEX)
def comes_before(index: Expr, bound: Expr) -> Expr:
    """An index that is out of range picks the last branch."""
    return (index >= 0) & (index < bound)
