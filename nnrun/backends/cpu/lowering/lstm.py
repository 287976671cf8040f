"""The LSTMs, as a loop of the recurrent product and formulas. The equations are the operators' own."""

import functools
from collections.abc import Iterator, Sequence

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.arithmetics import real_linear
from nnrun.backends.cpu.lowering.integer_linear import HybridLinear, IntegerLinear
from nnrun.backends.cpu.lowering.linear import Epilogue, FloatLinear
from nnrun.backends.cpu.lowering.recurrent import TimeStep, finish, real_products, start_state, time_steps
from nnrun.expr import Load
from nnrun.graph import Dispatch, Operand, Operation
from nnrun.ops.integer_lstm import BasicIntegerLstm, GateSums, IntegerLstm
from nnrun.ops.lstm import GateKind, Lstm, LstmParts
from nnrun.schedule.arena import round_up
from nnrun.schedule.lowering.cells import StepEvaluator, by_gate, update_cell
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


def _history(builder: CpuBuilder, node: Operation[Lstm], span: int = 0) -> View:
    """Room for the output at every step. If only the last is wanted, all share one row, since each step has read the
    one before when it writes its own."""
    parts = LstmParts.of(node)
    steps, batch, _ = node.operator.extents(parts.x)
    kept = 1 if node.output in builder.read_at_their_end else steps + 1
    history = start_state(builder, parts.hidden, kept, batch, parts.output_size, span)
    return history.broadcast_to((steps + 1, *history.shape[1:]))


@RULES.handles(Lstm)
def _lstm(builder: CpuBuilder, node: Operation[Lstm]) -> None:
    lstm = node.operator
    parts = LstmParts.of(node)
    steps, batch, _ = lstm.extents(parts.x)
    units = parts.units
    outputs = parts.output_size
    # Where no vector of weights bounds it, the formula runs over whole registers. Nothing reads the surplus.
    has_vectors = parts.diagonal or parts.forget.peephole or parts.forget.norm
    span = units if has_vectors else round_up(units, builder.target.lanes)

    def linear(weights: Sequence[Operand], biases: Sequence[Operand], rows: int) -> FloatLinear | HybridLinear:
        return real_linear(builder, weights, biases, rows, lstm.asymmetric)

    from_input = linear([gate.weights for gate in parts.gates.values()], parts.early_biases, steps * batch)
    recurrent_weights = [gate.recurrent_weights for gate in parts.gates.values()]
    from_hidden = None if parts.diagonal else linear(recurrent_weights, [], batch)
    projection = linear([parts.projection], [parts.projection_bias], batch) if parts.projection else None
    history = _history(builder, node, 0 if projection else span)
    cell = start_state(builder, parts.cell, 1, batch, units, span)[0]

    for step in time_steps(builder, node, functools.partial(real_products, from_input), history):
        rows = step.hidden.shape[0]
        signals = step.from_input
        if from_hidden:
            signals = builder.empty((rows, from_hidden.width + span - units))
            from_hidden.apply(step.hidden[:, :outputs], signals[:, : from_hidden.width], addend=step.from_input)
        sums = by_gate(signals, parts.gates, units, span)
        gates = lstm.gates(StepEvaluator(builder), parts, sums, Load(step.hidden))
        gated = builder.empty((rows, span)) if projection else step.next_hidden
        update_cell(builder, lstm, parts, gates, cell[step.share], gated)
        if projection:
            projection.apply(gated[:, :units], step.next_hidden, Epilogue(lstm.projection_bounds))
    finish(builder, node, history[..., :outputs], cell[:, :units])


class IntegerLstmLayer:
    def __init__(self, builder: CpuBuilder, node: Operation[IntegerLstm]) -> None:
        self.builder = builder
        self.node = node
        self._parts = LstmParts.of(node)
        self._length, self._batch, _ = node.operator.extents(self._parts.x)

    def _linear(self, weights: list[Operand], biases: list[Operand], rows: int, zero_point: int) -> IntegerLinear:
        return IntegerLinear(self.builder, weights, biases, rows, self._parts.x.dtype, zero_point)

    def linears(self, kinds: Sequence[GateKind]) -> tuple[IntegerLinear, IntegerLinear]:
        """For some gates side by side: the product with the input, and that with the last output."""
        parts = self._parts
        bias_of = dict(zip(parts.gates, parts.early_biases, strict=True))
        weights = [parts.gates[kind].weights for kind in kinds]
        recurrent_weights = [parts.gates[kind].recurrent_weights for kind in kinds]
        return (
            self._linear(weights, [bias_of[kind] for kind in kinds], self._length * self._batch, parts.x.zero_point),
            self._linear(recurrent_weights, [], self._batch, parts.hidden.zero_point),
        )

    def steps(self, history: View) -> Iterator[tuple[TimeStep, GateSums]]:
        """The time loop, with the sums of all gates in one product."""
        builder = self.builder
        parts = self._parts
        from_input, from_hidden = self.linears(list(parts.gates))
        for step in time_steps(builder, self.node, lambda rows: builder.materialise(from_input.sums(rows)), history):
            of_input = by_gate(step.from_input, parts.gates, parts.units)
            of_hidden = by_gate(builder.materialise(from_hidden.sums(step.hidden)), parts.gates, parts.units)
            sums = {kind: (of_input[kind], of_hidden[kind]) for kind in parts.gates}
            yield step, sums.__getitem__

    def run(self) -> None:
        builder = self.builder
        lstm = self.node.operator
        parts = self._parts
        projection = None
        if parts.projection:
            zero_point = lstm.gated_zero_point(parts)
            projection = self._linear([parts.projection], [parts.projection_bias], self._batch, zero_point)
        history = _history(builder, self.node)
        cell = start_state(builder, parts.cell, 1, self._batch, parts.units)[0]

        for step, sums in self.steps(history):
            gates = lstm.integer_gates(StepEvaluator(builder), parts, sums)
            own_cell = cell[step.share]
            gated = builder.empty(own_cell.shape, parts.x.dtype) if projection else step.next_hidden
            update_cell(builder, lstm, parts, gates, own_cell, gated)
            if projection:
                builder.compute((step.next_hidden, lstm.projected(parts, projection.sums(gated))))
        finish(builder, self.node, history, cell)


@RULES.handles(IntegerLstm)
def _integer_lstm(builder: CpuBuilder, node: Operation[IntegerLstm]) -> None:
    IntegerLstmLayer(builder, node).run()


@RULES.handles(BasicIntegerLstm)
def _basic_integer_lstm(builder: CpuBuilder, node: Operation[BasicIntegerLstm]) -> None:
    lstm = node.operator
    x, weights, bias, cell = node.inputs
    *state, signals = map(builder.output, node.outputs)
    linear = IntegerLinear(builder, [weights], [bias], x.shape[0], x.dtype, lstm.ZERO_POINT)
    builder.compute((signals, lstm.signals(node, linear.sums(builder.with_dense_rows(builder.view(x))))))
    sums = by_gate(signals, lstm.GATE_ORDER, cell.shape[1])
    next_state = lstm.next_state(StepEvaluator(builder), sums, Load(builder.view(cell)))
    builder.compute(*zip(state, next_state, strict=True))
