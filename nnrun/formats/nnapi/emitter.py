"""What the translation of one NNAPI operation can ask for."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.expr.activations import Activation
from nnrun.formats.emitter import REAL, Emitter
from nnrun.graph import Graph, Layer, Operand, Refusal, require
from nnrun.ops.elementwise import Cast

FUSE_CODES = {0: Activation.NONE, 1: Activation.RELU, 2: Activation.RELU_N1_TO_1, 3: Activation.RELU6}
RECURRENT_CODES = {
    0: Activation.NONE,
    1: Activation.RELU,
    3: Activation.RELU6,
    4: Activation.TANH,
    6: Activation.LOGISTIC,
}


def _named(operand: Operand) -> str:
    return operand.name or "omitted operand"


def _widened(x: Operand) -> Operand:
    return Operand(REAL.type.with_shape(x.shape), None, x.name) if x.dtype == np.float16 else x


class NnapiEmitter(Emitter):
    """Shows float16 operands as float32. They are widened before the layer, and narrowed after it."""

    def __init__(self, layer: Layer, models: Mapping[Operand, Graph]) -> None:
        super().__init__(layer)
        self._models = models
        self.given = [_widened(x) if x.rank or x.data is None else x for x in layer.inputs]
        self.wanted = list(map(_widened, layer.outputs))
        for stored, widened in zip(layer.inputs, self.given, strict=True):
            if widened is not stored:
                self.emit(Cast(), [stored], [widened])

    def keep_float16(self) -> None:
        """Show the operands as they are. It comes before anything is emitted."""
        self.given = self.layer.inputs
        self.wanted = self.layer.outputs
        self.operations.clear()

    @contextlib.contextmanager
    def giving(self, output: Operand) -> Iterator[None]:
        """Within it, this operand stands for the layer's output."""
        wanted = self.wanted
        self.wanted = [output]
        yield
        self.wanted = wanted

    def finish(self) -> None:
        self.narrow(self.wanted, self.layer.outputs)

    def scalar(self, operand: Operand, kinds: str = "iu") -> Any:
        """NNAPI passes attributes as operands."""
        if operand.data is None or operand.size != 1 or operand.dtype.kind not in kinds:
            wanted = {"f": "float", "b": "bool"}.get(kinds, "integer")
            raise Refusal(f"its {_named(operand)} must be a constant {wanted} scalar")
        return operand.data.item()

    def scalars(self, operands: Sequence[Operand], kinds: str = "iu") -> list[Any]:
        return [self.scalar(operand, kinds) for operand in operands]

    def number(self, operand: Operand) -> Operand:
        """A scalar that takes part in arithmetic, and so need not be constant."""
        require(not operand.rank, f"its {_named(operand)} must be a scalar")
        return self.real(operand)

    def model(self, operand: Operand) -> Graph:
        require(operand in self._models, f"its {_named(operand)} must be of type MODEL")
        return self._models[operand]

    def activation(self, operand: Operand, codes: Mapping[int, Activation] = FUSE_CODES) -> Activation:
        code = self.scalar(operand)
        if code not in codes:
            raise Refusal(f"its activation code is {code}, but must be one of {', '.join(map(str, codes))}")
        return codes[code]


Translation = Callable[[NnapiEmitter], None]
