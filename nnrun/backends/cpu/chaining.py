"""Finds runs of layers that each work on the same rows separately, and so can take them a block at a time.

What passes between the layers then stays in the cache, and threads meet once for the whole run. That is how a
normalisation, a product with its activation and its residual, or a depthwise convolution with its pointwise, are fused.
"""

import functools
import math
from collections.abc import Callable, Iterator

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import layout_sources
from nnrun.backends.cpu.lowering import winograd
from nnrun.backends.cpu.lowering.chains import Chain, Link
from nnrun.backends.cpu.lowering.convolution import is_pointwise
from nnrun.backends.cpu.lowering.tiles import BLOCK_BYTES, NARROW_HEIGHT
from nnrun.backends.cpu.target import Target
from nnrun.graph import Graph, Node, Operand, Operation, Shape, applies
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.effects import Effect
from nnrun.ops.elementwise import Fused
from nnrun.ops.integer_elementwise import LookUp
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.products import Arithmetic
from nnrun.ops.reductions import Reduce
from nnrun.ops.views import Rearrange, Transpose
from nnrun.passes.tables import Tabulated

_LEAST_ROWS = 4 * NARROW_HEIGHT
_LONGEST = 48  # Layers in a run.
_SUM_BYTES = 4  # A narrower result passes through sums of this size.


def with_chains(graph: Graph, target: Target, threads: int) -> Graph:
    return chained_where(functools.partial(_saves_time, threads), graph, target)


def _saves_time(threads: int, chain: Operation[Chain]) -> bool:
    """A run gains nothing if it fits the cache and is too short to divide."""
    nodes = chain.operator.nodes
    largest = max(x.size * max(x.dtype.itemsize, _SUM_BYTES) for node in nodes for x in node.outputs)
    multiply_adds = sum(node.operator.multiply_adds(node) for node in nodes if not applies(node, Rearrange))
    cycles = multiply_adds // parallelism.FLOAT_MULTIPLY_ADDS + largest // _SUM_BYTES  # And one for each element.
    is_shared = threads > 1 and cycles > parallelism.CYCLES_TO_KEEP_SHARING
    return is_shared or largest > BLOCK_BYTES // 2


def chained_where(pays: Callable[[Operation[Chain]], bool], graph: Graph, target: Target) -> Graph:
    """A run whose chain would not pay stays as separate layers."""
    needed = set(graph.outputs)  # By what comes later.
    backwards: list[Node] = []
    for item in reversed(list(_runs(graph, target))):
        if isinstance(item, _Run):
            chain = item.as_chain(needed)
            nodes = [chain] if chain and pays(chain) else [link.node for link in item.links]
        else:
            nodes = [item]
        needed.update(x for node in nodes for x in node.inputs)
        backwards += reversed(nodes)
    return graph.with_operations(reversed(backwards))


class _Run:
    def __init__(self, rows: int, first: Link) -> None:
        self.rows = rows
        self.links = [first]
        self._results = set(first.node.outputs)

    def add(self, link: Link) -> None:
        self.links.append(link)
        self._results.update(link.node.outputs)

    def feeds(self, node: Node) -> bool:
        return not self._results.isdisjoint(node.inputs)

    def admits(self, link: Link) -> bool:
        """Only a block of each result is at hand, so a link must take those by rows."""
        return len(self.links) < _LONGEST and self._results.intersection(link.node.inputs) <= set(link.by_rows)

    def as_chain(self, needed: set[Operand]) -> Operation[Chain] | None:
        """None unless two of its layers do work."""
        chain = Chain(self.rows, tuple(self.links))
        working = [node for node in chain.nodes if not applies(node, Rearrange)]
        if len(working) < 2:
            return None
        inputs = dict.fromkeys(x for node in chain.nodes for x in node.inputs if x not in self._results)
        outputs = [x for node in chain.nodes for x in node.outputs if x in needed]
        return Operation(chain, tuple(inputs), tuple(outputs), working[0].layer)


