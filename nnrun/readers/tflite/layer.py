"""What the translation of one TFLite operator can ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import tflite

from nnrun.graph import ABSENT, Graph, Layer, Operand, Operation
from nnrun.ops.base import Operator, Refusal, operation

ACTIVATIONS = {0: "none", 1: "relu", 2: "relu_n1_to_1", 3: "relu6", 4: "tanh", 5: "sign_bit", 6: "logistic"}
_EMPTY_TABLE = bytes([4, 0, 4, 0, 4, 0, 0, 0])  # A vtable of no fields, then a table that points at it.


class Scope(Protocol):
    """The subgraph that a layer stands in."""

    def subgraph(self, index: int) -> Graph: ...
    def read_state(self, source: "LayerSource", tensor: Operand, sequence: Operand, batch_axis: int) -> Operand: ...
    def write_state(self, source: "LayerSource", tensor: Operand, value: Operand) -> None: ...


@dataclass
class LayerSource:
    table: Any
    layer: Layer
    scope: Scope
    operations: list[Operation] = field(default_factory=list)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.layer.outputs

    def inputs(self, *counts: int) -> list[Operand]:
        """The inputs, padded to the largest of the allowed counts."""
        given = self.layer.inputs
        if len(given) not in counts:
            raise Refusal(f"it has {len(given)} inputs but takes {' or '.join(map(str, counts))}")
        return [*given, *[ABSENT] * (max(counts) - len(given))]

    def options(self, kind: str) -> Any:
        """The options table, or the schema's defaults where the file has none."""
        name = f"{kind}Options"
        options = getattr(tflite, name)()
        if self.table.BuiltinOptionsType() == getattr(tflite.BuiltinOptions, name, None):
            stored = self.table.BuiltinOptions()
        elif self.table.BuiltinOptions2Type() == getattr(tflite.BuiltinOptions2, name, None):
            stored = self.table.BuiltinOptions2()
        else:
            stored = None
        options.Init(*((stored.Bytes, stored.Pos) if stored else (_EMPTY_TABLE, 4)))
        return options

    def activation(self, kind: str) -> str:
        code = self.options(kind).FusedActivationFunction()
        if code not in ACTIVATIONS:
            raise Refusal(f"its activation, number {code}, is not supported")
        return ACTIVATIONS[code]

    def emit(self, operator: Operator, inputs: Sequence[Operand], outputs: Sequence[Operand] | None = None) -> None:
        """Add an operation, by default the one that gives the layer's outputs."""
        self.operations.append(operation(operator, inputs, self.outputs if outputs is None else outputs, self.layer))

    def derive(self, operator: Operator, *inputs: Operand, like: Operand = ABSENT) -> Operand:
        """Add an operation with one new output, by default of its first input's type."""
        output = (like or inputs[0]).with_shape(())
        self.emit(operator, inputs, [output])
        return output

    def read_state(self, tensor: Operand, sequence: Operand, batch_axis: int) -> Operand:
        return self.scope.read_state(self, tensor, sequence, batch_axis)

    def write_state(self, tensor: Operand, value: Operand) -> None:
        self.scope.write_state(self, tensor, value)
