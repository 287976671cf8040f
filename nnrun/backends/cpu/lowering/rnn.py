"""The plain recurrent layer."""

from nnrun.backends.cpu.formula import compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.elementwise import activate
from nnrun.backends.cpu.lowering.linear import real_linear
from nnrun.backends.cpu.lowering.recurrent import products_of, start_state, time_steps
from nnrun.graph import Operation
from nnrun.ops.rnn import Rnn


@lowers(Rnn)
def rnn(builder: Builder, node: Operation) -> None:
    operator, (x, weights, recurrent_weights, bias, state) = node.operator, node.inputs
    (steps, batch, _), units = operator.extents(x), bias.size
    from_input = real_linear(builder, [weights], [bias], steps * batch, operator.asymmetric)
    from_hidden = real_linear(builder, [recurrent_weights], [], batch, operator.asymmetric)
    history, sequence = start_state(builder, state, steps + 1, batch, units), operator.to_time_major(builder.view(x))
    for _, signals, hidden, after in time_steps(builder, sequence, products_of(from_input), history):
        from_hidden.apply(hidden, after, addend=signals)
        compute(builder, (after, activate(operator.activation, after)))
    builder.views[node.outputs[0]] = operator.from_time_major(history[1:])
    builder.views[node.outputs[1]] = builder.reshape(history[steps], state.shape)
