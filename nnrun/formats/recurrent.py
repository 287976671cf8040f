"""The recurrent layers that TFLite and NNAPI define alike, in terms of nnrun's operators."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.formats.emitter import Emitter
from nnrun.graph import ABSENT, Operand, Quantization, Shape, constant, require, tensor
from nnrun.graph.types import FLOAT
from nnrun.ops.checks import require_rank, require_same_type, require_type
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.joins import Concatenate
from nnrun.ops.lstm import Gate, GateKind, Lstm, LstmParts
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.quantization import Quantize, require_quantized
from nnrun.ops.recurrent import SequenceLayout
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.rnn import Rnn
from nnrun.ops.shapes import ZerosLike
from nnrun.ops.views import Reshape, Reverse

NO_NORMS = (ABSENT,) * 4


def sequence_layout(time_major: object) -> SequenceLayout:
    return SequenceLayout.TIME_MAJOR if time_major else SequenceLayout.BATCH_MAJOR


def lstm_parts(x: Operand, weights: Sequence[Operand], state: Sequence[Operand], norms: Sequence[Operand]) -> LstmParts:
    """`weights` is 4 input, 4 recurrent, 3 peephole and 4 bias tensors, then the projection and its bias."""
    peepholes = [*weights[8:10], ABSENT, weights[10]]
    gates = map(Gate, weights[0:4], weights[4:8], peepholes, weights[11:15], norms)
    return LstmParts(x, state[0], state[1], weights[15], weights[16], dict(zip(GateKind, gates, strict=True)))


def _real_weights(emitter: Emitter, weights: Operand) -> Operand:
    """Old converters store them as uint8, but mean the same bits as int8."""
    if weights.is_quantized and weights.dtype == np.uint8 and weights.data is not None:
        weights = weights.holding(weights.data.view(np.int8))
    return emitter.real(weights) if weights.is_quantized else weights


def with_real_vectors(emitter: Emitter, parts: LstmParts) -> LstmParts:
    """A hybrid LSTM multiplies only by its matrices in integers. Peepholes and diagonal weights become floats."""

    def real(part: Operand) -> Operand:
        return _real_weights(emitter, part) if part.rank == 1 else part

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
        return left and emitter.derive(Concatenate(-1), left, right)

    time_axis = constant([1 - operator.layout.batch_axis])
    sequences = [outputs[0].with_shape(()) for _ in directions] if len(outputs) == 1 else list(outputs)
    for backward, direction in enumerate(directions):
        weights = list(direction.weights)
        source = auxiliary if backward and auxiliary else x
        if any(direction.auxiliary_weights):
            source = joined(x, auxiliary)
            # Matrices of different scales cannot be joined, so a hybrid layer computes in float32.
            weights = [_real_weights(emitter, part) for part in weights]
            more = [_real_weights(emitter, part) for part in direction.auxiliary_weights]
            weights[: len(more)] = map(joined, weights, more)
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
    require_type(x, (*FLOAT, "int8"))
    is_integer = x.dtype == np.int8
    if is_integer:
        require_type(feature_weights, ("int8",), "feature weights")
        require_type(memory, ("int8", "int16"), "state")
        require_type(output, ("int8",), "output")
        require(activation.is_clamp, "only floats take its activation")
        require_quantized(x, feature_weights, time_weights, memory, output)
    require_same_type(time_weights if is_integer else x, memory)
    filters, length = time_weights.shape
    forms_units = rank > 0 and filters % rank == 0 and time_weights.size
    require(forms_units, f"its {filters} filters do not form units of rank {rank}")
    if is_integer:
        products = emitter.derive(BatchMatmul(adjoint_right=True), _steps(emitter, x), _steps(emitter, feature_weights))
        response = memory.with_shape(())
        _rescale(emitter, products, x, feature_weights, response)
    else:
        response = emitter.derive(FullyConnected(asymmetric=asymmetric), x, feature_weights)
    window = _remember(emitter, memory, response, next_memory, time_weights.shape, forgets_last)
    factors = [_steps(emitter, factor) if is_integer else factor for factor in (window, time_weights)]
    terms = emitter.apply(functions.multiply, *factors)
    by_unit = emitter.derive(Reshape(), terms, constant([-1, filters // rank, rank * length]))
    sums = emitter.derive(Reduce(Reduction.SUM, keep_dims=False), by_unit, constant([-1]))
    bias = bias or constant(0, sums.dtype)
    if is_integer:  # LiteRT and TFLite Micro leave the activation to the output's range.
        _rescale(emitter, emitter.apply(functions.add, sums, bias), memory, time_weights, output)
    else:
        emitter.emit(Elementwise(functions.add, activation), [sums, bias], [output])


def _remember(
    emitter: Emitter, memory: Operand, response: Operand, next_memory: Operand, size: Shape, forgets_last: bool
) -> Operand:
    """Gives an SVDF's next memory, and returns its latest responses as [batch, filters, time]."""
    filters, length = size

    def times(held: Operand, start: int, stop: int) -> Operand:
        return emitter.sliced(held, slice(None), slice(None), slice(start, stop))

    response = emitter.derive(Reshape(), response, constant([-1, filters, 1]))
    past = emitter.derive(Reshape(), memory, constant([-1, filters, length]))
    if forgets_last:
        window = emitter.derive(Concatenate(-1), times(past, 0, length - 1), response)
        kept = emitter.derive(Concatenate(-1), times(window, 1, length), emitter.derive(ZerosLike(), response))
    else:
        kept = window = emitter.derive(Concatenate(-1), times(past, 1, length), response)
    emitter.emit(Reshape(), [kept, constant([-1, filters * length])], [next_memory])
    return window


def _steps(emitter: Emitter, x: Operand) -> Operand:
    """The stored values less their zero point, as int32."""
    stored = emitter.derive(Cast(), x, like=tensor(np.int32))
    return emitter.apply(functions.subtract, stored, constant(x.zero_point)) if x.zero_point else stored


def _rescale(emitter: Emitter, sums: Operand, x: Operand, weights: Operand, output: Operand) -> None:
    """The sums get the scale that gives LiteRT's factor, which it works out in float32."""
    with np.errstate(all="ignore"):
        factor = float(np.float32(x.scale) * np.float32(weights.scale) / np.float32(output.scale))
    scaled = tensor(np.int32, (), Quantization((factor * output.scale,), (0,)))
    emitter.emit(Quantize(), [emitter.derive(Cast(), sums, like=scaled)], [output])
