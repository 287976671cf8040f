"""Attention in the forms that converters write."""

import numpy as np

from nnrun.graph import applies
from nnrun.ops.attention import Attention
from nnrun.passes.attention import fuse_attention
from nnrun.passes.optimise import optimise
from tests.harness import given
from tests.passes.common import specialised
from tools.builder import constant, op

LOWEST = float(np.finfo(np.float32).min)


def heads(*batch, queries=5, keys=11, depth=6, width=9):
    return given(*batch, queries, depth), given(*batch, keys, depth), given(*batch, keys, width)


def scores_of(q, k):
    return op("BATCH_MATMUL", q, k, adj_y=True)


def blended(scores, v, beta=1.0, **options):
    return op("BATCH_MATMUL", op("SOFTMAX", scores, beta=beta), v, **options)


def attention(q, k, v, masking=lambda scores: scores):
    return blended(masking(op("MUL", scores_of(q, k), 0.4)), v)


def adding(mask):
    return lambda scores: op("ADD", scores, mask)


def selecting(keeps, fill):
    return lambda scores: op("SELECT_V2", keeps, scores, fill)


def causal(queries, keys):
    """The queries are the last of the keys."""
    return np.tri(queries, keys, keys - queries, bool)


def as_added(keeps, removed=LOWEST):
    return np.where(keeps, 0, removed).astype(np.float32)


def as_condition(keeps):
    return constant(keeps, "bool")


def repeated(x, group):
    """Each head `group` times over."""
    batch, count, *rest = x.shape
    copies = op("BROADCAST_TO", op("RESHAPE", x, [batch, count, 1, *rest]), [batch, count, group, *rest], version=2)
    return op("RESHAPE", copies, [batch, count * group, *rest])


def grouped_by_rows(q, k, v, masking):
    """The queries of a group are one matrix, and the scores are taken apart to be masked."""
    batch, count, queries, depth = q.shape
    _, shared, keys, _ = k.shape
    scores = scores_of(op("RESHAPE", q, [batch, shared, -1, depth]), k)
    weights = op("SOFTMAX", masking(op("RESHAPE", scores, [batch, count, queries, keys])), beta=1.0)
    return op("BATCH_MATMUL", op("RESHAPE", weights, [batch, shared, -1, keys]), v)


def fused(model, *shapes, samples=0):
    result = specialised(model, *shapes)
    assert result.refusals == {}
    return optimise(result, samples, passes=[fuse_attention])


def attentions(graph):
    return [node for node in graph.operations if applies(node, Attention)]
