"""The integer LSTMs, bit-exact with LiteRT. Gate signals are Q3.12, and activated gates Q0.15."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nnrun.expr import Expr, Load, cast, clamp, evaluate, select
from nnrun.expr.activations import Activation
from nnrun.expr.fixed_point import (
    INT8,
    INT16,
    ONE,
    Rescale,
    inverse_root,
    multiply_and_shift,
    rescale,
    rescale_ties_up,
    shift_right,
    wide,
)
from nnrun.expr.tables import logistic_curve, tanh_curve
from nnrun.graph import Array, Node, Operand, Quantization, Shape, require
from nnrun.graph.types import integer_range
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import require_rank, require_shape, require_type
from nnrun.ops.lstm import Gate, GateKind, Gates, Lstm, LstmParts
from nnrun.ops.products import integer_product
from nnrun.ops.quantization import require_quantized
from nnrun.ops.rows import ON_ARRAYS, RowEvaluator
from nnrun.records import frozen

SIGNAL_SCALE = 2.0**-12
_SIGNAL_WHOLE_BITS = 3
_GATE_TYPES = "int8", "int8", "int16", "int32", "int16"  # In the order of Gate's fields.
_NORM_BITS = 10  # The further fractional bits that layer norm works with.
GateSums = Callable[[GateKind], tuple[Expr, Expr]]  # The products with the input, and with the last output.


def _saturated(x: Expr) -> Expr:
    return clamp(x, *INT16)


def clipped(x: Expr, clip: float, like: Operand) -> Expr:
    """Within a real clip, or if that is 0, within the operand's type."""
    low, high = integer_range(like.dtype)
    with np.errstate(all="ignore"):
        limit = int(np.minimum(np.float32(clip) / np.float32(like.scale), high))
    return cast(clamp(x, np.int32(-limit or low), np.int32(limit or high)), like.dtype)


def _activated(xp: RowEvaluator, kind: GateKind, signal: Expr) -> Expr:
    curve = (tanh_curve if kind is GateKind.CANDIDATE else logistic_curve)(_SIGNAL_WHOLE_BITS)
    return wide(xp.apply(curve, cast(signal, np.int16)))


