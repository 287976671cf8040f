"""Rearrangements that depend on a rank, which a reader cannot know."""

from collections.abc import Sequence

from nnrun.graph import Node
from nnrun.ops.arranging import Arranger, X
from nnrun.ops.checks import axis_of
from nnrun.ops.views import Rearrange
from nnrun.records import frozen


class AtLeastOneAxis(Rearrange):
    """NNAPI has no tensors of rank 0."""

    keeps_order = True

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        return [x if x.ndim else x[(None,)]]


@frozen()
class SwapWithLast(Rearrange):
    axis: int

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        order = list(range(x.ndim))
        axis = axis_of(self.axis, x.ndim)
        order[axis], order[-1] = order[-1], order[axis]
        return [x.transpose(order)]
