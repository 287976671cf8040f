"""What is known of integers that only count: their sums, a loop's counters, and how often it runs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import functions
from nnrun.graph import Graph, Operand, Operator, applies
from nnrun.graph.symbols import is_symbolic
from nnrun.graph.types import integer_range
from nnrun.ops.checks import integers
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.joins import Join
from nnrun.ops.shapes import Range
from nnrun.passes.rewriter import Rewriter

_LONGEST_VECTOR = 8
_SIGNS: Mapping[Operator, int] = {Elementwise(functions.add): 1, Elementwise(functions.subtract): -1}
# For "counter OP bound": which way the counter must move, and whether the bound itself still passes.
_COMPARISONS = {
    functions.less: (1, False),
    functions.less_equal: (1, True),
    functions.greater: (-1, False),
    functions.greater_equal: (-1, True),
}


class Offset(NamedTuple):
    """A run-time number, or None for zero, plus a constant."""

    base: Operand | None
    constant: int


class Counter(NamedTuple):
    start: int
    step: int

    def after(self, iterations: int) -> int:
        return self.start + self.step * iterations


def offsets(rewriter: Rewriter, vector: Operand) -> list[Offset]:
    """What is known of each element of a short vector of integers. Empty if that is nothing."""
    if vector.dynamic or vector.dtype.kind != "i" or is_symbolic(vector.size) or vector.size > _LONGEST_VECTOR:
        return []
    if vector.known is not None:
        return [Offset(None, number) for number in integers(vector)]
    node = rewriter.producers.get(vector)
    if node and node.operator.keeps_order and node.inputs[0].dtype == vector.dtype:
        return offsets(rewriter, node.inputs[0])
    if applies(node, Join) and vector.rank == 1:
        parts = [element for part in node.inputs for element in offsets(rewriter, part)]
        return parts if len(parts) == vector.size else []
    if vector.size != 1:
        return []
    if node and node.operator == Elementwise(functions.add):
        for addend, other in node.inputs, node.inputs[::-1]:
            if addend.data is not None:
                return [Offset(base, number + addend.data.item()) for base, number in offsets(rewriter, other)]
    return [Offset(vector, 0)]


def progression(rewriter: Rewriter, x: Operand) -> Counter | None:
    """The first of some integers and their spacing, if they are known to be evenly spaced."""
    if x.data is not None:
        numbers = x.data.ravel()
        step = int(numbers[1]) - int(numbers[0]) if len(numbers) > 1 else 1
        return None if np.any(np.diff(numbers) != step) else Counter(int(numbers[0]), step)
    node = rewriter.producers.get(x)
    if applies(node, Range):
        start, _, step = (integers(operand)[0] for operand in node.inputs)
        return Counter(start, step)
    if node and node.operator.keeps_order and node.inputs[0].dtype == x.dtype:
        return progression(rewriter, node.inputs[0])
    if node and node.operator in _SIGNS:
        terms = list(zip(node.inputs, (1, _SIGNS[node.operator]), strict=True))
        for (varying, sign), (fixed, fixed_sign) in terms, terms[::-1]:
            if fixed.known is not None and fixed.size == 1 and (found := progression(rewriter, varying)):
                return Counter(sign * found.start + fixed_sign * fixed.known.item(), sign * found.step)
    return None


def find_counters(rewriter: Rewriter, body: Graph, initial: Sequence[Operand]) -> dict[Operand, Counter]:
    counters = {}
    for parameter, result, start in zip(body.inputs, body.outputs, initial, strict=True):
        if start.known is not None and start.size == 1:
            for base, step in offsets(rewriter, result):
                if base is parameter and step:
                    counters[parameter] = Counter(start.known.item(), step)
    return counters


def count_iterations(rewriter: Rewriter, flag: Operand, counters: Mapping[Operand, Counter]) -> int | None:
    """How often the condition holds, if counters alone decide that."""
    node = rewriter.producers.get(flag)
    if not applies(node, Elementwise):
        return 0 if flag.data is not None and not flag.data.any() else None
    if node.operator.function is functions.logical_and:
        left, right = (count_iterations(rewriter, operand, counters) for operand in node.inputs)
        return None if left is None or right is None else min(left, right)
    if node.operator.function not in _COMPARISONS:
        return None
    direction, inclusive = _COMPARISONS[node.operator.function]
    for (counter, bound), sign in (node.inputs, direction), (node.inputs[::-1], -direction):
        if counter in counters and bound.known is not None and counters[counter].step * sign > 0:
            start, step = counters[counter]
            distance = (bound.known.item() - start) * sign + inclusive
            return max(-(-distance // abs(step)), 0)
    return None


def stay_in_range(counters: Mapping[Operand, Counter], iterations: int) -> bool:
    return all(abs(counter.after(iterations)) <= integer_range(x.dtype)[1] for x, counter in counters.items())
