"""The integer LSTMs. Their arithmetic is the reference's own, run on `Terms`."""

from nnrun.backends.cpu.formula import compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.integers import Terms
from nnrun.backends.cpu.lowering.linear import IntegerLinear
from nnrun.backends.cpu.lowering.recurrent import finish_lstm, start_state, time_steps
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation
from nnrun.ops.integer_lstm import BasicIntegerLstm, IntegerLstm
from nnrun.ops.lstm import LstmParts


@lowers(IntegerLstm)
def integer_lstm(builder: Builder, node: Operation) -> None:
    operator, parts = node.operator, LstmParts.of(node)
    (steps, batch, _), units, gates = operator.extents(parts.x), parts.units, parts.gates.values()
    byte = parts.x.dtype
    from_input = IntegerLinear(
        builder, [gate.weights for gate in gates], parts.early_biases, steps * batch, byte, parts.x.zero_point
    )
    from_hidden = IntegerLinear(
        builder, [gate.recurrent_weights for gate in gates], [], batch, byte, parts.hidden.zero_point
    )
    if parts.projection:
        projection = IntegerLinear(
            builder, [parts.projection], [parts.projection_bias], batch, byte, operator.gated_zero(parts)
        )
    history = start_state(builder, parts.hidden, steps + 1, batch, parts.output_size)
    cell = start_state(builder, parts.cell, 1, batch, units)[0]

    def sums(linear: IntegerLinear, rows: View) -> View:
        result = linear.sums(rows)
        assert isinstance(result, View)  # The weights have no zero point, so no term is left to add.
        return result

    def by_gate(signals: View) -> dict[str, View]:
        return {name: signals[:, i * units : (i + 1) * units] for i, name in enumerate(parts.gates)}

    x = operator.to_time_major(builder.view(parts.x))
    for share, signals, hidden, next_hidden in time_steps(builder, x, lambda rows: sums(from_input, rows), history):
        xp = Terms(builder, cell[share].shape)
        next_cell, output = operator.update(
            xp, parts, by_gate(signals), by_gate(sums(from_hidden, hidden)), cell[share]
        )
        gated = builder.empty(xp.shape, byte) if parts.projection else next_hidden
        compute(builder, (gated, output), (cell[share], next_cell))
        if parts.projection:
            compute(builder, (next_hidden, operator.projected(xp, parts, projection.sums(gated))))
    finish_lstm(builder, node, history, cell)


@lowers(BasicIntegerLstm)
def basic_integer_lstm(builder: Builder, node: Operation) -> None:
    operator, (x, weights, bias, cell) = node.operator, node.inputs
    xp, (*state, signals) = Terms(builder, cell.shape), map(builder.output, node.outputs)
    linear = IntegerLinear(builder, [weights], [bias], x.shape[0], x.dtype, operator.ZERO_POINT)
    compute(builder, (signals, operator.signals(xp, node, linear.sums(builder.with_dense_rows(builder.view(x))))))
    compute(builder, *zip(state, operator.update(xp, signals, builder.view(cell)), strict=True))
