"""Collects the operations that one layer becomes."""

from collections.abc import Sequence

from nnrun.graph import ABSENT, Layer, Operand, Operation
from nnrun.ops.base import Operator, Refusal, operation


class Emitter:
    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.operations: list[Operation] = []

    def inputs(self, *counts: int) -> list[Operand]:
        """The layer's inputs, padded to the largest of the allowed counts."""
        return self._counted(self.layer.inputs, counts, "inputs but takes")

    def outputs(self, *counts: int) -> list[Operand]:
        return self._counted(self.layer.outputs, counts, "outputs but produces")

    @staticmethod
    def _counted(given: Sequence[Operand], counts: Sequence[int], complaint: str) -> list[Operand]:
        if len(given) not in counts:
            raise Refusal(f"it has {len(given)} {complaint} {' or '.join(map(str, counts))}")
        return [*given, *[ABSENT] * (max(counts) - len(given))]

    def emit(self, operator: Operator, inputs: Sequence[Operand], outputs: Sequence[Operand] | None = None) -> None:
        """Add an operation, by default the one that gives the layer's outputs."""
        self.operations.append(
            operation(operator, inputs, self.layer.outputs if outputs is None else outputs, self.layer)
        )

    def derive(self, operator: Operator, *inputs: Operand, like: Operand = ABSENT) -> Operand:
        """Add an operation with one new output, by default of its first input's type."""
        output = (like or inputs[0]).with_shape(())
        self.emit(operator, inputs, [output])
        return output
