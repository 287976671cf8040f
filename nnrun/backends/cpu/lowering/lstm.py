"""The LSTM as a loop of two steps: the recurrent product, and a formula for the gates and the cell."""

import numpy as np

from nnrun.backends.cpu import cpu
from nnrun.backends.cpu.formula import Term, Value, add, clamp, compute, multiply, subtract
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.elementwise import activate
from nnrun.backends.cpu.lowering.linear import UNBOUNDED, real_linear
from nnrun.backends.cpu.lowering.recurrent import finish_lstm, products_of, start_state, time_steps
from nnrun.backends.cpu.lowering.reductions import mean_of_rows
from nnrun.backends.cpu.lowering.tiles import round_up
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation
from nnrun.ops.lstm import NORM_EPSILON, Lstm, LstmParts


@lowers(Lstm)
def lstm(builder: Builder, node: Operation) -> None:
    operator, parts = node.operator, LstmParts.of(node)
    steps, batch, _ = operator.extents(parts.x)
    units, outputs, gates = parts.units, parts.output_size, list(parts.gates.values())
    # Where no vector of weights bounds it, the formula runs over whole registers. Nothing reads the surplus.
    plain = not (parts.diagonal or parts.forget.peephole or parts.forget.norm)
    span = round_up(units, cpu.host().lanes) if plain else units

    asymmetric = operator.asymmetric
    from_input = real_linear(builder, [gate.weights for gate in gates], parts.early_biases, steps * batch, asymmetric)
    recurrent_weights = [gate.recurrent_weights for gate in gates]
    from_hidden = None if parts.diagonal else real_linear(builder, recurrent_weights, [], batch, asymmetric)
    projection = (
        real_linear(builder, [parts.projection], [parts.projection_bias], batch, asymmetric)
        if parts.projection
        else None
    )
    history = start_state(builder, parts.hidden, steps + 1, batch, outputs, 0 if projection else span)
    cell = start_state(builder, parts.cell, 1, batch, units, span)[0]

    x = operator.to_time_major(builder.view(parts.x))
    for share, signals, hidden, next_hidden in time_steps(builder, x, products_of(from_input), history):
        if from_hidden:
            summed = builder.empty((len(hidden), from_hidden.width + span - units))
            from_hidden.apply(hidden[:, :outputs], summed[:, : from_hidden.width], addend=signals)
            signals = summed
        by_gate = {name: signals[:, i * units : i * units + span] for i, name in enumerate(parts.gates)}
        gated = builder.empty((len(hidden), span)) if projection else next_hidden
        _update_cell(builder, operator, parts, by_gate, hidden, cell[share], gated)
        if projection:
            limit = operator.projection_clip
            projection.apply(gated[:, :units], next_hidden, bounds=(-limit, limit) if limit else UNBOUNDED)

    finish_lstm(builder, node, history[..., :outputs], cell[:, :units])


def _update_cell(
    builder: Builder, operator: Lstm, parts: LstmParts, signals: dict[str, View], hidden: View, cell: View, gated: View
) -> None:
    def signal(name: str, seen_cell: Value) -> Value:
        gate = parts.gates[name]
        total: Value = signals[name]
        if parts.diagonal:
            total = add(total, multiply(builder.view(gate.recurrent_weights), hidden))
        if gate.peephole:
            total = add(total, multiply(builder.view(gate.peephole), seen_cell))
        if gate.norm:
            total = add(
                multiply(_normalised(builder, total, cell.shape), builder.view(gate.norm)), builder.view(gate.bias)
            )
        return total

    keep = Term("logistic", signal("forget", cell))
    admit = Term("logistic", signal("input", cell)) if "input" in signals else subtract(np.float32(1), keep)
    candidate = activate(operator.activation, signal("candidate", cell))
    updated: Value = add(multiply(keep, cell), multiply(admit, candidate))
    if operator.cell_clip:
        updated = clamp(updated, -operator.cell_clip, operator.cell_clip)
    # Two short chains of dependent instructions overlap better than one long one.
    compute(builder, (cell, updated))
    compute(builder, (gated, multiply(Term("logistic", signal("output", cell)), activate(operator.activation, cell))))


def _normalised(builder: Builder, x: Value, shape: tuple[int, ...]) -> Term:
    """Each row less its mean, over its standard deviation."""
    centred, squares = builder.empty(shape), builder.empty(shape)
    compute(builder, (centred, x))
    deviation = subtract(centred, mean_of_rows(builder, centred))
    compute(builder, (centred, deviation), (squares, multiply(deviation, deviation)))
    return multiply(centred, Term("rsqrt", add(mean_of_rows(builder, squares), np.float32(NORM_EPSILON))))
