"""The plain recurrent layer."""

from nnrun.graph import Operation
from nnrun.native.formula import compute
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.native.lowering.elementwise import activate
from nnrun.native.lowering.linear import Linear
from nnrun.native.lowering.recurrent import time_steps
from nnrun.ops.rnn import Rnn


@lowers(Rnn)
def rnn(builder: Builder, node: Operation) -> None:
    operator, (x, weights, recurrent_weights, bias, state) = node.operator, node.inputs
    (steps, batch, _), units = operator.extents(x), bias.size
    from_input, from_hidden = Linear(builder, [weights], [bias], units), Linear(builder, [recurrent_weights], [], units)
    history = builder.empty((steps + 1, batch, units))
    builder.copy(history[0], builder.reshape(builder.view(state), (batch, units)))
    for signals, hidden, after in time_steps(builder, operator.to_time_major(builder.view(x)), from_input, history):
        from_hidden.apply(hidden, after, addend=signals)
        compute(builder, (after, activate(operator.activation, after)))
    builder.views[node.outputs[0]] = operator.from_time_major(history[1:])
    builder.views[node.outputs[1]] = builder.reshape(history[steps], state.shape)
