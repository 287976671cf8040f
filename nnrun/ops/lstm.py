"""The one LSTM, with named, optional parts. Every file format's variants are read into it."""

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import Expr, Load, clamp, evaluate, functions
from nnrun.expr.activations import Activation, Bounds
from nnrun.graph import ABSENT, Array, Node, Operand, Refusal, Shape, require
from nnrun.ops.base import describe
from nnrun.ops.checks import require_rank, require_shape
from nnrun.ops.products import real_product
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.rows import ON_ARRAYS, RowEvaluator
from nnrun.records import frozen

NORM_EPSILON = 1e-8


class GateKind(enum.Enum):
    INPUT = "input"
    FORGET = "forget"
    CANDIDATE = "candidate"
    OUTPUT = "output"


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
    gates: dict[GateKind, Gate]  # CIFG has no input gate: it is 1 - forget.

    @classmethod
    def of(cls, node: Node) -> "LstmParts":
        x, hidden, cell, projection, projection_bias, *rest = node.inputs
        size = len(Gate._fields)
        gates = {kind: Gate(*rest[i * size : (i + 1) * size]) for i, kind in enumerate(GateKind)}
        if not gates[GateKind.INPUT].weights and not gates[GateKind.INPUT].recurrent_weights:
            del gates[GateKind.INPUT]
        return cls(x, hidden, cell, projection, projection_bias, gates)

    def flatten(self) -> tuple[Operand, ...]:
        gates = (part for kind in GateKind for part in self.gates.get(kind, Gate()))
        return (self.x, self.hidden, self.cell, self.projection, self.projection_bias, *gates)

    @property
    def forget(self) -> Gate:
        return self.gates[GateKind.FORGET]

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

    @property
    def coupled(self) -> bool:
        return GateKind.INPUT not in self.gates


# A gate's activation, given the cell that its peephole sees.
Gates = Callable[[GateKind, Expr], Expr]


