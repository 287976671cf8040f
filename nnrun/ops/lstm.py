"""The one LSTM, with named, optional parts. Every file format's variants are read into it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import ABSENT, Array, Operand, Operation, Shape
from nnrun.ops.base import Refusal, require, require_rank, require_shape
from nnrun.ops.elementwise import activate, logistic
from nnrun.ops.products import real_product
from nnrun.ops.recurrent import Layout, Recurrent

GATE_NAMES = ("input", "forget", "candidate", "output")
NORM_EPSILON = 1e-8


class Gate(NamedTuple):
    weights: Operand = ABSENT
    recurrent_weights: Operand = ABSENT  # A vector if the recurrence is diagonal.
    peephole: Operand = ABSENT
    bias: Operand = ABSENT
    norm: Operand = ABSENT


class LstmParts(NamedTuple):
    x: Operand
    hidden: Operand
    cell: Operand
    projection: Operand
    projection_bias: Operand
    gates: dict[str, Gate]  # By GATE_NAMES. CIFG has no input gate: it is 1 - forget.

    @classmethod
    def of(cls, node: Operation) -> "LstmParts":
        x, hidden, cell, projection, projection_bias, *rest = node.inputs
        size = len(Gate._fields)
        gates = {name: Gate(*rest[i * size : (i + 1) * size]) for i, name in enumerate(GATE_NAMES)}
        if not gates["input"].weights and not gates["input"].recurrent_weights:
            del gates["input"]
        return cls(x, hidden, cell, projection, projection_bias, gates)

    def flatten(self) -> tuple[Operand, ...]:
        gates = (part for name in GATE_NAMES for part in self.gates.get(name, Gate()))
        return (self.x, self.hidden, self.cell, self.projection, self.projection_bias, *gates)

    @property
    def forget(self) -> Gate:
        return self.gates["forget"]

    @property
    def units(self) -> int:
        return self.forget.weights.shape[0]

    @property
    def output_size(self) -> int:
        return self.projection.shape[0] if self.projection else self.units

    @property
    def early_biases(self) -> list[Operand]:
        """Those that join the input's product. With layer norm, the biases come after it."""
        return [ABSENT if gate.norm else gate.bias for gate in self.gates.values()]

    @property
    def diagonal(self) -> bool:
        return self.forget.recurrent_weights.rank == 1


