"""Replaces the fixed-point sum of two bytes, which rounds five times, by one that rounds once and gives the same bits.

There are only 65,536 pairs of bytes, so the two are compared on all of them. Where no such sum exists, the layer stays.
"""

import functools
import itertools
import math

import numpy as np

from nnrun.expr import Expr, Load, evaluate, functions, select
from nnrun.expr.fixed_point import wide
from nnrun.graph import Graph, Layer, Node, Operand, Operation, Type, applies
from nnrun.graph.symbols import estimate
from nnrun.graph.types import integer_range
from nnrun.ops.integer_elementwise import IntegerArithmetic
from nnrun.ops.quantization import most_steps, saturated, stored_range, to_stored
from nnrun.passes.rewriter import Rewriter
from nnrun.records import frozen

LEAST_ELEMENTS = 512  # A smaller layer would not repay the millisecond that a search takes.
_NUDGES = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda pair: math.hypot(*pair))


@frozen()
class AffineSum(IntegerArithmetic):
    factors: tuple[int, int]
    addends: tuple[int, ...]  # One; or one for a sum below zero, and one for any other.
    shift: int

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        left, right = (wide(x) * np.int32(factor) for x, factor in zip(inputs, self.factors, strict=True))
        at_zero = sum(x.zero_point * factor for x, factor in zip(node.inputs, self.factors, strict=True))
        if len(self.addends) == 1:  # Then there is room for the zero point too.
            start = self.addends[0] - at_zero + (node.output.zero_point << self.shift)
            stored = (left + right + np.int64(start).astype(np.int32)) >> np.int32(self.shift)
            return saturated(stored, node.output, self.activation)
        total = left + right - np.int64(at_zero).astype(np.int32)
        steps = (total + select(total < 0, *map(np.int32, self.addends))) >> np.int32(self.shift)
        return to_stored(steps, node.output, self.activation)


def with_affine_sums(_: Rewriter, graph: Graph) -> Graph:
    return graph.with_operations(map(_affine, graph.operations))


def _affine(node: Node) -> Node:
    if not applies(node, IntegerArithmetic) or type(node.operator) is not IntegerArithmetic or node.is_dynamic:
        return node
    operands = *node.inputs, node.output
    is_sum = node.operator.function in (functions.add, functions.subtract)
    if not is_sum or any(x.dtype.itemsize > 1 for x in operands) or estimate(node.output.size) < LEAST_ELEMENTS:
        return node
    return node.with_operator(_fit(node.operator, *(x.type.with_shape(()) for x in operands)))


@functools.lru_cache(256)
def _fit(operator: IntegerArithmetic, *types: Type) -> IntegerArithmetic:
    left, right, out = map(Operand, types)
    ratios = left.scale / out.scale, right.scale / out.scale * (1 if operator.function is functions.add else -1)
    reach = most_steps(left) * abs(ratios[0]) + most_steps(right) * abs(ratios[1])
    lowest, highest = integer_range(left.dtype)
    stored = np.arange(lowest, highest + 1).astype(left.dtype)
    node = Operation(operator, (left, right), (out,), Layer(0, 0, ""))
    wanted = evaluate(operator.expression(node, Load(stored[:, None]), Load(stored))).astype(np.int64)
    low, high = stored_range(operator.activation, out)
    a, b = (stored.astype(np.int64) - x.zero_point for x in (left, right))
    for by_sign in False, True:
        shift = 31 - math.ceil(reach + 2 + (0 if by_sign else abs(out.zero_point))).bit_length()
        if shift < 1:
            continue
        # The least and the most that each pair's total may come to, with its addend. The clamp sees to the ends.
        start = (wanted - out.zero_point) << shift
        least = np.where(wanted == low, -(2**40), start)
        most = np.where(wanted == high, 2**40, start + (1 << shift) - 1)
        for nudges in _NUDGES if by_sign else _NUDGES[:5]:
            first, second = (round(ratio * 2**shift) + nudge for ratio, nudge in zip(ratios, nudges, strict=True))
            totals = np.add.outer(a * first, b * second)
            sides = [totals < 0, totals >= 0] if by_sign else [np.True_]
            addends = tuple(int((least - totals).max(where=side, initial=0)) for side in sides)
            limits = [(most - totals).min(where=side, initial=1 << shift) for side in sides]
            if all(addend <= limit for addend, limit in zip(addends, limits, strict=True)):
                return AffineSum(operator.function, operator.activation, (first, second), addends, shift)
    return operator
