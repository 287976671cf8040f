"""What the translation of one NNAPI operation can ask for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.expr.activations import Activation
from nnrun.formats.emitter import REAL, Emitter
from nnrun.graph import Layer, Operand, Refusal
from nnrun.ops.elementwise import Cast

FUSE_CODES = {0: Activation.NONE, 1: Activation.RELU, 2: Activation.RELU_N1_TO_1, 3: Activation.RELU6}
RECURRENT_CODES = {
    0: Activation.NONE,
    1: Activation.RELU,
    3: Activation.RELU6,
    4: Activation.TANH,
    6: Activation.LOGISTIC,
}


def _widened(x: Operand) -> Operand:
    return REAL.with_shape(x.shape) if x.dtype == np.float16 else x


class NnapiEmitter(Emitter):
    """Shows float16 operands as float32. They are widened before the layer, and narrowed after it."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.given = [_widened(x) if x.rank else x for x in layer.inputs]
        self.wanted = list(map(_widened, layer.outputs))
        for stored, widened in zip(layer.inputs, self.given, strict=True):
            if widened is not stored:
                self.emit(Cast(), [stored], [widened])

    def finish(self) -> None:
        for result, output in zip(self.wanted, self.layer.outputs, strict=True):
            if result is not output:
                self.emit(Cast(), [result], [output])

    def scalar(self, operand: Operand, kinds: str = "iu") -> Any:
        """NNAPI passes attributes as operands."""
        if operand.data is None or operand.size != 1 or operand.dtype.kind not in kinds:
            wanted = {"f": "float", "b": "bool"}.get(kinds, "integer")
            raise Refusal(f"its {operand.name or 'omitted operand'} must be a constant {wanted} scalar")
        return operand.data.item()

    def scalars(self, operands: Sequence[Operand], kinds: str = "iu") -> list[Any]:
        return [self.scalar(operand, kinds) for operand in operands]

    def activation(self, operand: Operand, codes: Mapping[int, Activation] = FUSE_CODES) -> Activation:
        code = self.scalar(operand)
        if code not in codes:
            raise Refusal(f"its activation code is {code}, but must be one of {', '.join(map(str, codes))}")
        return codes[code]


Translation = Callable[[NnapiEmitter], None]
