"""The 8x8 to 8 integer LSTM: a gate's two products are rounded to 8 bits, and what follows their sum is in float32."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import Expr, Load, clamp, evaluate
from nnrun.expr.activations import Activation
from nnrun.expr.fixed_point import INT8, INT16, ONE, Rescale, rescale, shift_right
from nnrun.graph import Array, Node, Operand, Quantization, Shape, require
from nnrun.ops.integer_lstm import SIGNAL_SCALE, clipped, require_integer_types
from nnrun.ops.lstm import Gate, GateKind, Lstm, LstmParts
from nnrun.ops.products import integer_product
from nnrun.ops.recurrent import Recurrent
from nnrun.records import frozen

_GATE_SCALE = 2.0**-15  # Also the cell's.


class _Term(NamedTuple):
    """One of a gate's two products, which is rounded to 8 bits of its own before it joins the sum."""

    x: Operand
    weights: Operand
    to_own: Rescale
    zero_point: int
    to_total: Rescale


@frozen(kw_only=True)
class ByteLstm(Recurrent):
    """One step, with the operands of `Lstm`. It is no subclass of that, whose kernels it would inherit."""

    cell_clip: float
    projection_clip: float
    intermediates: tuple[Quantization, ...]  # For each gate: its sum, the input's product and the state's.

    input_names = Lstm.input_names
    output_count = Lstm.output_count
    state_slots = Lstm.state_slots
    elements = ("int8",)

    def check(self, node: Node) -> None:
        parts = LstmParts.of(node)
        needed = [parts.projection, parts.projection_bias]
        for gate in parts.gates.values():
            require(not gate.peephole, "an 8x8 to 8 LSTM has no peepholes")
            needed += gate.weights, gate.recurrent_weights, gate.bias, gate.norm
        require(parts.coupled and all(needed), "an 8x8 to 8 LSTM needs CIFG, layer norm and a projection with a bias")
        require(self.activation is Activation.TANH, "an integer LSTM has no activation but tanh")
        require(self.cell_clip >= 0 and self.projection_clip >= 0, "a clip is negative; 0 turns it off")
        require_integer_types(parts, node.output)
        require(parts.cell.scale == _GATE_SCALE, "its cell's scale is not 2**-15")
        for x in self.intermediates:
            require(x.scales[0] > 0 and INT8[0] <= x.zero_points[0] <= INT8[1], "an intermediate tensor is not int8")
        # These refuse scales that fixed point cannot hold.
        _projection_factor(parts)
        for kind in parts.gates:
            self._terms(parts, kind)

    def shapes(self, node: Node) -> Sequence[Shape]:
        return Lstm(self.layout).shapes(node)

    def _terms(self, parts: LstmParts, kind: GateKind) -> list[_Term]:
        gate = parts.gates[kind]
        first = 3 * list(GateKind).index(kind)
        total, from_input, from_hidden = self.intermediates[first : first + 3]
        terms = []
        for x, weights, own in (parts.x, gate.weights, from_input), (parts.hidden, gate.recurrent_weights, from_hidden):
            to_own = Rescale.of_product(weights.scale, x.scale, own.scales[0])
            to_total = Rescale.of_product(own.scales[0], 1, total.scales[0])
            terms.append(_Term(x, weights, to_own, own.zero_points[0], to_total))
        return terms

    def _gate(self, parts: LstmParts, kind: GateKind) -> Expr:
        total = np.zeros((len(parts.x.value), parts.units), np.int64)
        for x, weights, to_own, zero_point, to_total in self._terms(parts, kind):
            sums = Load(integer_product(x.value.reshape(len(total), weights.shape[1]), x.zero_point, weights))
            steps = clamp(rescale(sums, to_own), *(bound - zero_point for bound in INT8))
            total += evaluate(rescale(steps, to_total))
        signal = _layer_norm(total.clip(*INT16).astype(np.float32), parts.gates[kind])
        return _activated(np.tanh if kind is GateKind.CANDIDATE else _logistic, signal * SIGNAL_SCALE)

    def evaluate(self, node: Node) -> Sequence[Array]:
        parts = LstmParts.of(node)
        forget_gate = self._gate(parts, GateKind.FORGET)
        kept = shift_right(forget_gate * Load(parts.cell.value.reshape(-1, parts.units).astype(np.int32)), 15)
        added = shift_right((ONE - forget_gate) * self._gate(parts, GateKind.CANDIDATE), 15)
        cell = evaluate(clipped(kept + added, self.cell_clip if self.cell_clip < 1 else 0, parts.cell))
        gated = shift_right(self._gate(parts, GateKind.OUTPUT) * _activated(np.tanh, cell * _GATE_SCALE), 15)
        sums = integer_product(evaluate(gated), 0, parts.projection, parts.projection_bias)
        steps = (_rescale_wide(sums, _projection_factor(parts)) + parts.hidden.zero_point).clip(*INT8)
        hidden = evaluate(clipped(Load(steps.astype(np.int32)), self.projection_clip, parts.hidden))
        return [hidden, hidden.reshape(parts.hidden.shape), cell.reshape(parts.cell.shape)]

    def variant(self, node: Node) -> str:
        return f"8x8 to 8, {Lstm(self.layout, self.activation, self.cell_clip, self.projection_clip).variant(node)}"


def _projection_factor(parts: LstmParts) -> Rescale:
    factor = Rescale.of_product(parts.projection.scale, _GATE_SCALE, parts.hidden.scale)
    require(factor.shift < 8, "its projection's scale is too large for fixed point")
    return factor


def _rescale_wide(sums: Array, by: Rescale) -> Array:
    """For 64-bit sums LiteRT keeps 15 bits of the multiplier, and rounds once."""
    multiplier = min((by.multiplier + (1 << 15)) >> 16, ONE)
    bits = 15 - by.shift
    return (sums * multiplier + (1 << bits - 1)) >> bits


def _layer_norm(x: Array, gate: Gate) -> Array:
    """In Q3.12. The sums run in order, as LiteRT's do, so that they round alike."""
    mean, mean_square = (terms.cumsum(-1)[:, -1:] / x.shape[-1] for terms in (x, x * x))
    variance = mean_square - mean * mean
    normal = (x - mean) * (1 / np.sqrt(np.where(variance > 0, variance, np.float32(1e-8))))
    scale = np.float32(gate.norm.scale)
    real = normal * gate.norm.value * scale + gate.bias.value.astype(np.float32) * (scale / 1024)
    steps = np.nan_to_num(real.astype(float)) / SIGNAL_SCALE
    return np.trunc(steps + np.copysign(0.5, steps)).clip(*INT16)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x).astype(np.float32))


def _activated(function: Callable[[Array], Array], x: Array) -> Expr:
    """In Q0.15, rounded towards zero. Given doubles, NumPy's functions round to the same float32 on any CPU."""
    return Load((function(x).astype(np.float32) / _GATE_SCALE).clip(*INT16).astype(np.int32))
