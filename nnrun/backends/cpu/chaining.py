"""Finds runs of layers that each work on the same rows separately, and so can take them a block at a time.

What passes between the layers then stays in the cache, and threads meet once for the whole run. That is how a
normalisation, a product with its activation and its residual, or a depthwise convolution with its pointwise, are fused.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.lowering import winograd
from nnrun.backends.cpu.lowering.chains import Chain, Link
from nnrun.backends.cpu.lowering.tiles import BLOCK_BYTES, COMPACT_BLOCK_BYTES, NARROW_HEIGHT
from nnrun.backends.cpu.target import Target
from nnrun.graph import Graph, Node, Operand, Operation, Shape, applies
from nnrun.graph.symbols import alike, is_symbolic
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.effects import Effect
from nnrun.ops.elementwise import Fused
from nnrun.ops.integer_elementwise import LookUp
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.products import Arithmetic
from nnrun.ops.reductions import Reduce
from nnrun.ops.views import Rearrange, Transpose
from nnrun.ops.windows import Windows
from nnrun.passes.tables import Tabulated

_LEAST_ROWS = 4 * NARROW_HEIGHT
_LONGEST = 48


def with_chains(graph: Graph, target: Target, threads: int) -> Graph:
    needed = set(graph.outputs)
    operations: list[Node] = []
    for item in reversed(list(_runs(graph, target))):
        nodes = _chained(*item, needed, threads, target) if isinstance(item, tuple) else [item]
        needed.update(x for node in nodes for x in node.inputs)
        operations += reversed(nodes)
    return graph.with_operations(reversed(operations))


def _runs(graph: Graph, target: Target) -> Iterator[Node | tuple[int, list[Link]]]:
    """Holds a run back until something else needs it."""
    rows = 0
    links: list[Link] = []
    made: set[Operand] = set()
    transposed: set[Operand] = set()  # Taking these by rows would need a copy.
    for node in graph.operations:
        if _lies_transposed(node, transposed):
            transposed.update(node.outputs)
        link = _link(node, rows, target, transposed) if links and not made.isdisjoint(node.inputs) else None
        if not link or not made.intersection(node.inputs) <= set(link.by_rows) or len(links) == _LONGEST:
            own_rows = _rows_of(node)
            link = _link(node, own_rows, target, transposed) if own_rows >= _LEAST_ROWS else None
            is_apart = made.isdisjoint(node.inputs)
            joins = is_apart and own_rows == rows and link and len(links) < _LONGEST
            if links and not joins and (link or not is_apart or _has_order(node)):
                yield rows, links
                links = []
                made = set()
            rows = own_rows if link else rows
        if link:
            links.append(link)
            made.update(node.outputs)
        else:
            yield node
    if links:
        yield rows, links


def _lies_transposed(node: Node, transposed: set[Operand]) -> bool:
    """Of its results. A formula's keep the order that all its full-sized inputs have, and a sum follows that order."""
    if applies(node, Fused):
        sources = [x for x in node.inputs if x.data is None and alike(x.shape, node.output.shape)]
        return bool(sources) and transposed.issuperset(sources)
    return applies(node, Transpose) or (applies(node, Rearrange) and node.inputs[0] in transposed)


def _has_order(node: Node) -> bool:
    return isinstance(node.operator, Effect)


def _rows_of(node: Node) -> int:
    """Those by which it would begin a run, or 0."""
    shape = node.outputs[0].shape if node.outputs else ()
    if (
        not isinstance(node.operator, Fused | LookUp | Tabulated | FullyConnected | Convolution | Reduce)
        or not shape
        or is_symbolic(*shape)
    ):
        return 0
    return math.prod(shape if applies(node, Reduce) else shape[:-1])


def _link(node: Node, rows: int, target: Target, transposed: set[Operand]) -> Link | None:
    operands = *node.inputs, *node.outputs
    if not node.outputs or any(
        not x.is_tensor or x.dynamic or is_symbolic(*x.shape) or (x and not x.size) for x in operands
    ):
        return None
    x = node.inputs[0] if node.inputs else node.output
    if applies(node, Rearrange):
        return Link(node, (x,)) if node.operator.keeps_order else None
    if applies(node, Fused):
        by_rows = _inputs_by_rows(node, rows)
        return None if by_rows is None or not transposed.isdisjoint(by_rows) else Link(node, by_rows)
    if _rows_of(node) != rows:
        return None
    if applies(node, Reduce):
        axes = [axis for axis in node.operator.reduced_axes(node) if x.shape[axis] > 1]
        is_by_rows = axes and math.prod(x.shape[axes[0] :]) == node.operator.count(node) and x not in transposed
        return Link(node, (x,)) if is_by_rows else None
    if applies(node, LookUp) and node.operator.condition(node):
        return None
    if any(parameter.data is None for parameter in node.inputs[1:]):
        return None
    if isinstance(node.operator, FullyConnected | LookUp | Tabulated):
        return Link(node, (x,))
    if applies(node, Convolution) and type(node.operator) in (Convolution, Depthwise):
        return _convolution_link(node, target)
    return None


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


def is_pointwise(node: Operation[Convolution]) -> bool:
    windows = node.operator.windows
    return node.inputs[1].shape[1:3] == windows.strides == (1, 1) and windows.explicit == Windows().explicit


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
        height, width = math.prod(padded[:outer]), math.prod(padded[outer:])
        if height not in (1, rows) or width not in (1, math.prod(shape[outer:])):
            return None
        by_rows += [x] if height == rows else []
    return tuple(by_rows)


def _chained(rows: int, links: Sequence[Link], needed: set[Operand], threads: int, target: Target) -> list[Node]:
    """A run stays as it is if it fits the cache and is too short to divide. A compact target asks what it saves."""
    nodes = [link.node for link in links]
    working = [node for node in nodes if not applies(node, Rearrange)]
    largest = max(x.size * max(x.dtype.itemsize, 4) for node in nodes for x in node.outputs)
    cycles = sum(node.operator.multiply_adds(node) for node in working) // parallelism.FLOAT_MULTIPLY_ADDS
    is_shared = threads > 1 and cycles + largest // 4 > parallelism.CYCLES_TO_KEEP_SHARING
    if len(working) < 2 or not (is_shared or largest > BLOCK_BYTES // 2 or target.compact):
        return nodes
    made = {x for node in nodes for x in node.outputs}
    inputs = dict.fromkeys(x for node in nodes for x in node.inputs if x not in made)
    outputs = [x for node in nodes for x in node.outputs if x in needed]
    if target.compact and _bytes_of([*inputs, *outputs]) + COMPACT_BLOCK_BYTES >= _peak_bytes(nodes, outputs):
        return nodes
    return [Operation(Chain(rows, tuple(links)), tuple(inputs), tuple(outputs), working[0].layer)]


def _bytes_of(operands: Iterable[Operand]) -> int:
    return sum(x.size * x.dtype.itemsize for x in operands if x.data is None)


def _peak_bytes(nodes: Sequence[Node], outputs: Iterable[Operand]) -> int:
    """That are held at once, if the layers run one after another."""
    alive = set(outputs)
    peak = 0
    for node in reversed(nodes):
        alive.update(node.inputs)
        made = node.outputs
        peak = peak if applies(node, Rearrange) else max(peak, _bytes_of({*alive, *made}))
        alive.difference_update(made)
    return peak
