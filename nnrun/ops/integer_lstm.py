"""The integer LSTMs, bit-exact with LiteRT. Gate signals are Q3.12, and activated gates Q0.15."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Operand, Operation, Quantization, Shape
from nnrun.ops.base import Operator, require, require_rank, require_shape, require_type
from nnrun.ops.fixed_point import INT16, ONE, Integers, Rescale, logistic_table, tanh_table
from nnrun.ops.lstm import GATE_NAMES, Lstm, LstmParts
from nnrun.ops.products import centred, integer_product
from nnrun.ops.quantization import require_quantized

INT8 = (-128, 127)
SIGNAL_SCALE = 2.0**-12
_GATE_TYPES = "int8", "int8", "int16", "int32", "int16"  # In the order of Gate's fields.


def _factor(a: float, b: float, divisor: float) -> Rescale:
    """LiteRT works these out in float32."""
    with np.errstate(all="ignore"):
        return Rescale.of(float(np.float32(a) * np.float32(b) / np.float32(divisor)))


def _stored_clip(clip: float, like: Operand, bounds: tuple[int, int]) -> tuple[int, int]:
    with np.errstate(all="ignore"):
        limit = int(np.minimum(np.float32(clip) / np.float32(like.scale), bounds[1]))
    return (-limit, limit) if limit else bounds


class IntegerLstm(Lstm):
    """8-bit inputs and weights, with a 16-bit cell. Its activation is always tanh."""

    types = ("int8",)

    def __init__(self, like: Lstm, signal_scales: Sequence[float], gated: Quantization) -> None:
        """Signal scales count only with layer norm. `gated` is the quantisation of the output before projection."""
        super().__init__(like.layout, like.activation, like.cell_clip, like.projection_clip)
        self.signal_scales = dict(zip(GATE_NAMES, signal_scales, strict=True))
        self.gated = Operand(np.dtype(np.int8), (), gated)

    def check_types(self, node: Operation, parts: LstmParts) -> None:
        require(self.activation == "tanh", "an integer LSTM has no activation but tanh")
        typed = [(parts.x, "int8"), (parts.hidden, "int8"), (parts.cell, "int16"), (node.output, "int8")]
        typed += [(parts.projection, "int8"), (parts.projection_bias, "int32")]
        typed += [pair for gate in parts.gates.values() for pair in zip(gate, _GATE_TYPES, strict=True)]
        for operand, dtype in typed:
            require_type(operand, (dtype,), f"tensor {operand.name!r}")
            if operand and dtype != "int32":
                require_quantized(operand)
        weights = [parts.projection, *(part for gate in parts.gates.values() for part in gate)]
        require(not any(part.zero_point for part in weights), "its weights have zero points")
        require(all(scale > 0 for scale in self.signal_scales.values()) or not parts.forget.norm, "a gate has no scale")
        exponent = math.log2(parts.cell.scale)
        require(
            abs(exponent - round(exponent)) < 1e-3 and -15 <= round(exponent) <= -9,
            "its cell's scale is not a power of two from 2**-15 to 2**-9",
        )
        self._factors(parts)  # Refuses scales that fixed point cannot hold.

    def _factors(self, parts: LstmParts) -> dict[tuple[str, str], Rescale]:
        """What takes each part of each gate, and of the result, to the scale of its sum."""
        factors = {("result", "gated"): _factor(2.0**-15, 2.0**-15, self.gated.scale)}
        if parts.projection:
            factors["result", "projection"] = _factor(parts.projection.scale, self.gated.scale, parts.hidden.scale)
        for name, gate in parts.gates.items():
            scale = self.signal_scales[name] if gate.norm else SIGNAL_SCALE
            factors[name, "input"] = _factor(gate.weights.scale, parts.x.scale, scale)
            factors[name, "hidden"] = _factor(gate.recurrent_weights.scale, parts.hidden.scale, scale)
            if gate.peephole:
                factors[name, "cell"] = _factor(gate.peephole.scale, 2.0 ** round(math.log2(parts.cell.scale)), scale)
            if gate.norm:
                factors[name, "norm"] = Rescale.of(gate.norm.scale / SIGNAL_SCALE)
        return factors

    def update(
        self, xp: Any, parts: LstmParts, from_input: Mapping[str, Any], from_hidden: Mapping[str, Any], cell: Any
    ) -> tuple[Any, Any]:
        """From each gate's two sums of products to the next cell, and the output before projection."""
        exponent, factors = round(math.log2(parts.cell.scale)), self._factors(parts)

        def activated(name: str, cell: Any) -> Any:
            gate = parts.gates[name]
            total = xp.clip(xp.rescale(from_input[name], factors[name, "input"]), *INT16)
            total = xp.clip(total + xp.rescale(from_hidden[name], factors[name, "hidden"]), *INT16)
            if gate.peephole:
                seen = xp.wide(xp.operand(gate.peephole)) * cell
                total = xp.clip(total + xp.rescale(seen, factors[name, "cell"]), *INT16)
            if gate.norm:
                least_variance = max(int(np.float32(10000) * np.float32(gate.norm.scale)), 1)
                total = xp.normalise(total, xp.operand(gate.norm), xp.operand(gate.bias), least_variance)
                total = xp.clip(xp.rescale(total, factors[name, "norm"]), *INT16)
            return xp.look_up(tanh_table(3) if name == "candidate" else logistic_table(), total)

        cell = xp.wide(cell)
        keep = activated("forget", cell)
        admit = activated("input", cell) if "input" in parts.gates else ONE - keep
        cell = xp.shift_right(keep * cell, 15) + xp.shift_right(admit * activated("candidate", cell), 30 + exponent)
        cell = xp.keep(xp.clip(cell, *_stored_clip(self.cell_clip, parts.cell, INT16)))
        gated = activated("output", cell) * xp.look_up(tanh_table(15 + exponent), cell)
        return cell, xp.clip(xp.rescale(gated, factors["result", "gated"]) + self.gated_zero(parts), *INT8)

    def gated_zero(self, parts: LstmParts) -> int:
        # Before a projection LiteRT negates the zero point, and then undoes that in the product.
        return -self.gated.zero_point if parts.projection else self.gated.zero_point

    def projected(self, xp: Any, parts: LstmParts, sums: Any) -> Any:
        total = xp.rescale(sums, self._factors(parts)["result", "projection"])
        return xp.clip(total + parts.hidden.zero_point, *_stored_clip(self.projection_clip, parts.hidden, INT8))

    def step(self, parts: LstmParts, x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        x, hidden = x.astype(float) - parts.x.zero_point, hidden.astype(float) - parts.hidden.zero_point
        early = zip(parts.gates.items(), parts.early_biases, strict=True)
        from_input = {name: integer_product(x, gate.weights, bias) for (name, gate), bias in early}
        from_hidden = {name: integer_product(hidden, gate.recurrent_weights) for name, gate in parts.gates.items()}
        cell, output = self.update(Integers, parts, from_input, from_hidden, cell)
        if parts.projection:
            sums = integer_product(
                output.astype(float) - self.gated_zero(parts), parts.projection, parts.projection_bias
            )
            output = self.projected(Integers, parts, sums)
        return output, cell


class BasicIntegerLstm(Operator):
    """One step of the uint8 LSTM. Its input is the layer's input and last output, joined, at a scale of 1/128.

    Outputs: the output, the Q4.11 cell, and the signals of the input, candidate, forget and output gates.
    """

    slots = "input weights bias cell_state"
    output_count = 3
    types = ("uint8",)
    ZERO_POINT = 128

    def check(self, node: Operation) -> None:
        wanted = "uint8", "uint8", "int32", "int16", "uint8", "int16", "int16"
        for operand, dtype in zip((*node.inputs, *node.outputs), wanted, strict=True):
            require_type(operand, (dtype,), f"tensor {operand.name!r}")
        require_quantized(*node.inputs[1:], node.outputs[1])
        require(abs(node.outputs[1].scale * 2**11 - 1) < 1e-3, "its cell's scale is not 2**-11")
        self.signals(Integers, node, np.zeros(1, np.int64))  # Refuses a scale that fixed point cannot hold.

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, weights, bias, cell = node.inputs
        require_rank(cell, 2, 2, "cell state")
        require_rank(x, 2, 2)
        (batch, units), depth = cell.shape, x.shape[1]
        require(units and depth, "it has no units or no input features")
        require_shape(x, (batch, depth), "input")
        require_shape(weights, (4 * units, depth), "weights")
        require_shape(bias, (4 * units,), "bias")
        return [cell.shape, cell.shape, (batch, 4 * units)]

    def signals(self, xp: Any, node: Operation, sums: Any) -> Any:
        return xp.clip(xp.rescale_ties_up(sums, Rescale.of(node.inputs[2].scale / SIGNAL_SCALE)), *INT16)

    def update(self, xp: Any, signals: Any, cell: Any) -> tuple[Any, Any]:
        units, tables = signals.shape[1] // 4, (logistic_table(), tanh_table(3), logistic_table(), logistic_table())
        admit, candidate, keep, emit = (
            xp.look_up(table, signals[:, i * units : (i + 1) * units]) for i, table in enumerate(tables)
        )
        times = Rescale(1 << 16, 0)  # Takes a product of two Q0.15 numbers back to Q0.15, with ties going up.
        cell = xp.shift_right(xp.rescale(admit * candidate, times), 4) + xp.rescale(keep * xp.wide(cell), times)
        cell = xp.keep(xp.clip(cell, *INT16))
        gated = xp.rescale(emit * xp.look_up(tanh_table(3), xp.clip(cell * 2, *INT16)), times)
        return xp.clip(xp.shift_right(gated, 8), *INT8) + self.ZERO_POINT, cell

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, weights, bias, cell = node.inputs
        sums = integer_product(centred(x) + x.zero_point - self.ZERO_POINT, weights, bias)
        signals = self.signals(Integers, node, sums)
        return [*self.update(Integers, signals, cell.value), signals]
