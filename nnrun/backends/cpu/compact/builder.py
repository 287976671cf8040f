"""Lowering's state for a compact target. It makes no copy for the sake of vectors, and no large table."""

import collections
from collections.abc import Iterable
from typing import Self

import numpy as np

from nnrun.backends.cpu import loop_nests
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.compact.interpolation import interpolation_of
from nnrun.backends.cpu.compact.passes import read_at_their_end
from nnrun.backends.cpu.kernels import compact
from nnrun.backends.cpu.target import Target
from nnrun.expr import Expr, Load
from nnrun.expr.tables import Curve
from nnrun.graph import Dispatch, Graph, Operand
from nnrun.schedule.builder import Builder
from nnrun.schedule.context import Context
from nnrun.schedule.steps import Map
from nnrun.schedule.view import View


class CompactBuilder(CpuBuilder):
    position_type = np.dtype(np.int32)

    def __init__(self, context: Context, rules: Dispatch[Self, None], target: Target) -> None:
        super().__init__(context, rules, target)
        self._ending: dict[Operand, View] = {}  # The present operation's inputs, if nothing else needs their memory.

    def lower(self, graph: Graph) -> None:
        """Follows which buffers are still needed. One from outside the graph always is."""
        last_reads = {x: position for position, node in enumerate(graph.operations) for x in node.inputs}
        last_reads |= dict.fromkeys(graph.outputs, len(graph.operations))
        self.read_at_their_end |= read_at_their_end(graph)
        first_own = len(self._buffers)
        needed_until: dict[int, int] = {}  # By a buffer's number, the position of the last operation to read it.
        for position, node in enumerate(graph.operations):
            views = {x: self.views[x] for x in node.inputs if x in self.views}
            uses = collections.Counter(view.buffer.number for view in views.values())
            ending = {n for n in uses if n >= first_own and uses[n] == 1 and needed_until.get(n) == position}
            self._ending = {x: view for x, view in views.items() if view.buffer.number in ending}
            super().lower(graph.with_operations([node]))
            for x in filter(self.views.__contains__, node.outputs):
                number = self.views[x].buffer.number
                needed_until[number] = max(needed_until.get(number, 0), last_reads.get(x, 0))

    def spare(self, like: Operand, sources: Iterable[Operand]) -> View | None:
        for x in sources:
            if (view := self._ending.get(x)) and _is_room_for(like, view):
                return self._ending.pop(x)
        return None

    def output_like(self, operand: Operand, sources: Iterable[Operand]) -> View:
        view = self.views[operand] = self.spare(operand, sources) or self.output(operand)
        return view

    def add_map(self, step: Map) -> None:
        self._add_in_matrices(loop_nests.nested(loop_nests.in_target_order(step)))

    def load(self, operand: Operand) -> Expr:
        return Builder.load(self, operand)

    def apply(self, curve: Curve, x: Expr) -> View:
        """These curves are rough in their last bits, so their corrections would outweigh a small model."""
        return self.materialise(curve(Load(self.materialise(x))))

    def look_up_rows(self, table: View, x: View, out: View) -> None:
        if x.itemsize == 1:
            super().look_up_rows(table, x, out)
            return
        segments, corrections, shift, low, high = interpolation_of(table.array)
        self.call(
            compact.interpolate,
            segments=self.constant(segments),
            corrections=self.constant(corrections),
            shift=np.int32(shift),
            low=np.int32(low),
            high=np.int32(high),
            x=x,
            out=out,
        )


def _is_room_for(operand: Operand, view: View) -> bool:
    return view.fills_scratch and view.is_dense and view.shape == operand.shape and view.dtype == operand.dtype
