"""The recurrent layers that TFLite and NNAPI define alike, in terms of nnrun's operators."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.formats.emitter import Emitter
from nnrun.graph import ABSENT, Operand, constant, require
from nnrun.graph.types import FLOAT
from nnrun.ops.checks import require_rank, require_same_type, require_type
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.joins import Concatenate
from nnrun.ops.lstm import Gate, GateKind, Lstm, LstmParts
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.recurrent import SequenceLayout
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.rnn import Rnn
from nnrun.ops.shapes import ZerosLike
from nnrun.ops.views import Reshape, Reverse, StridedSlice

NO_NORMS = (ABSENT,) * 4


def sequence_layout(time_major: object) -> SequenceLayout:
    return SequenceLayout.TIME_MAJOR if time_major else SequenceLayout.BATCH_MAJOR


def lstm_parts(x: Operand, weights: Sequence[Operand], state: Sequence[Operand], norms: Sequence[Operand]) -> LstmParts:
    """`weights` is 4 input, 4 recurrent, 3 peephole and 4 bias tensors, then the projection and its bias."""
    peepholes = [*weights[8:10], ABSENT, weights[10]]
    gates = map(Gate, weights[0:4], weights[4:8], peepholes, weights[11:15], norms)
    return LstmParts(x, state[0], state[1], weights[15], weights[16], dict(zip(GateKind, gates, strict=True)))


def with_real_vectors(emitter: Emitter, parts: LstmParts) -> LstmParts:
    """A hybrid LSTM multiplies only by its matrices in integers. Peepholes and diagonal weights become floats."""

    def real(part: Operand) -> Operand:
        if not part.is_quantized or part.rank != 1:
            return part
        signed = part.holding(part.data.view(np.int8)) if part.dtype == np.uint8 and part.data is not None else part
        return emitter.real(signed)

    return parts._replace(gates={name: Gate(*map(real, gate)) for name, gate in parts.gates.items()})


class Direction(NamedTuple):
    """One half of a bidirectional layer. `weights` begins with those that the input meets."""

    weights: Sequence[Operand]
    auxiliary_weights: Sequence[Operand]
    state: Sequence[Operand]
    last_state: Sequence[Operand]
    norms: Sequence[Operand] = NO_NORMS


def bidirectional(
    emitter: Emitter,
    operator: Lstm | Rnn,
    x: Operand,
    auxiliary: Operand,
    directions: Sequence[Direction],
    outputs: Sequence[Operand],
) -> None:
    """One output takes both directions side by side; two take one each.

    An auxiliary input with weights joins the input. Without weights, it is the backward direction's input.
    """

    def joined(left: Operand, right: Operand) -> Operand:
        require(bool(left) == bool(right), "its auxiliary input and auxiliary weights are incomplete")
        require(not left.quantization, "it has auxiliary weights, which nnrun takes only as floats")
        return left and emitter.derive(Concatenate(-1), left, right)

    time_axis = constant([1 - operator.layout.batch_axis])
    sequences = [outputs[0].with_shape(()) for _ in directions] if len(outputs) == 1 else list(outputs)
    for backward, direction in enumerate(directions):
        weights = list(direction.weights)
        source = auxiliary if backward and auxiliary else x
        if any(direction.auxiliary_weights):
            source = joined(x, auxiliary)
            weights[: len(direction.auxiliary_weights)] = map(joined, weights, direction.auxiliary_weights)
        if backward:
            source = emitter.derive(Reverse(), source, time_axis)
        if isinstance(operator, Lstm):
            inputs = with_real_vectors(emitter, lstm_parts(source, weights, direction.state, direction.norms)).flatten()
        else:
            inputs = (source, *weights, *direction.state)
        result = sequences[1].with_shape(()) if backward else sequences[0]
        emitter.emit(operator, inputs, [result, *direction.last_state])
        if backward:
            emitter.emit(Reverse(), [result, time_axis], [sequences[1]])
    if len(outputs) == 1:
        emitter.emit(Concatenate(-1), sequences, outputs)


def svdf(
    emitter: Emitter,
    inputs: Sequence[Operand],
    rank: int,
    activation: Activation,
    output: Operand,
    next_memory: Operand,
    asymmetric: bool = False,
    forgets_last: bool = False,
) -> None:
    """Each filter remembers its latest responses to the input; a unit sums `rank` filters, weighted over time.

    TFLite drops the oldest response before it adds the new one. NNAPI does so afterwards: `forgets_last`.
    """
    x, feature_weights, time_weights, bias, memory = inputs
    require_rank(time_weights, 2, 2, "time weights")
    require_type(x, FLOAT)
    require_same_type(x, memory)
    filters, length = time_weights.shape
    require(
        rank > 0 and filters % rank == 0 and filters * length, f"its {filters} filters do not form units of rank {rank}"
    )
    derive: Callable[..., Operand] = emitter.derive

    def times(tensor: Operand, start: int, stop: int) -> Operand:
        return derive(StridedSlice(open_end=0b011), tensor, *map(constant, ([0, 0, start], [0, 0, stop], [1, 1, 1])))

    response = derive(
        Reshape(), derive(FullyConnected(asymmetric=asymmetric), x, feature_weights), constant([-1, filters, 1])
    )
    past = derive(Reshape(), memory, constant([-1, filters, length]))
    kept = window = derive(
        Concatenate(-1), times(past, 0, length - 1) if forgets_last else times(past, 1, length), response
    )
    if forgets_last:
        kept = derive(Concatenate(-1), times(window, 1, length), derive(ZerosLike(), response))
    emitter.emit(Reshape(), [kept, constant([-1, filters * length])], [next_memory])
    terms = derive(
        Reshape(),
        derive(Elementwise(functions.multiply), window, time_weights),
        constant([-1, filters // rank, rank * length]),
    )
    sums = derive(Reduce(Reduction.SUM, keep_dims=False), terms, constant([-1]))
    emitter.emit(Elementwise(functions.add, activation), [sums, bias or constant(0, x.dtype)], [output])
