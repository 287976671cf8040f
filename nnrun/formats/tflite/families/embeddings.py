"""Embeddings of sparse features."""

import numpy as np

from nnrun.expr import functions
from nnrun.formats.terms import trimmed, widened
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operator, constant, require
from nnrun.graph.types import FLOAT, INDEX
from nnrun.ops.checks import require_type
from nnrun.ops.indexing import Gather, GatherNd
from nnrun.ops.joins import Concatenate
from nnrun.ops.padding import Pad
from nnrun.ops.projections import HashProjection
from nnrun.ops.scatter import Scatter
from nnrun.ops.views import AlignRows, Reshape, Squeeze


def _sparse_lookup(source: TfliteEmitter) -> None:
    """Sums the weighted rows of the ids whose positions differ only on the last axis."""
    ids, positions, dense_shape, weights, table = source.inputs(5)
    kinds = bindings.CombinerType
    combiner = source.options("EmbeddingLookupSparse").Combiner()
    require(combiner in (kinds.SUM, kinds.MEAN, kinds.SQRTN), f"its combiner, number {combiner}, is not known")
    require_type(dense_shape, INDEX, "shape")
    require_type(weights, FLOAT, "weights")
    # A leading axis of 1 leaves something to index when the positions have only the one axis.
    groups = source.derive(Pad(), trimmed(source, positions, 1, 0, 1), constant([[0, 0], [1, 0]]))
    outer = trimmed(source, widened(source, dense_shape), 0, 0, 1)
    outer = source.derive(Concatenate(0), constant([1], outer.dtype), outer)
    weights = source.derive(Reshape(), weights, source.shape_of(ids, np.int64))
    if combiner != kinds.SUM:
        terms = weights if combiner == kinds.MEAN else source.apply(functions.square, weights)
        totals = source.derive(GatherNd(), source.derive(Scatter(), terms, groups, outer), groups)
        norms = totals if combiner == kinds.MEAN else source.apply(functions.sqrt, totals)
        weights = source.apply(functions.divide, weights, norms)
    rows = source.real(source.derive(Gather(), table, ids))
    rows = source.apply(functions.multiply, rows, source.derive(AlignRows(), weights, rows))
    shape = source.derive(Concatenate(0), outer, trimmed(source, source.shape_of(table, np.int64), 0, 1, 0))
    source.emit(Squeeze((0,)), [source.derive(Scatter(), rows, groups, shape)])


def _projection(source: TfliteEmitter) -> Operator:
    kinds = bindings.LSHProjectionType
    kind = source.options("LSHProjection").Type()
    require(kind in (kinds.SPARSE, kinds.DENSE), f"its kind, number {kind}, is neither sparse nor dense")
    return HashProjection(packs_bits=kind == kinds.SPARSE)


OPERATORS: dict[str, Translation] = {"EMBEDDING_LOOKUP_SPARSE": _sparse_lookup, "LSH_PROJECTION": _projection}
