"""Replaces a chain of exact element-wise layers on one tensor of bytes by a table of its 256 results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import functions
from nnrun.graph import Array, Graph, Node, Operand, Operation, applies
from nnrun.graph.symbols import alike, estimate
from nnrun.ops import reference
from nnrun.ops.base import TensorOperator
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.integer_elementwise import IntegerArithmetic, LookUp
from nnrun.ops.quantization import Dequantize, Quantize
from nnrun.passes.rewriter import Rewriter
from nnrun.records import frozen

_COST_BY_COLUMN = 2  # In layers of arithmetic. One table for all columns is quicker than any.
_LEAST_USES = 4  # Of each entry, on average. Fewer would not repay making the table.
_MOST_MEMBERS = 32
_ROUND_ALIKE = functions.add, functions.subtract, functions.multiply, functions.maximum, functions.minimum


@frozen()
class Tabulated(TensorOperator):
    """Operations on its input and on constants, which are single numbers or lie along the last axis."""

    source: Operand  # The input, as they name it.
    members: tuple[Node, ...]

    def table(self) -> Array:
        """Indexed by the input's bits; or a row of that for each index of the last axis."""
        every = np.arange(256, dtype=np.uint8).view(self.source.dtype)[:, None]
        known = {self.source: self.source.holding(every)}
        for node in self.members:
            inputs = [known.get(x) or x.holding(x.value.reshape(-1)) for x in node.inputs]
            (known[node.output],) = reference.compute(node.with_inputs(inputs))
        results = known[self.members[-1].output].value
        return np.ascontiguousarray(results.T if results.shape[1] > 1 else results[:, 0])

    def evaluate(self, node: Node) -> Sequence[Array]:
        table = self.table()
        bits = node.inputs[0].value.view(np.uint8)
        return [table[bits] if table.ndim == 1 else table[np.arange(len(table)), bits]]


class _Derivation(NamedTuple):
    source: Operand
    members: tuple[Node, ...] = ()


def with_tables(_: Rewriter, graph: Graph) -> Graph:
    """What they replace is left as dead code."""
    derived: dict[Operand, _Derivation] = {}
    operations = []
    for node in graph.operations:
        if found := _derivation(node, derived):
            derived[node.output] = found
            if node.output.dtype.itemsize == 1 and _repays(found):
                node = Operation(Tabulated(*found), (found.source,), node.outputs, node.layer)
        operations.append(node)
    return graph.with_operations(operations)


def _is_exact(node: Node) -> bool:
    """Whether NumPy gives a kernel's very bits, and no value is refused."""
    if node.is_dynamic or any(x.is_per_channel for x in (*node.inputs, *node.outputs)):
        return False
    if applies(node, LookUp):
        return not node.operator.condition(node)
    if applies(node, Elementwise):
        return node.operator.function in _ROUND_ALIKE and node.operator.activation.is_clamp
    return isinstance(node.operator, IntegerArithmetic) or type(node.operator) in (Quantize, Dequantize)


def _derivation(node: Node, derived: dict[Operand, _Derivation]) -> _Derivation | None:
    if not _is_exact(node):
        return None
    constants = [x for x in node.inputs if x.data is not None]
    varying = [derived.get(x, _Derivation(x)) for x in node.inputs if x.data is None]
    if len({each.source for each in varying}) != 1 or any(x.size > 1 and x.size != x.shape[-1] for x in constants):
        return None
    source = varying[0].source
    members = tuple(dict.fromkeys([*(member for each in varying for member in each.members), node]))
    fits = source.dtype.itemsize == 1 and alike(source.shape, node.output.shape) and len(members) <= _MOST_MEMBERS
    return _Derivation(source, members) if fits else None


def _repays(found: _Derivation) -> bool:
    columns = max(x.size if x.data is not None else 1 for node in found.members for x in node.inputs)
    is_table = len(found.members) == 1 and applies(found.members[0], LookUp)
    is_quicker = not is_table if columns == 1 else len(found.members) > _COST_BY_COLUMN
    return is_quicker and estimate(found.source.size) >= _LEAST_USES * 256 * columns
