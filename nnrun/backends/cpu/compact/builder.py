"""Lowering's state for a compact target. It makes no copy for the sake of vectors, and no large table."""

from collections.abc import Iterable

import numpy as np

from nnrun.backends.cpu import loop_nests
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.compact.interpolation import interpolation_of
from nnrun.backends.cpu.kernels import compact
from nnrun.expr import Expr
from nnrun.expr.tables import Curve
from nnrun.graph import Array, Operand
from nnrun.schedule.builder import Builder
from nnrun.schedule.steps import Map
from nnrun.schedule.view import View


class CompactBuilder(CpuBuilder):
    position_type = np.dtype(np.int32)

    def add_map(self, step: Map) -> None:
        self._add_in_matrices(loop_nests.nested(loop_nests.in_target_order(step)))

    def load(self, operand: Operand) -> Expr:
        return Builder.load(self, operand)

    def output_like(self, operand: Operand, sources: Iterable[Operand]) -> View:
        return self.output(operand)

    def apply(self, curve: Curve, x: Expr) -> View:
        """These curves are rough in their last bits, so their corrections would outweigh a small model."""
        return self.materialise(curve(x))

    def look_up(self, table: Array, x: View) -> View:
        if x.itemsize == 1:
            return super().look_up(table, x)
        segments, corrections, shift, low, high = interpolation_of(table)
        out = self.empty(x.shape, table.dtype)
        shape = (1, -1) if x.is_dense else (-1, x.shape[-1])
        self.call(
            compact.interpolate,
            segments=self.constant(segments),
            corrections=self.constant(corrections),
            shift=np.int32(shift),
            low=np.int32(low),
            high=np.int32(high),
            x=self.reshape(x, shape),
            out=self.reshape(out, shape),
        )
        return out
