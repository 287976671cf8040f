"""The order of an LSTM's weights, which TFLite and NNAPI share."""

from collections.abc import Sequence

from nnrun.graph import ABSENT, Operand
from nnrun.ops.lstm import GATE_NAMES, Gate, LstmParts


def lstm_parts(x: Operand, weights: Sequence[Operand], state: Sequence[Operand], norms: Sequence[Operand]) -> LstmParts:
    """`weights` is 4 input, 4 recurrent, 3 peephole and 4 bias tensors, then the projection and its bias."""
    peepholes = [*weights[8:10], ABSENT, weights[10]]
    gates = map(Gate, weights[0:4], weights[4:8], peepholes, weights[11:15], norms)
    return LstmParts(x, state[0], state[1], weights[15], weights[16], dict(zip(GATE_NAMES, gates, strict=True)))
