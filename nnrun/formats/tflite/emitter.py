"""What the translation of one TFLite operator can ask for."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from nnrun.expr.activations import Activation
from nnrun.formats.emitter import Emitter
from nnrun.formats.tflite import bindings, newer
from nnrun.formats.tflite.fields import bytes_behind, listed
from nnrun.formats.tflite.values import Values
from nnrun.graph import Graph, Layer, Operand, Operator, Refusal, Variable
from nnrun.graph.network import Content

ACTIVATIONS = {
    0: Activation.NONE,
    1: Activation.RELU,
    2: Activation.RELU_N1_TO_1,
    3: Activation.RELU6,
    4: Activation.TANH,
    5: Activation.SIGN_BIT,
    6: Activation.LOGISTIC,
}


class Scope(Protocol):
    """The subgraph that a layer stands in."""

    content: Content
    shared: dict[Hashable, Any]  # Where translations keep what the layers of one file share.
    values: Values

    def tensor(self, number: int) -> Operand: ...
    def subgraph(self, index: int, levels: int = 1) -> Graph: ...
    def declare(self, variable: Variable) -> Operand: ...


class TfliteEmitter(Emitter):
    def __init__(self, table: Any, layer: Layer, scope: Scope) -> None:
        super().__init__(layer)
        self.table = table
        self.scope = scope

    @property
    def is_flex(self) -> bool:
        return self.layer.name.startswith("Flex")

    def intermediates(self) -> list[Operand]:
        return [self.scope.tensor(number) for number in listed(self.table.IntermediatesAsNumpy())]

    def options(self, kind: str) -> Any:
        """The options table, or the schema's defaults where the file has none."""
        name = f"{kind}Options"
        reader, newer_number = newer.OPTIONS.get(name) or (getattr(bindings, name), None)
        stored = None
        if self.table.BuiltinOptionsType() == getattr(bindings.BuiltinOptions, name, None):
            stored = self.table.BuiltinOptions()
        elif self.table.BuiltinOptions2Type() == getattr(bindings.BuiltinOptions2, name, newer_number):
            stored = self.table.BuiltinOptions2()
        stored = stored or bindings.EMPTY
        options = reader()
        options.Init(stored.Bytes, stored.Pos)
        return options

    def follow(self, translation: "Translation") -> None:
        """On the operands that now stand for the layer's."""
        operator = translation if isinstance(translation, Operator) else translation(self)
        if operator:
            self.emit(operator, self.given)

    def custom_options(self) -> bytes:
        table = self.table
        if table.CustomOptionsLength():
            return table.CustomOptionsAsNumpy().tobytes()
        behind = bytes_behind(self.scope.content, table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize())
        return behind.tobytes()

    def activation(self, kind: str) -> Activation:
        code = self.options(kind).FusedActivationFunction()
        if code not in ACTIVATIONS:
            raise Refusal(f"its activation, number {code}, is not supported")
        return ACTIVATIONS[code]

    def state(
        self, tensors: Sequence[Operand], sequence: Operand, batch_axis: int
    ) -> tuple[list[Operand], list[Operand]]:
        """The present values of state tensors, and operands for their next ones."""
        present = [self.scope.values.read_state(self, tensor, sequence, batch_axis) for tensor in tensors]
        return present, [value.with_shape(()) for value in present]

    def update_state(self, tensors: Sequence[Operand], values: Sequence[Operand]) -> None:
        for tensor, value in zip(tensors, values, strict=True):
            self.scope.values.write_state(self, tensor, value)


# An operator that takes the layer's operands as they stand, a function that makes one from the
# layer's options, or a function that emits the operations itself.
Translation = Operator | Callable[[TfliteEmitter], Operator | None]


def reordered(operator: Operator, *order: int) -> Translation:
    return lambda source: source.emit(operator, [source.inputs(len(order))[slot] for slot in order])
