"""Finds a product, a softmax and a second product, and makes them one `Attention`.

Converters differ in where they put the scale, the mask and the reshapes, and in how they repeat grouped heads. So this
follows the scores back through any of those, and matches no fixed sequence.
"""

import collections
import math
from typing import NamedTuple

import numpy as np

from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Graph, Layer, Node, Operand, Operation, Shape, applies, constant, integers_operand
from nnrun.graph.symbols import alike, exact_quotient
from nnrun.ops.attention import Attention
from nnrun.ops.checks import integers
from nnrun.ops.elementwise import Elementwise, Select
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.normalisation import Softmax
from nnrun.ops.views import BroadcastTo, Rearrange, Reshape, Tile, Transpose
from nnrun.passes.rewriter import Rewriter

_HIGHEST_FILL = -1000  # A higher one does not mean to remove anything.
_SCALES = 2.0**-20, 2.0**20  # Beyond these, moving a factor might overflow.


class _Product(NamedTuple):
    left: Operand
    right: Operand
    is_transposed: bool  # Whether the right operand has a row for each column of the result.
    batch: Shape
    rows: int
    depth: int
    columns: int


def _product(node: Node | None) -> _Product | None:
    """Of two float tensors that are not constants."""
    if not (applies(node, BatchMatmul) or applies(node, FullyConnected)) or node.is_dynamic:
        return None
    left, right, *others = node.inputs
    if any(others) or right.data is not None or any(x.dtype != np.float32 or alike(x.size, 0) for x in (left, right)):
        return None
    if applies(node, FullyConnected):
        columns, depth = right.shape
        is_plain = node.operator.activation is Activation.NONE
        return _Product(left, right, True, (), left.size // depth, depth, columns) if is_plain else None
    assert applies(node, BatchMatmul)
    *batch, rows, columns = node.output.shape
    found = _Product(left, right, node.operator.adjoint_right, tuple(batch), rows, left.shape[-1], columns)
    return None if node.operator.adjoint_left else found


def _is_reshape(node: Node | None) -> bool:
    return applies(node, Rearrange) and node.operator.keeps_order and not node.is_dynamic


def _scaling(node: Node | None) -> tuple[Operand, float] | None:
    """What it multiplies by a number, and that number."""
    if not applies(node, Elementwise) or node.operator.activation is not Activation.NONE or len(node.inputs) != 2:
        return None
    function = node.operator.function
    if function not in (functions.multiply, functions.divide):
        return None
    is_product = function is functions.multiply
    orders = [node.inputs, node.inputs[::-1]] if is_product else [node.inputs]
    for x, factor in orders:
        is_number = factor.data is not None and factor.size == 1 and _SCALES[0] < factor.value.item() < _SCALES[1]
        if is_number and alike(x.shape, node.output.shape):
            return x, factor.value.item() ** (1 if is_product else -1)
    return None


class _Mask(NamedTuple):
    values: Operand  # Or with `fill`, a condition.
    shape: Shape  # Of the scores where it meets them.
    fill: float | None = None
    keeps_if: bool = True


class _Scores(NamedTuple):
    product: _Product
    scale: float = 1
    mask: _Mask | None = None


def _common_axes(a: Shape, b: Shape) -> Shape | None:
    """The fewest axes from which both shapes arise by merging neighbours."""
    left, right = ([extent for extent in shape if not alike(extent, 1)] for shape in (a, b))
    common: list[int] = []
    while left and right:
        if exact_quotient(left[-1], right[-1]) is None:
            left, right = right, left
        if (rest := exact_quotient(left.pop(), right[-1])) is None:
            return None
        common.insert(0, right.pop())
        if not alike(rest, 1):
            left.append(rest)
    return None if left or right else tuple(common)


def fuse_attention(rewriter: Rewriter, graph: Graph) -> Graph:
    """What it replaces is left as dead code."""
    if not any(type(node.operator) is Softmax for node in graph.operations):
        return graph
    readers = graph.readers()
    for node in graph.operations:
        rewriter.append(_Finder(rewriter, readers, node.layer).attention(node) or node)
    return graph.with_operations(rewriter.operations)


class _Finder:
    def __init__(self, rewriter: Rewriter, readers: collections.Counter[Operand], layer: Layer) -> None:
        self._rewriter = rewriter
        self._readers = readers
        self._layer = layer

    def _source(self, x: Operand) -> Node | None:
        """What makes a value that nothing else needs, before any reshapes."""
        while self._readers[x] == 1 and (node := self._rewriter.producers.get(x)) and not node.is_dynamic:
            if not _is_reshape(node):
                return node
            x = node.inputs[0]
        return None

    def _scores(self, x: Operand, may_be_masked: bool) -> _Scores | None:
        node = self._source(x)
        if product := _product(node):
            return _Scores(product)
        if scaling := _scaling(node):
            found = self._scores(scaling[0], may_be_masked=False)
            return found and found._replace(scale=found.scale * scaling[1])
        if not node or not may_be_masked:
            return None
        for scores, mask in self._maskings(node):
            if alike(scores.size, math.prod(mask.shape)) and (found := self._scores(scores, may_be_masked=False)):
                return found._replace(mask=mask)
        return None

    def _maskings(self, node: Node) -> list[tuple[Operand, _Mask]]:
        """The ways of reading it as scores and a mask."""
        shape = node.output.shape
        if node.operator == Elementwise(functions.add):
            return [(scores, _Mask(mask, shape)) for scores, mask in (node.inputs, node.inputs[::-1])]
        if not applies(node, Select):
            return []
        condition, if_true, if_false = node.inputs
        return [
            (scores, _Mask(condition, shape, fill.value.item(), keeps_if))
            for scores, fill, keeps_if in ((if_true, if_false, True), (if_false, if_true, False))
            if fill.data is not None and fill.size == 1 and fill.value.item() < _HIGHEST_FILL
        ]

    def attention(self, node: Node) -> Node | None:
        """The last of the operations that replace the second product."""
        blend = _product(node)
        softmax = self._source(blend.left) if blend else None
        if not blend or not applies(softmax, Softmax) or type(softmax.operator) is not Softmax:
            return None
        beta = softmax.operator.beta
        scores = self._scores(softmax.inputs[0], may_be_masked=beta == 1) if _SCALES[0] < beta < _SCALES[1] else None
        if not scores:
            return None
        first = scores.product
        masked_shape = scores.mask.shape if scores.mask else (*first.batch, first.rows, first.columns)
        lengths = softmax.output.shape[-1], masked_shape[-1], blend.depth
        is_whole = alike(math.prod(first.batch), math.prod(blend.batch)) and alike(first.rows, blend.rows)
        if not is_whole or not all(alike(length, first.columns) for length in lengths):
            return None
        if not alike(blend.left.size, math.prod(blend.batch) * blend.rows * blend.depth):
            return None
        result = self._fused(scores._replace(scale=scores.scale * beta), blend, masked_shape)
        if not result:
            return None
        return Operation(Reshape(), (result, integers_operand(node.output.shape)), node.outputs, node.layer)

    def _fused(self, scores: _Scores, blend: _Product, masked_shape: Shape) -> Operand | None:
        first = scores.product
        queries, query_scale = self._unscaled(first.left)
        keys, key_scale = self._unscaled(first.right)
        keys = self._matrices(keys, first.batch, swapped=not first.is_transposed)
        values = self._matrices(blend.right, blend.batch, swapped=blend.is_transposed)
        # Where the mask has fewer rows, the product has taken several heads' queries as one matrix.
        *masked_batch, rows, length = (1, *masked_shape)
        group = exact_quotient(first.rows, rows)
        heads = _common_axes(keys.shape[:-2], values.shape[:-2])
        if heads is None or group is None:
            return None
        batch = _common_axes((*heads, group), tuple(masked_batch))
        if batch is None:
            return None

        def in_batch(x: Operand) -> Operand:
            each = self._reshaped(x, (*heads, 1, *x.shape[-2:]))
            return self._reshaped(self._broadcast(each, (*heads, group, *x.shape[-2:])), (*batch, *x.shape[-2:]))

        queries = self._broadcast(queries, (*first.batch, first.rows, first.depth))
        queries = self._reshaped(queries, (*batch, rows, first.depth))
        mask = ABSENT
        if scores.mask:
            mask = self._reshaped(self._broadcast(self._as_floats(scores.mask), masked_shape), (*batch, rows, length))
        operator = Attention(scores.scale * query_scale * key_scale, scores.mask.fill if scores.mask else None)
        return self._rewriter.derive(self._layer, operator, queries, in_batch(keys), in_batch(values), mask)

    def _as_floats(self, mask: _Mask) -> Operand:
        if mask.fill is None:
            return mask.values
        kept = constant(0, np.float32)
        removed = constant(mask.fill, np.float32)
        choices = (kept, removed) if mask.keeps_if else (removed, kept)
        return self._rewriter.derive(self._layer, Select(), mask.values, *choices, like=choices[0])

    def _unscaled(self, x: Operand) -> tuple[Operand, float]:
        """The same views of a value before it was multiplied by a number, and that number."""
        node = self._rewriter.producers.get(x)
        if scaling := _scaling(node):
            return scaling
        if node and (_is_reshape(node) or applies(node, Transpose)):
            source, scale = self._unscaled(node.inputs[0])
            if source is not node.inputs[0]:
                return self._rewriter.add(node.with_inputs([source, *node.inputs[1:]]))[0], scale
        return x, 1

    def _matrices(self, x: Operand, batch: Shape, swapped: bool) -> Operand:
        """One for each index of the batch. An axis that is repeated heads stays two axes, which needs no copy."""
        x = self._broadcast(x, (*batch, *x.shape[-2:]))
        source, factors = self._factored(x)
        repeats = self._rewriter.producers.get(source)
        if (applies(repeats, BroadcastTo) or applies(repeats, Tile)) and max(map(len, factors[-2:])) <= 1:
            order = [axis for axes in factors for axis in axes]
            heads = [source.shape[axis] for axes in factors[:-2] for axis in axes]
            ones = [axis for axis in range(source.rank) if axis not in order]
            arranged = self._rewriter.derive(self._layer, Transpose(), source, integers_operand(ones + order))
            x = self._reshaped(arranged, (*heads, *x.shape[-2:]))
        return self._rewriter.move_axis(self._layer, x, x.rank - 1, x.rank - 2) if swapped else x

    def _factored(self, x: Operand) -> tuple[Operand, list[list[int]]]:
        """A value of which `x` only moves and merges axes, and for each axis of `x`, those that make it up."""
        node = self._rewriter.producers.get(x)
        itself = x, [[] if alike(extent, 1) else [axis] for axis, extent in enumerate(x.shape)]
        if applies(node, Transpose):
            source, factors = self._factored(node.inputs[0])
            return source, [factors[axis] for axis in integers(node.inputs[1])]
        if not node or not _is_reshape(node):
            return itself
        source, factors = self._factored(node.inputs[0])
        remaining = [axis for axes in factors for axis in axes]
        merged = []
        for extent in x.shape:
            sizes = (math.prod(source.shape[axis] for axis in remaining[:n]) for n in range(len(remaining) + 1))
            count = next((n for n, size in enumerate(sizes) if alike(size, extent)), None)
            if count is None:
                return itself
            merged.append(remaining[:count])
            del remaining[:count]
        return source, merged

    def _reshaped(self, x: Operand, shape: Shape) -> Operand:
        """An earlier reshape might have needed a copy."""
        while (node := self._rewriter.producers.get(x)) and _is_reshape(node) and not alike(x.shape, shape):
            x = node.inputs[0]
        return self._rewriter.reshape(self._layer, x, shape)

    def _broadcast(self, x: Operand, shape: Shape) -> Operand:
        if alike(x.size, math.prod(shape)):
            return self._reshaped(x, shape)
        return self._rewriter.derive(self._layer, BroadcastTo(), x, integers_operand(shape))
