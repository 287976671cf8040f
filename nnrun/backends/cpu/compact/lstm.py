"""The integer LSTM, a gate at a time. Its sums then take a quarter of the memory."""

import functools
from collections.abc import Iterator

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.lstm import IntegerLstmLayer
from nnrun.backends.cpu.lowering.recurrent import TimeStep, time_steps
from nnrun.expr import Expr
from nnrun.graph import Dispatch, Operation
from nnrun.ops.integer_lstm import GateSums, IntegerLstm
from nnrun.ops.lstm import GateKind
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


class _GateByGate(IntegerLstmLayer):
    def steps(self, history: View) -> Iterator[tuple[TimeStep, GateSums]]:
        for step in time_steps(self.builder, self.node, lambda rows: rows, history):
            yield step, functools.partial(self._sums, step)

    def _sums(self, step: TimeStep, kind: GateKind) -> tuple[Expr, Expr]:
        from_input, from_hidden = self.linears([kind])
        return from_input.sums(step.from_input), from_hidden.sums(step.hidden)


@RULES.handles(IntegerLstm)
def _integer_lstm(builder: CpuBuilder, node: Operation[IntegerLstm]) -> None:
    _GateByGate(builder, node).run()
