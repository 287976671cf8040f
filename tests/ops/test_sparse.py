"""Sparse weights, which are expanded as they are read."""

import numpy as np

from tests.harness import assert_agrees, assert_refused, cases, given
from tools.builder import op
from tools.builder.layers import random_weights
from tools.builder.sparse import sparse_constant


def pruned(*shape, dtype="float32"):
    weights = 40 * random_weights(*shape) if dtype == "int8" else random_weights(*shape)
    weights[np.random.default_rng(1).random(shape) < 0.8] = weights[1] = 0
    return weights.astype(dtype)


def densified(weights):
    return op("DENSIFY", weights, shape=weights.shape)


@cases(
    rows=sparse_constant(pruned(6, 8), "ds"),
    columns=sparse_constant(pruned(6, 8), "ds", order=[1, 0], index_type="Uint8Vector"),
    both_axes=sparse_constant(pruned(6, 8, dtype="int8"), "ss", index_type="Uint16Vector"),
    blocks_in_rows=sparse_constant(pruned(6, 8), "dsd", blocks={1: 4}),
    square_blocks=sparse_constant(pruned(6, 8), "dsdd", blocks={0: 3, 1: 2}),
    transposed_blocks=sparse_constant(pruned(6, 8), "sddd", blocks={0: 3, 1: 2}, order=[1, 0, 3, 2]),
    filters=sparse_constant(pruned(4, 2, 3, 8, dtype="float16"), "dddsd", blocks={3: 2}, order=[2, 0, 1, 3, 4]),
)
def test_densify(case):
    assert_agrees(densified(case))


def test_weights_that_a_layer_reads_directly():
    weights = pruned(6, 8)
    model = op("FULLY_CONNECTED", given(3, 8), sparse_constant(weights, "dsd", blocks={1: 4}), None)
    assert_agrees(model, oracle=lambda x: [x @ weights.T])


def test_nothing_but_zeros():
    zeros = np.zeros((2, 3), np.float32)
    assert_agrees(densified(sparse_constant(zeros, "ds")), oracle=lambda: [zeros])


@cases(
    index_too_high=(
        lambda table: table["dim_metadata"][1]["array_indices"].fields["values"].__setitem__(0, 2),
        "sparse index out of range",
    ),
    negative_index=(
        lambda table: table["dim_metadata"][1]["array_indices"].fields["values"].__setitem__(0, -1),
        "sparse index out of range",
    ),
    too_few_indices=(
        lambda table: table["dim_metadata"][1]["array_indices"].fields["values"].pop(),
        "segments that do not fit its indices",
    ),
    too_few_segments=(
        lambda table: table["dim_metadata"][1]["array_segments"].fields["values"].pop(),
        "segments that do not fit its indices",
    ),
    segments_out_of_order=(
        lambda table: table["dim_metadata"][1]["array_segments"].fields["values"].__setitem__(2, 99),
        "segments that do not fit its indices",
    ),
    no_indices=(lambda table: table["dim_metadata"][1].update(array_indices=None), "lacks its indices"),
    wrong_dense_size=(lambda table: table["dim_metadata"][0].update(dense_size=7), "dense axis of the wrong size"),
    uneven_blocks=(lambda table: table["dim_metadata"][2].update(dense_size=3), "blocks that do not divide"),
    blocks_of_no_axis=(lambda table: table.update(block_map=[2]), "blocks on an axis that it lacks"),
    repeated_axis=(lambda table: table.update(traversal_order=[0, 0, 2]), "does not describe each axis once"),
    missing_level=(lambda table: table["dim_metadata"].pop(), "does not describe each axis once"),
)
def test_damaged_layouts(case):
    weights = sparse_constant(pruned(6, 8), "dsd", blocks={1: 4})
    damage, reason = case
    damage(weights.sparsity)
    assert_refused(densified(weights), reason)
