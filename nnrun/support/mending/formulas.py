"""Element-wise functions in built-in operators: as one that computes the function, or from the function's formula."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import Expr, Function, Load, Primitive, functions, select
from nnrun.expr.activations import Activation
from nnrun.expr.expression import Apply, Literal
from nnrun.formats.tflite import OPERATORS
from nnrun.formats.tflite.document import Tensor
from nnrun.graph import DType, Refusal, Shape
from nnrun.ops import flex_functions
from nnrun.ops.elementwise import Elementwise
from nnrun.support.mending.draft import Draft, constant

_BUILT_IN = {
    operator.function: name
    for name, operator in OPERATORS.items()
    if isinstance(operator, Elementwise) and operator.activation is Activation.NONE
} | {functions.add: "ADD", functions.subtract: "SUB", functions.multiply: "MUL", functions.divide: "DIV"}
_PRIMITIVES = {primitive: primitive.name for primitive in Primitive if primitive.name in OPERATORS} | {
    Primitive.ABSOLUTE: "ABS",
    Primitive.DIVIDE: "DIV",
    Primitive.IMAGINARY: "IMAG",
    Primitive.MULTIPLY: "MUL",
    Primitive.NEGATE: "NEG",
    Primitive.POWER: "POW",
    Primitive.ROUND_TO_EVEN: "ROUND",
    Primitive.SELECT: "SELECT_V2",
    Primitive.SHIFT_RIGHT: "RIGHT_SHIFT",
    Primitive.SUBTRACT: "SUB",
    Primitive.XOR: "BITWISE_XOR",
}
_LOGIC = {
    Primitive.AND: "LOGICAL_AND",
    Primitive.NOT: "LOGICAL_NOT",
    Primitive.OR: "LOGICAL_OR",
    Primitive.XOR: "NOT_EQUAL",
}


def _erfc(x: Expr) -> Expr:
    """Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = series * functions.exp(-(x * x))
    return select(x < 0, 2 - tail, tail)


def _remainder(a: Expr, b: Expr) -> Expr:
    size = functions.floor_modulo(abs(a), abs(b))
    return select(a < 0, -size, size)


_STAND_INS = {
    Primitive.CLAMP: lambda x, low, high: functions.minimum(functions.maximum(x, low), high),
    Primitive.ERFC: _erfc,
    Primitive.EXPM1: flex_functions.expm1,
    Primitive.REMAINDER: _remainder,
}


class _Held(NamedTuple):
    tensor: Tensor
    dtype: DType
    shape: Shape = ()


def loaded(x: Tensor) -> Expr:
    return Load(_Held(x, np.dtype(x.dtype)))


def applied(draft: Draft, operator: Elementwise, inputs: Sequence[Tensor], by_formula: bool = False) -> Tensor:
    """`by_formula` is for a runtime that lacks the function's own operator."""
    function = operator.function.body if by_formula else operator.function
    return Formulas(draft).tensor(operator.activation(function(*map(loaded, inputs))))


class Formulas:
    """An expression that is met twice is computed once."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._tensors: dict[Expr, Tensor] = {}

    def tensor(self, x: Expr) -> Tensor:
        if x not in self._tensors:
            self._tensors[x] = self._written(x)
        return self._tensors[x]

    def _written(self, x: Expr) -> Tensor:
        if isinstance(x, Literal):
            return constant(x.value)
        if isinstance(x, Load):
            return x.source.tensor if isinstance(x.source, _Held) else constant(np.asarray(x.source))
        assert isinstance(x, Apply)
        operation = x.operation
        if operation is Primitive.CAST:
            return self._draft.cast(self.tensor(x.arguments[0]), x.dtype.name)
        if operation is Primitive.COMPLEX:
            return self._complex(*map(self.tensor, x.arguments))
        if isinstance(operation, Function):
            name = _BUILT_IN.get(operation)
            formula = operation.body
        else:
            name = (_PRIMITIVES | _LOGIC if x.dtype.kind == "b" else _PRIMITIVES).get(operation)
            formula = _STAND_INS.get(operation)  # type: ignore[assignment]
        if name:
            arguments = list(map(self.tensor, x.arguments))
            return self._draft.op(
                name, *(self._alike(*arguments) if name == "ATAN2" else arguments), like=Tensor(dtype=x.dtype.name)
            )
        if formula is None:
            raise Refusal(f"no built-in operator does its {operation.name.lower().replace('_', ' ')} on {x.dtype}")
        return self.tensor(formula(*x.arguments))

    def _alike(self, *pair: Tensor) -> list[Tensor]:
        """For an operator that does not broadcast."""
        shape = self._draft.op("BROADCAST_ARGS", *map(self._draft.shape, pair))
        return [self._draft.op("BROADCAST_TO", x, shape) for x in pair]

    def _complex(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """No operator makes one, but its bits are those of two floats."""
        parts = self._draft.op("PACK", *self._alike(real, imaginary), values_count=2, axis=-1)
        return self._draft.op("BITCAST", parts, like=Tensor(dtype="complex64"))