def _layer_norm(xp: RowEvaluator, signal: Expr, gate: Gate, width: int) -> Expr:
    x = cast(xp.store(signal), np.int64)
    mean = xp.store((xp.sum_rows(x) << _NORM_BITS) / np.int64(width))
    one = 1 << 2 * _NORM_BITS
    # This reciprocal is exact only for powers of two. LiteRT truncates it all the same.
    variance = (xp.sum_rows(x * x) * np.int64(one // width) - mean * mean) / one
    least_variance = np.int64(np.clip(np.float32(10000) * np.float32(gate.norm.scale), 1, 2**31))
    multiplier, shift = map(xp.store, inverse_root(select(variance >= 1, variance, least_variance)))
    normal = multiply_and_shift(wide((x << _NORM_BITS) - mean), multiplier, 0, shift)
    return shift_right(normal * wide(xp.read(gate.norm)) + xp.read(gate.bias), _NORM_BITS)


def require_integer_types(parts: LstmParts, output: Operand) -> None:
    typed = [(parts.x, "int8"), (parts.hidden, "int8"), (parts.cell, "int16"), (output, "int8")]
    typed += [(parts.projection, "int8"), (parts.projection_bias, "int32")]
    typed += [pair for gate in parts.gates.values() for pair in zip(gate, _GATE_TYPES, strict=True)]
    for operand, dtype in typed:
        require_type(operand, (dtype,), f"tensor {operand.name!r}")
        if operand and dtype != "int32":
            require_quantized(operand)
    weights = [parts.projection, *(part for gate in parts.gates.values() for part in gate)]
    require(not any(part.zero_point for part in weights), "its weights have zero points")


class _GateFactors(NamedTuple):
    """What takes each term of a gate to the scale of its sum."""

    input: Rescale
    hidden: Rescale
    cell: Rescale | None
    norm: Rescale | None


@frozen(kw_only=True)
class IntegerLstm(Lstm):
    """8-bit inputs and weights, with a 16-bit cell. Its activation is always tanh."""

    signal_scales: tuple[float, ...]  # Of each gate. They count only with layer norm.
    gated: Quantization  # Of the output before projection.

    elements = ("int8",)

    @classmethod
    def like(cls, lstm: Lstm, signal_scales: Iterable[float], gated: Quantization) -> Self:
        attributes = lstm.layout, lstm.activation, lstm.cell_clip, lstm.projection_clip
        return cls(*attributes, signal_scales=tuple(signal_scales), gated=gated)

    def check_types(self, node: Node, parts: LstmParts) -> None:
        require(self.activation is Activation.TANH, "an integer LSTM has no activation but tanh")
        require_integer_types(parts, node.output)
        require(all(scale > 0 for scale in self.signal_scales) or not parts.forget.norm, "a gate has no scale")
        exponent = math.log2(parts.cell.scale)
        require(
            abs(exponent - round(exponent)) < 1e-3 and -15 <= round(exponent) <= -9,
            "its cell's scale is not a power of two from 2**-15 to 2**-9",
        )
        # These refuse scales that fixed point cannot hold.
        self._gated_factor()
        if parts.projection:
            self._projection_factor(parts)
        for kind in parts.gates:
            self._gate_factors(parts, kind)

    @staticmethod
    def _cell_exponent(parts: LstmParts) -> int:
        return round(math.log2(parts.cell.scale))

    def _gated_factor(self) -> Rescale:
        return Rescale.of_product(2.0**-15, 2.0**-15, self.gated.scales[0])

    def _projection_factor(self, parts: LstmParts) -> Rescale:
        return Rescale.of_product(parts.projection.scale, self.gated.scales[0], parts.hidden.scale)

    def _gate_factors(self, parts: LstmParts, kind: GateKind) -> _GateFactors:
        gate = parts.gates[kind]
        scale = self.signal_scales[list(GateKind).index(kind)] if gate.norm else SIGNAL_SCALE
        cell_scale = 2.0 ** self._cell_exponent(parts)
        return _GateFactors(
            Rescale.of_product(gate.weights.scale, parts.x.scale, scale),
            Rescale.of_product(gate.recurrent_weights.scale, parts.hidden.scale, scale),
            Rescale.of_product(gate.peephole.scale, cell_scale, scale) if gate.peephole else None,
            Rescale.of(gate.norm.scale / SIGNAL_SCALE) if gate.norm else None,
        )

    def integer_gates(self, xp: RowEvaluator, parts: LstmParts, sums: GateSums) -> Gates:
        """Each gate's two sums of products have scales of their own."""

        def activated(kind: GateKind, cell: Expr) -> Expr:
            gate = parts.gates[kind]
            factors = self._gate_factors(parts, kind)
            from_input, from_hidden = sums(kind)
            total = _saturated(rescale(from_input, factors.input))
            total = _saturated(total + rescale(from_hidden, factors.hidden))
            if factors.cell:
                total = _saturated(total + rescale(wide(xp.read(gate.peephole)) * wide(cell), factors.cell))
            if factors.norm:
                total = _saturated(rescale(_layer_norm(xp, total, gate, parts.units), factors.norm))
            return _activated(xp, kind, total)

        return activated

    def next_cell(self, parts: LstmParts, gates: Gates, cell: Expr) -> Expr:
        forget_gate = gates(GateKind.FORGET, cell)
        input_gate = ONE - forget_gate if parts.coupled else gates(GateKind.INPUT, cell)
        kept = shift_right(forget_gate * wide(cell), 15)
        added = shift_right(input_gate * gates(GateKind.CANDIDATE, cell), np.int32(30 + self._cell_exponent(parts)))
        return clipped(kept + added, self.cell_clip, parts.cell)

    def gated_output(self, xp: RowEvaluator, parts: LstmParts, gates: Gates, next_cell: Expr) -> Expr:
        squashed = wide(xp.apply(tanh_curve(15 + self._cell_exponent(parts)), next_cell))
        steps = rescale(gates(GateKind.OUTPUT, next_cell) * squashed, self._gated_factor())
        return cast(clamp(steps + np.int32(self.gated_zero_point(parts)), *INT8), np.int8)

    def gated_zero_point(self, parts: LstmParts) -> int:
        # Before a projection LiteRT negates the zero point, and then undoes that in the product.
        return -self.gated.zero_points[0] if parts.projection else self.gated.zero_points[0]

    def projected(self, parts: LstmParts, sums: Expr) -> Expr:
        steps = rescale(sums, self._projection_factor(parts))
        return clipped(steps + np.int32(parts.hidden.zero_point), self.projection_clip, parts.hidden)

    def gates_on_arrays(self, parts: LstmParts, x: Array, hidden: Array) -> Gates:
        sums = {
            kind: (
                Load(integer_product(x, parts.x.zero_point, gate.weights, bias)),
                Load(integer_product(hidden, parts.hidden.zero_point, gate.recurrent_weights)),
            )
            for (kind, gate), bias in zip(parts.gates.items(), parts.early_biases, strict=True)
        }
        return self.integer_gates(ON_ARRAYS, parts, sums.__getitem__)

    def project_arrays(self, parts: LstmParts, gated: Array) -> Array:
        sums = integer_product(gated, self.gated_zero_point(parts), parts.projection, parts.projection_bias)
        return evaluate(self.projected(parts, Load(sums)))


_TO_Q15 = Rescale(1 << 16, 0)  # Takes a product of two Q0.15 numbers back to Q0.15, with ties going up.


class BasicIntegerLstm(TensorOperator):
    """One step of the uint8 LSTM. Its input is the layer's input and last output, joined, at a scale of 1/128.

    Outputs: the output, the Q4.11 cell, and the gates' signals.
    """

    GATE_ORDER: ClassVar = GateKind.INPUT, GateKind.CANDIDATE, GateKind.FORGET, GateKind.OUTPUT
    ZERO_POINT: ClassVar = 128
    input_names = "input weights bias cell_state"
    output_count = 3
    elements = ("uint8",)

    def check(self, node: Node) -> None:
        wanted = "uint8", "uint8", "int32", "int16", "uint8", "int16", "int16"
        for operand, dtype in zip((*node.inputs, *node.outputs), wanted, strict=True):
            require_type(operand, (dtype,), f"tensor {operand.name!r}")
        require_quantized(*node.inputs[1:], node.outputs[1])
        require(abs(node.outputs[1].scale * 2**11 - 1) < 1e-3, "its cell's scale is not 2**-11")
        self._factor(node)

    def _factor(self, node: Node) -> Rescale:
        return Rescale.of(node.inputs[2].scale / SIGNAL_SCALE)

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, weights, bias, cell = node.inputs
        require_rank(cell, 2, 2, "cell state")
        require_rank(x, 2, 2)
        batch, units = cell.shape
        depth = x.shape[1]
        require(units and depth, "it has no units or no input features")
        require_shape(x, (batch, depth), "input")
        require_shape(weights, (4 * units, depth), "weights")
        require_shape(bias, (4 * units,), "bias")
        return [cell.shape, cell.shape, (batch, 4 * units)]

    def signals(self, node: Node, sums: Expr) -> Expr:
        return cast(_saturated(rescale_ties_up(sums, self._factor(node))), np.int16)

    def next_state(self, xp: RowEvaluator, signals: Mapping[GateKind, Expr], cell: Expr) -> tuple[Expr, Expr]:
        """The output and the cell."""
        gates = {kind: _activated(xp, kind, signal) for kind, signal in signals.items()}
        added = shift_right(rescale(gates[GateKind.INPUT] * gates[GateKind.CANDIDATE], _TO_Q15), 4)
        cell = xp.store(_saturated(added + rescale(gates[GateKind.FORGET] * wide(cell), _TO_Q15)))
        squashed = wide(xp.apply(tanh_curve(_SIGNAL_WHOLE_BITS), cast(_saturated(cell * 2), np.int16)))
        gated = rescale(gates[GateKind.OUTPUT] * squashed, _TO_Q15)
        return clamp(shift_right(gated, 8), *INT8) + self.ZERO_POINT, cell

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, weights, bias, cell = node.inputs
        signals = evaluate(self.signals(node, Load(integer_product(x.value, self.ZERO_POINT, weights, bias))))
        by_gate = dict(zip(self.GATE_ORDER, map(Load, np.split(signals, 4, 1)), strict=True))
        return [*map(evaluate, self.next_state(ON_ARRAYS, by_gate, Load(cell.value))), signals]
