"""The LSTMs, as a loop of the recurrent product and formulas. The equations are the operators' own."""

import functools
from collections.abc import Iterator, Sequence

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.arithmetics import real_linear
from nnrun.backends.cpu.lowering.integer_linear import HybridLinear, IntegerLinear
from nnrun.backends.cpu.lowering.linear import Epilogue, FloatLinear
from nnrun.backends.cpu.lowering.recurrent import TimeStep, finish, real_products, start_state, time_steps
from nnrun.expr import Expr, Load
from nnrun.graph import Dispatch, Operand, Operation
from nnrun.ops.integer_lstm import BasicIntegerLstm, GateSums, IntegerLstm
from nnrun.ops.lstm import GateKind, Lstm, LstmParts
from nnrun.schedule.arena import round_up
from nnrun.schedule.lowering.cells import StepEvaluator, by_gate, update_cell
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


def _history(builder: CpuBuilder, node: Operation[Lstm], span: int = 0) -> View:
    """The output at every step. A step has read the last one before it writes its own, so they can share a row."""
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
    from_hidden = (
        None if parts.diagonal else linear([gate.recurrent_weights for gate in parts.gates.values()], [], batch)
    )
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


@RULES.handles(IntegerLstm)
def _integer_lstm(builder: CpuBuilder, node: Operation[IntegerLstm]) -> None:
    lstm = node.operator
    parts = LstmParts.of(node)
    steps, batch, _ = lstm.extents(parts.x)

    def linear(weights: Sequence[Operand], biases: Sequence[Operand], rows: int, zero_point: int) -> IntegerLinear:
        return IntegerLinear(builder, weights, biases, rows, parts.x.dtype, zero_point)

    biases = dict(zip(parts.gates, parts.early_biases, strict=True))

    def linears(kinds: Sequence[GateKind]) -> tuple[IntegerLinear, IntegerLinear]:
        gates = [parts.gates[kind] for kind in kinds]
        return (
            linear(
                [gate.weights for gate in gates], [biases[kind] for kind in kinds], steps * batch, parts.x.zero_point
            ),
            linear([gate.recurrent_weights for gate in gates], [], batch, parts.hidden.zero_point),
        )

    def all_at_once() -> Iterator[tuple[TimeStep, GateSums]]:
        from_input, from_hidden = linears(list(parts.gates))
        for step in time_steps(builder, node, lambda rows: builder.materialise(from_input.sums(rows)), history):
            both = step.from_input, builder.materialise(from_hidden.sums(step.hidden))
            first, second = (by_gate(x, parts.gates, parts.units) for x in both)
            yield step, {kind: (first[kind], second[kind]) for kind in parts.gates}.__getitem__

    def one_gate(step: TimeStep, kind: GateKind) -> tuple[Expr, Expr]:
        from_input, from_hidden = linears([kind])
        return from_input.sums(step.from_input), from_hidden.sums(step.hidden)

    def gate_by_gate() -> Iterator[tuple[TimeStep, GateSums]]:
        """The sums then take a quarter of the memory."""
        for step in time_steps(builder, node, lambda rows: rows, history):
            yield step, functools.partial(one_gate, step)

    projection = None
    if parts.projection:
        projection = linear([parts.projection], [parts.projection_bias], batch, lstm.gated_zero_point(parts))
    history = _history(builder, node)
    cell = start_state(builder, parts.cell, 1, batch, parts.units)[0]

    for step, sums in gate_by_gate() if builder.target.compact else all_at_once():
        gates = lstm.integer_gates(StepEvaluator(builder), parts, sums)
        own_cell = cell[step.share]
        gated = builder.empty(own_cell.shape, parts.x.dtype) if projection else step.next_hidden
        update_cell(builder, lstm, parts, gates, own_cell, gated)
        if projection:
            builder.compute((step.next_hidden, lstm.projected(parts, projection.sums(gated))))
    finish(builder, node, history, cell)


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
