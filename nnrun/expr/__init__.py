"""Typed expressions for element-wise work. Each is written once, and rendered to NumPy or to machine code."""

from nnrun.expr.expression import Expr, Function, Load, Primitive, cast, clamp, select
from nnrun.expr.numpy_renderer import evaluate

__all__ = ["Expr", "Function", "Load", "Primitive", "cast", "clamp", "evaluate", "select"]
