"""What a backend needs to lower a recurrent cell's own equations."""

from collections.abc import Iterable

from nnrun.expr import Expr, Load
from nnrun.expr.tables import Curve
from nnrun.graph import Operand
from nnrun.ops.lstm import GateKind, Gates, Lstm, LstmParts
from nnrun.schedule.builder import Builder
from nnrun.schedule.view import View


class StepEvaluator:
    """The `RowEvaluator` that adds steps."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def read(self, operand: Operand) -> Expr:
        return Load(self._builder.view(operand))

    def store(self, x: Expr) -> Expr:
        return Load(self._builder.materialise(x))

    def sum_rows(self, x: Expr) -> Expr:
        return Load(self._builder.row_sums(self._builder.materialise(x), x.dtype)[:, None])

    def apply(self, curve: Curve, x: Expr) -> Expr:
        return Load(self._builder.apply(curve, x))


def by_gate(signals: View, kinds: Iterable[GateKind], units: int, span: int = 0) -> dict[GateKind, Expr]:
    return {kind: Load(signals[:, i * units : i * units + (span or units)]) for i, kind in enumerate(kinds)}


def update_cell(builder: Builder, lstm: Lstm, parts: LstmParts, gates: Gates, cell: View, gated: View) -> None:
    # Two short chains of dependent instructions overlap better than one long one.
    builder.compute((cell, lstm.next_cell(parts, gates, Load(cell))))
    builder.compute((gated, lstm.gated_output(StepEvaluator(builder), parts, gates, Load(cell))))