def _runs(graph: Graph, target: Target) -> Iterator[Node | _Run]:
    """The operations, gathered into runs. One that has nothing to do with the present run goes ahead of it."""
    transposed = _transposed_operands(graph)
    run = None
    for node in graph.operations:
        rows = _rows_of(node)
        if run and (run.feeds(node) or rows == run.rows):
            link = _link(node, run.rows, target, transposed)
            if link and run.admits(link):
                run.add(link)
                continue
        first = _link(node, rows, target, transposed) if rows >= _LEAST_ROWS else None
        if run and (first or run.feeds(node) or isinstance(node.operator, Effect)):
            yield run
            run = None
        if first:
            run = _Run(rows, first)
        else:
            yield node
    if run:
        yield run


def _transposed_operands(graph: Graph) -> set[Operand]:
    """Those that may lie in another order than their axes. Taking one by rows would need a copy."""
    transposed: set[Operand] = set()
    for node in graph.operations:
        if applies(node, Fused):
            sources = layout_sources(node.output, node.inputs)
        else:
            sources = [node.inputs[0]] if applies(node, Rearrange) else []
        if applies(node, Transpose) or (sources and transposed.issuperset(sources)):
            transposed.update(node.outputs)
    return transposed


def _rows_of(node: Node) -> int:
    """Those by which it would begin a run, or 0."""
    if not isinstance(node.operator, Fused | LookUp | Tabulated | FullyConnected | Convolution | Reduce):
        return 0
    shape = node.output.shape
    if not shape or is_symbolic(*shape):
        return 0
    return math.prod(shape if applies(node, Reduce) else shape[:-1])


def _has_fixed_rows(x: Operand) -> bool:
    """An absent operand passes, and an empty one does not."""
    return x.is_tensor and not x.dynamic and not is_symbolic(*x.shape) and (not x or x.size > 0)


def _link(node: Node, rows: int, target: Target, transposed: set[Operand]) -> Link | None:
    """How a layer would take its part in a run of that many rows, if it can."""
    if not node.outputs or not all(map(_has_fixed_rows, (*node.inputs, *node.outputs))):
        return None
    if applies(node, Rearrange):
        return Link(node, (node.inputs[0],)) if node.operator.keeps_order else None
    if applies(node, Fused):
        by_rows = _inputs_by_rows(node, rows)
        return None if by_rows is None or not transposed.isdisjoint(by_rows) else Link(node, by_rows)
    if _rows_of(node) != rows:
        return None
    x, *parameters = node.inputs
    if applies(node, Reduce):
        return Link(node, (x,)) if _reduces_last_axes(node) and x not in transposed else None
    if applies(node, LookUp) and node.operator.condition(node):
        return None
    if any(parameter.data is None for parameter in parameters):
        return None
    if isinstance(node.operator, FullyConnected | LookUp | Tabulated):
        return Link(node, (x,))
    if applies(node, Convolution) and type(node.operator) in (Convolution, Depthwise):
        return _convolution_link(node, target)
    return None


def _reduces_last_axes(node: Operation[Reduce]) -> bool:
    shape = node.inputs[0].shape
    axes = [axis for axis in node.operator.reduced_axes(node) if shape[axis] > 1]
    return bool(axes) and math.prod(shape[axes[0] :]) == node.operator.count(node)


def _convolution_link(node: Operation[Convolution], target: Target) -> Link | None:
    """Unless it is pointwise, it reads its image as a whole."""
    x, weights, _ = node.inputs
    if Arithmetic.of(x, weights) is Arithmetic.HYBRID:
        return None
    if applies(node, Depthwise):
        return Link(node, ())
    if weights.shape[3] != x.shape[3] or winograd.best_tile(target, node):
        return None
    return Link(node, (x,) if is_pointwise(node) else ())


def _inputs_by_rows(node: Operation[Fused], rows: int) -> tuple[Operand, ...] | None:
    """Each input must have a row or a number for each row, or one of those for all."""
    shape = node.output.shape
    if any(x.is_per_channel for member in node.operator.members for x in (*member.inputs, member.output)):
        return None
    outer = next((n for n in range(len(shape) + 1) if math.prod(shape[:n]) == rows), None)
    if outer is None:
        return None
    by_rows = []
    for x in node.inputs:
        padded: Shape = (1,) * (len(shape) - x.rank) + x.shape
        height = math.prod(padded[:outer])
        width = math.prod(padded[outer:])
        if height not in (1, rows) or width not in (1, math.prod(shape[outer:])):
            return None
        if height == rows:
            by_rows.append(x)
    return tuple(by_rows)
