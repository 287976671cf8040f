"""The twin of `ops.fixed_point.Integers` that builds formulas, and the layers written with it."""

import functools
from typing import Any

import numpy as np

from nnrun.backends.cpu.formula import Term, Value, clamp, compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.view import View
from nnrun.graph import Array, Operation, Shape
from nnrun.ops.fixed_point import Rescale
from nnrun.ops.integer_elementwise import LookUp


class Terms:
    def __init__(self, builder: Builder, shape: Shape) -> None:
        self.builder, self.shape = builder, shape
        self.operand = builder.view

    clip = staticmethod(clamp)

    @staticmethod
    def wide(x: Value) -> Term:
        return Term("same", x, dtype=np.int32)

    def shift_right(self, x: Value, bits: int) -> Term:
        return Term("shift_right", self.wide(x), np.int32(bits))

    def rescale(self, x: Value, by: Rescale, function: str = "rescale") -> Term:
        if by == Rescale.of(0.5):  # As for one side of every sum; it needs no 64-bit product.
            return Term("halve", self.wide(x))
        return Term(function, self.wide(x), *map(np.int32, (by.multiplier, max(by.shift, 0), max(-by.shift, 0))))

    rescale_ties_up = functools.partialmethod(rescale, function="rescale_ties_up")

    def _stored(self, x: Value) -> View:
        while isinstance(x, Term) and x.function == "same":
            x = x.arguments[0]
        if isinstance(x, View) and x.dtype == np.int16:
            return x
        stored = self.builder.empty(self.shape, np.int16)
        compute(self.builder, (stored, x))
        return stored

    def keep(self, x: Value) -> Term:
        return self.wide(self._stored(x))

    def look_up(self, table: Array, x: Value) -> Term:
        return self.wide(look_up(self.builder, table, self._stored(x)))

    def normalise(self, x: Value, weights: View, bias: View, least_variance: int) -> View:
        out = self.builder.empty(self.shape, np.int32)
        self.builder.call(
            "quantized.normalise", x=self._stored(x), weights=weights, bias=bias, out=out, least_variance=least_variance
        )
        return out


def look_up(builder: Builder, table: Array, x: View) -> View:
    out = builder.empty(x.shape, table.dtype)
    shape: Any = (1, x.size) if x.is_dense else (-1, x.shape[-1])
    indices = builder.reshape(x, shape).as_type(f"u{x.itemsize}")
    builder.call(
        "quantized.look_up", table=View.of(table).as_bits(), x=indices, out=builder.reshape(out, shape).as_bits()
    )
    return out


@lowers(LookUp)
def table_function(builder: Builder, node: Operation) -> None:
    operator, x = node.operator, node.inputs[0]
    if operator.may_leave_domain(node):
        stored = builder.reshape(builder.view(x), (-1,))
        explain = functools.partial(operator.check_domain, node)
        builder.guard("indexing.at_least", node.layer, explain, values=stored, least=x.zero_point)
    builder.views[node.output] = look_up(builder, operator.table(node), builder.view(x))