@frozen()
class Lstm(Recurrent):
    """Outputs: the hidden state after every step, and the last hidden state and cell."""

    cell_clip: float = 0
    projection_clip: float = 0

    input_names = "input hidden_state cell_state projection? projection_bias? " + " ".join(
        f"{kind.value}_{part}?" for kind in GateKind for part in Gate._fields
    )
    output_count = 3
    state_slots = (1, 2)

    def check(self, node: Node) -> None:
        require(self.cell_clip >= 0 and self.projection_clip >= 0, "a clip is negative; 0 turns it off")
        parts = LstmParts.of(node)
        require(parts.projection or not parts.projection_bias, "it has a projection bias but no projection")
        for kind, gate in parts.gates.items():
            needed = {
                "weights": True,
                "recurrent weights": True,
                "peephole": bool(parts.forget.peephole) and kind is not GateKind.CANDIDATE,
                "bias": True,
                "norm": bool(parts.forget.norm),
            }
            for (role, is_needed), part in zip(needed.items(), gate, strict=True):
                if bool(part) != is_needed:
                    verb = "lacks its" if is_needed else "is at odds with the forget gate in having a"
                    raise Refusal(f"its {kind.value} gate {verb} {role}")
        self.check_types(node, parts)

    def check_types(self, node: Node, parts: LstmParts) -> None:
        matrices = [parts.projection] if parts.projection else []
        for gate in parts.gates.values():
            matrices.append(gate.weights)
            # Diagonal weights are floats even in a hybrid layer.
            if parts.forget.recurrent_weights.dtype.kind != "f":
                matrices.append(gate.recurrent_weights)
        self.check_real(node, matrices)

    def shapes(self, node: Node) -> Sequence[Shape]:
        parts = LstmParts.of(node)
        _, batch, depth = self.extents(parts.x)
        require_rank(parts.forget.weights, 2, 2, "weights")
        if parts.projection:
            require_rank(parts.projection, 2, 2, "projection")
        units = parts.units
        outputs = parts.output_size
        require(units and outputs and depth, "it has no units or no input features")
        require(outputs == units or not parts.diagonal, "diagonal recurrence needs as many outputs as units")
        wanted = ((units, depth), (units,) if parts.diagonal else (units, outputs), (units,), (units,), (units,))
        for kind, gate in parts.gates.items():
            for role, part, shape in zip(Gate._fields, gate, wanted, strict=True):
                require_shape(part, shape, f"{kind.value} gate's {role}".replace("_", " "))
        require(
            not parts.diagonal or parts.forget.recurrent_weights.dtype.kind == "f",
            "its diagonal weights are not floats",
        )
        require_shape(parts.projection, (outputs, units), "projection")
        require_shape(parts.projection_bias, (outputs,), "projection bias")
        self.require_state(parts.hidden, batch, outputs, "hidden state")
        self.require_state(parts.cell, batch, units, "cell state")
        return [(*parts.x.shape[:-1], outputs), parts.hidden.shape, parts.cell.shape]

    def gates(self, xp: RowEvaluator, parts: LstmParts, sums: Mapping[GateKind, Expr], hidden: Expr) -> Gates:
        """`sums` has each gate's matrix products, and its early bias."""

        def activated(kind: GateKind, cell: Expr) -> Expr:
            gate = parts.gates[kind]
            total = sums[kind]
            if parts.diagonal:
                total += xp.read(gate.recurrent_weights) * hidden
            if gate.peephole:
                total += xp.read(gate.peephole) * cell
            if gate.norm:
                total = _layer_norm(xp, total, parts.units) * xp.read(gate.norm) + xp.read(gate.bias)
            return self.activation(total) if kind is GateKind.CANDIDATE else functions.logistic(total)

        return activated

    def next_cell(self, parts: LstmParts, gates: Gates, cell: Expr) -> Expr:
        forget_gate = gates(GateKind.FORGET, cell)
        input_gate = 1 - forget_gate if parts.coupled else gates(GateKind.INPUT, cell)
        cell = forget_gate * cell + input_gate * gates(GateKind.CANDIDATE, cell)
        return clamp(cell, *_clip_bounds(self.cell_clip)) if self.cell_clip else cell

    def gated_output(self, xp: RowEvaluator, parts: LstmParts, gates: Gates, next_cell: Expr) -> Expr:
        """The next hidden state, or what the projection makes it from."""
        return gates(GateKind.OUTPUT, next_cell) * self.activation(next_cell)

    @property
    def projection_bounds(self) -> Bounds:
        return _clip_bounds(self.projection_clip or math.inf)

    def evaluate(self, node: Node) -> Sequence[Array]:
        parts = LstmParts.of(node)
        steps, batch, _ = self.extents(parts.x)
        hidden = parts.hidden.value.reshape(batch, parts.output_size)
        cell = parts.cell.value.reshape(batch, parts.units)
        sequence = np.empty((steps, *hidden.shape), hidden.dtype)
        for step, x in enumerate(self.layout.to_time_major(parts.x.value)):
            gates = self.gates_on_arrays(parts, x, hidden)
            cell = evaluate(self.next_cell(parts, gates, Load(cell)))
            hidden = evaluate(self.gated_output(ON_ARRAYS, parts, gates, Load(cell)))
            if parts.projection:
                hidden = self.project_arrays(parts, hidden)
            sequence[step] = hidden
        last_state = hidden.reshape(parts.hidden.shape), cell.reshape(parts.cell.shape)
        return [self.layout.from_time_major(sequence), *last_state]

    def gates_on_arrays(self, parts: LstmParts, x: Array, hidden: Array) -> Gates:
        sums = {}
        for (kind, gate), bias in zip(parts.gates.items(), parts.early_biases, strict=True):
            total = real_product(x, gate.weights, self.asymmetric, bias)
            if not parts.diagonal:
                total += real_product(hidden, gate.recurrent_weights, self.asymmetric)
            sums[kind] = Load(total)
        return self.gates(ON_ARRAYS, parts, sums, Load(hidden))

    def project_arrays(self, parts: LstmParts, gated: Array) -> Array:
        projected = real_product(gated, parts.projection, self.asymmetric, parts.projection_bias)
        return projected.clip(*self.projection_bounds)

    def variant(self, node: Node) -> str:
        parts = LstmParts.of(node)
        return describe(
            {
                self.layout.value: True,
                "CIFG": parts.coupled,
                "peepholes": parts.forget.peephole,
                "projection": parts.projection,
                "layer norm": parts.forget.norm,
                "diagonal": parts.diagonal,
                self.activation.value: self.activation is not Activation.TANH,
                f"cell clip {self.cell_clip:g}": self.cell_clip,
                f"projection clip {self.projection_clip:g}": self.projection_clip and parts.projection,
            }
        )


def _clip_bounds(limit: float) -> Bounds:
    return np.float32(-limit), np.float32(limit)


def _layer_norm(xp: RowEvaluator, x: Expr, width: int) -> Expr:
    """Each row less its mean, over its standard deviation."""
    x = xp.store(x)
    centred = xp.store(x - xp.sum_rows(x) / np.float32(width))
    variance = xp.sum_rows(centred * centred) / np.float32(width)
    return centred * functions.rsqrt(variance + NORM_EPSILON)
