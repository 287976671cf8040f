"""Which layers become one `Attention`. Its NumPy reference runs them, so that no kernel is compiled."""

import numpy as np

from nnrun.ops import reference
from nnrun.ops.elementwise import Fused
from tests.attention import (
    adding,
    as_added,
    as_condition,
    attention,
    attentions,
    blended,
    causal,
    fused,
    grouped_by_rows,
    heads,
    repeated,
    scores_of,
    selecting,
)
from tests.harness import assert_same_results, cases, given, random_calls, run_litert
from tests.passes.common import outline
from tools.builder import op

Q, K, V = heads(2, 3)
WIDE = given(2, 6, 5, 6)  # Two heads for each of the keys'.
SCORES = scores_of(Q, K)
WEIGHTS = op("SOFTMAX", SCORES, beta=1.0)
KEEPS = causal(5, 11)
MASK = as_added(KEEPS)
PER_HEAD = given(6, 5, 11)


def evaluated(graph, inputs):
    values = {x: x.holding(array) for x, array in zip(graph.inputs, inputs, strict=True)}
    for node in graph.operations:
        for step in node.operator.members if isinstance(node.operator, Fused) else [node]:
            results = reference.evaluate(step.with_inputs([values.get(x, x) for x in step.inputs]))
            values.update(zip(step.outputs, results, strict=True))
    return [values[x].value for x in graph.outputs]


def assert_computes_the_model(graph, model):
    calls = random_calls(model)
    assert_same_results([evaluated(graph, inputs) for inputs in calls], run_litert(model, calls), "fused")


def swapped(x):
    return op("TRANSPOSE", x, [0, 1, 3, 2])


def split_into_heads(x):
    return op("TRANSPOSE", op("RESHAPE", x, [2, -1, 3, 6]), [0, 2, 1, 3])


def dense_form():
    q, k, v = heads()
    weights = op("SOFTMAX", op("ADD", op("FULLY_CONNECTED", q, k, None), MASK), beta=1.0)
    return op("FULLY_CONNECTED", weights, op("TRANSPOSE", v, [1, 0]), None)


@cases(
    plain=blended(SCORES, V),
    beta=blended(SCORES, V, beta=0.3),
    scaled_scores=attention(Q, K, V),
    divided_scores=blended(op("DIV", SCORES, 2.5), V),
    scaled_queries_and_keys=blended(op("BATCH_MATMUL", op("MUL", 0.5, Q), swapped(op("MUL", K, 0.7))), V),
    scaled_before_the_split=blended(scores_of(split_into_heads(op("MUL", given(2, 5, 18), 0.4)), K), V),
    queries_that_divide=blended(scores_of(op("DIV", 2.0, given(2, 3, 5, 6, low=1, high=4)), K), V),
    rectified_queries=blended(scores_of(op("MUL", Q, 0.5, fused_activation_function="RELU"), K), V),
    causal=attention(Q, K, V, adding(MASK)),
    mask_first=attention(Q, K, V, lambda scores: op("ADD", MASK, scores)),
    padding=attention(Q, K, V, adding(given(2, 1, 1, 11))),
    one_value_a_row=attention(Q, K, V, adding(given(5, 1))),
    second_product_as_mask=attention(Q, K, V, adding(scores_of(given(3, 5, 2), given(3, 11, 2)))),
    kept_if_true=attention(Q, K, V, selecting(as_condition(KEEPS), -1e4)),
    kept_if_false=attention(Q, K, V, lambda scores: op("SELECT_V2", as_condition(~KEEPS), -np.inf, scores)),
    rows_with_no_key=attention(Q, K, V, selecting(as_condition(np.tri(5, 11, -2, bool)), -1e9)),
    repeated_heads=attention(WIDE, repeated(K, 2), repeated(V, 2), adding(PER_HEAD)),
    tiled_heads=attention(WIDE, *(op("TILE", x, [1, 2, 1, 1]) for x in (K, V)), adding(PER_HEAD)),
    only_keys_repeated=attention(WIDE, repeated(K, 2), given(2, 6, 11, 9)),
    grouped_by_rows=grouped_by_rows(WIDE, K, V, adding(PER_HEAD)),
    one_head_for_all=attention(Q, given(2, 1, 11, 6), given(11, 9)),
    shared_queries=attention(given(5, 6), K, V),
    transposed_caches=blended(op("BATCH_MATMUL", Q, given(2, 3, 6, 11)), given(2, 3, 9, 11), adj_y=True),
    dense_layers=dense_form(),
    one_of_everything=attention(*heads(1, 1, queries=1, keys=1, depth=1, width=1), adding(given(1))),
)
def test_forms_that_are_fused(case):
    graph = fused(case)
    assert len(attentions(graph)) == 1
    assert "Softmax" not in outline(graph)
    assert_computes_the_model(graph, case)


def test_factors_are_gathered():
    model = attention(op("MUL", Q, 0.5), swapped(op("DIV", given(2, 3, 6, 11), 4.0)), V)
    graph = fused(model)
    assert attentions(graph)[0].operator.scale == float(np.float32(0.4)) / 8
    assert not {"multiply", "divide"} & set(outline(graph))


def test_one_attention_can_follow_another():
    model = attention(attention(Q, K, K), K, V)
    graph = fused(model)
    assert len(attentions(graph)) == 2
    assert_computes_the_model(graph, model)


@cases(
    weights_as_output=[op("BATCH_MATMUL", WEIGHTS, V), WEIGHTS],
    scores_read_again=[blended(SCORES, V), op("NEG", SCORES)],
    capped_scores=blended(op("TANH", SCORES), V),
    scaled_after_the_mask=blended(op("MUL", op("ADD", SCORES, given(11)), 0.5), V),
    beta_after_the_mask=blended(op("ADD", SCORES, given(11)), V, beta=0.5),
    two_masks=attention(Q, K, V, lambda scores: op("ADD", op("ADD", scores, given(11)), MASK)),
    rectified_sum=attention(Q, K, V, lambda scores: op("ADD", scores, MASK, fused_activation_function="RELU")),
    fill_that_removes_nothing=attention(Q, K, V, selecting(as_condition(KEEPS), 0.0)),
    mask_that_repeats_the_scores=attention(*heads(), adding(PER_HEAD)),
    values_that_repeat_the_weights=attention(*heads()[:2], V),
    softmax_over_two_rows=op(
        "BATCH_MATMUL", op("RESHAPE", op("SOFTMAX", op("RESHAPE", SCORES, [-1, 22]), beta=1.0), [2, 3, 5, 11]), V
    ),
    transposed_weights=op("BATCH_MATMUL", WEIGHTS, given(2, 3, 5, 9), adj_x=True),
    transposed_queries=blended(op("BATCH_MATMUL", given(2, 3, 6, 5), K, adj_x=True, adj_y=True), V),
    logarithms=op("BATCH_MATMUL", op("LOG_SOFTMAX", SCORES), V),
    bias=blended(op("FULLY_CONNECTED", given(5, 6), given(11, 6), given(11)), given(11, 9)),
    activation=blended(
        op("FULLY_CONNECTED", given(5, 6), given(11, 6), None, fused_activation_function="RELU"), given(11, 9)
    ),
)
def test_forms_that_are_left(case):
    assert attentions(fused(case)) == []
