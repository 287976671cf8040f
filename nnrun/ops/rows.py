"""What a recurrent cell needs besides expressions. With it, one cell serves the reference and kernels."""

from typing import Protocol

from nnrun.expr import Expr, Load, evaluate
from nnrun.expr.tables import Curve
from nnrun.graph import Operand


class RowEvaluator(Protocol):
    """Expressions here are over matrices, with a row for each sample."""

    def read(self, operand: Operand) -> Expr: ...

    def store(self, x: Expr) -> Expr:
        """The same values, computed once however often they are used."""

    def sum_rows(self, x: Expr) -> Expr:
        """A column of sums, in the type of `x`."""

    def apply(self, curve: Curve, x: Expr) -> Expr: ...


class ArrayEvaluator:
    def read(self, operand: Operand) -> Expr:
        return Load(operand.value)

    def store(self, x: Expr) -> Expr:
        return Load(evaluate(x))

    def sum_rows(self, x: Expr) -> Expr:
        return Load(evaluate(x).sum(-1, x.dtype, keepdims=True))

    def apply(self, curve: Curve, x: Expr) -> Expr:
        return Load(curve.table[evaluate(x)])


ON_ARRAYS: RowEvaluator = ArrayEvaluator()
