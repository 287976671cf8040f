"""The plain recurrent layer: hidden = activation(x @ weights.T + hidden @ recurrent_weights.T + bias)."""

from collections.abc import Sequence

import numpy as np

from nnrun.expr import Load, evaluate
from nnrun.graph import Array, Node, Shape, require
from nnrun.ops.checks import require_rank, require_shape
from nnrun.ops.products import real_product
from nnrun.ops.recurrent import Recurrent


class Rnn(Recurrent):
    """Outputs: the hidden state after every step, and after the last."""

    input_names = "input weights recurrent_weights bias hidden_state"
    output_count = 2
    state_slots = (4,)

    def check(self, node: Node) -> None:
        self.check_real(node, node.inputs[1:3])

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, weights, recurrent_weights, bias, hidden = node.inputs
        _, batch, depth = self.extents(x)
        require_rank(weights, 2, 2, "weights")
        units = weights.shape[0]
        require(units and depth, "it has no units or no input features")
        require_shape(weights, (units, depth), "weights")
        require_shape(recurrent_weights, (units, units), "recurrent weights")
        require_shape(bias, (units,), "bias")
        self.require_state(hidden, batch, units, "hidden state")
        return [(*x.shape[:-1], units), hidden.shape]

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, weights, recurrent_weights, bias, state = node.inputs
        steps, batch, _ = self.extents(x)
        hidden = state.value.reshape(batch, bias.size)
        sequence = np.empty((steps, *hidden.shape), hidden.dtype)
        for step, row in enumerate(self.layout.to_time_major(x.value)):
            signal = real_product(row, weights, self.asymmetric, bias)
            signal += real_product(hidden, recurrent_weights, self.asymmetric)
            sequence[step] = hidden = evaluate(self.activation(Load(signal)))
        return [self.layout.from_time_major(sequence), hidden.reshape(state.shape)]

    def variant(self, node: Node) -> str:
        return f"{self.layout.value}, {self.activation.value}"