class Lstm(Recurrent):
    """Outputs: the hidden state after every step, and the last hidden state and cell."""

    slots = "input hidden_state cell_state projection? projection_bias? " + " ".join(
        f"{gate}_{part}?" for gate in GATE_NAMES for part in Gate._fields
    )
    output_count = 3
    state_slots = (1, 2)

    def __init__(
        self,
        layout: Layout,
        activation: str = "tanh",
        cell_clip: float = 0,
        projection_clip: float = 0,
        asymmetric: bool = False,
    ) -> None:
        super().__init__(layout, activation, asymmetric)
        self.cell_clip, self.projection_clip = cell_clip, projection_clip

    def check(self, node: Operation) -> None:
        require(self.cell_clip >= 0 and self.projection_clip >= 0, "a clip is negative; 0 turns it off")
        parts = LstmParts.of(node)
        require(parts.projection or not parts.projection_bias, "it has a projection bias but no projection")
        for name, gate in parts.gates.items():
            needed = Gate(
                parts.x, parts.x, ABSENT if name == "candidate" else parts.forget.peephole, parts.x, parts.forget.norm
            )
            for role, part, wanted in zip(Gate._fields, gate, needed, strict=True):
                if bool(part) != bool(wanted):
                    verb = "lacks its" if wanted else "is at odds with the forget gate in having a"
                    raise Refusal(f"its {name} gate {verb} {role.replace('_', ' ')}")

        self.check_types(node, parts)

    def check_types(self, node: Operation, parts: LstmParts) -> None:
        matrices = [parts.projection] if parts.projection else []
        for gate in parts.gates.values():
            # Diagonal weights are floats even in a hybrid layer.
            matrices += [gate.weights] if parts.forget.recurrent_weights.dtype.kind == "f" else gate[:2]
        self.check_real(node, matrices)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        parts = LstmParts.of(node)
        _, batch, depth = self.extents(parts.x)
        require_rank(parts.forget.weights, 2, 2, "weights")
        if parts.projection:
            require_rank(parts.projection, 2, 2, "projection")
        units, outputs = parts.units, parts.output_size
        require(units and outputs and depth, "it has no units or no input features")
        require(outputs == units or not parts.diagonal, "diagonal recurrence needs as many outputs as units")
        wanted = ((units, depth), (units,) if parts.diagonal else (units, outputs), (units,), (units,), (units,))
        for name, gate in parts.gates.items():
            for role, part, shape in zip(Gate._fields, gate, wanted, strict=True):
                require_shape(part, shape, f"{name} gate's {role}".replace("_", " "))
        require(
            not parts.diagonal or parts.forget.recurrent_weights.dtype.kind == "f",
            "its diagonal weights are not floats",
        )
        require_shape(parts.projection, (outputs, units), "projection")
        require_shape(parts.projection_bias, (outputs,), "projection bias")
        self.require_state(parts.hidden, batch, outputs, "hidden state")
        self.require_state(parts.cell, batch, units, "cell state")
        return [(*parts.x.shape[:-1], outputs), parts.hidden.shape, parts.cell.shape]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        parts = LstmParts.of(node)
        steps, batch, _ = self.extents(parts.x)
        hidden, cell = (
            parts.hidden.value.reshape(batch, parts.output_size),
            parts.cell.value.reshape(batch, parts.units),
        )
        sequence = np.empty((steps, *hidden.shape), hidden.dtype)
        for step, x in enumerate(self.to_time_major(parts.x.value)):
            hidden, cell = self.step(parts, x, hidden, cell)
            sequence[step] = hidden
        return [self.from_time_major(sequence), hidden.reshape(parts.hidden.shape), cell.reshape(parts.cell.shape)]

    def step(self, parts: LstmParts, x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        def signal(name: str, cell: Array) -> Any:
            gate = parts.gates[name]
            recurrent = gate.recurrent_weights
            total = real_product(x, gate.weights, self.asymmetric)
            total += hidden * recurrent.value if parts.diagonal else real_product(hidden, recurrent, self.asymmetric)
            if gate.peephole:
                total += gate.peephole.value * cell
            if gate.norm:
                total -= total.mean(-1, keepdims=True)
                total *= gate.norm.value / np.sqrt(np.square(total).mean(-1, keepdims=True) + NORM_EPSILON)
            return total + gate.bias.value

        keep = logistic(signal("forget", cell))
        admit = logistic(signal("input", cell)) if "input" in parts.gates else 1 - keep
        cell = _clip(keep * cell + admit * activate(self.activation, signal("candidate", cell)), self.cell_clip)
        output = logistic(signal("output", cell)) * activate(self.activation, cell)
        if parts.projection:
            bias = parts.projection_bias.value if parts.projection_bias else 0
            output = _clip(real_product(output, parts.projection, self.asymmetric) + bias, self.projection_clip)
        return output, cell

    def variant(self, node: Operation) -> str:
        parts = LstmParts.of(node)
        features = {
            self.layout.value: True,
            "CIFG": "input" not in parts.gates,
            "peepholes": parts.forget.peephole,
            "projection": parts.projection,
            "layer norm": parts.forget.norm,
            "diagonal": parts.diagonal,
            self.activation: self.activation != "tanh",
            f"cell clip {self.cell_clip:g}": self.cell_clip,
            f"projection clip {self.projection_clip:g}": self.projection_clip and parts.projection,
        }
        return ", ".join(name for name, present in features.items() if present)


def _clip(x: Array, limit: float) -> Array:
    return x.clip(-limit, limit) if limit else x
