"""The plain recurrent layer."""

import functools

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.arithmetics import real_linear
from nnrun.backends.cpu.lowering.linear import Epilogue
from nnrun.backends.cpu.lowering.recurrent import finish, real_products, start_state, time_steps
from nnrun.graph import Dispatch, Operation
from nnrun.ops.rnn import Rnn

RULES = Dispatch[CpuBuilder, None]()


@RULES.handles(Rnn)
def _rnn(builder: CpuBuilder, node: Operation[Rnn]) -> None:
    rnn = node.operator
    x, weights, recurrent_weights, bias, state = node.inputs
    steps, batch, _ = rnn.extents(x)
    from_input = real_linear(builder, [weights], [bias], steps * batch, rnn.asymmetric)
    from_hidden = real_linear(builder, [recurrent_weights], [], batch, rnn.asymmetric)
    history = start_state(builder, state, steps + 1, batch, bias.size)
    epilogue = Epilogue.of(x, recurrent_weights, node.output, rnn.activation)
    for step in time_steps(builder, node, functools.partial(real_products, from_input), history):
        from_hidden.apply(step.hidden, step.next_hidden, epilogue, addend=step.from_input)
    finish(builder, node, history)
