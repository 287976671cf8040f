"""Rearrangements that depend on a rank, which a reader cannot know."""

from collections.abc import Sequence
from typing import Any

from nnrun.graph import Operation
from nnrun.ops.base import axis_of
from nnrun.ops.views import Rearrange


class AtLeastOneAxis(Rearrange):
    """NNAPI has no tensors of rank 0."""

    keeps_order = True

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        return [x if x.ndim else x[None]]


class SwapWithLast(Rearrange):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        order, axis = list(range(x.ndim)), axis_of(self.axis, x.ndim)
        order[axis], order[-1] = order[-1], order[axis]
        return [x.transpose(order)]
