"""The LSTMs, as a loop of the recurrent product and formulas. The equations are the operators' own."""

import functools
from collections.abc import Sequence

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.arithmetics import real_linear
from nnrun.backends.cpu.lowering.integer_linear import HybridLinear, IntegerLinear
from nnrun.backends.cpu.lowering.linear import Epilogue, FloatLinear
from nnrun.backends.cpu.lowering.recurrent import finish, real_products, start_state, time_steps
from nnrun.expr import Load
from nnrun.graph import Dispatch, Operand, Operation
from nnrun.ops.integer_lstm import BasicIntegerLstm, IntegerLstm
from nnrun.ops.lstm import Lstm, LstmParts
from nnrun.schedule.arena import round_up
from nnrun.schedule.lowering.cells import StepEvaluator, by_gate, update_cell

RULES = Dispatch[CpuBuilder, None]()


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
    history = start_state(builder, parts.hidden, steps + 1, batch, outputs, 0 if projection else span)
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

    weights = [gate.weights for gate in parts.gates.values()]
    recurrent_weights = [gate.recurrent_weights for gate in parts.gates.values()]
    from_input = linear(weights, parts.early_biases, steps * batch, parts.x.zero_point)
    from_hidden = linear(recurrent_weights, [], batch, parts.hidden.zero_point)
    projection = None
    if parts.projection:
        projection = linear([parts.projection], [parts.projection_bias], batch, lstm.gated_zero_point(parts))
    history = start_state(builder, parts.hidden, steps + 1, batch, parts.output_size)
    cell = start_state(builder, parts.cell, 1, batch, parts.units)[0]

    for step in time_steps(builder, node, lambda rows: builder.materialise(from_input.sums(rows)), history):
        both = step.from_input, builder.materialise(from_hidden.sums(step.hidden))
        gates = lstm.integer_gates(StepEvaluator(builder), parts, *(by_gate(x, parts.gates, parts.units) for x in both))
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
