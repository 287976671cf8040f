"""Ragged tensors, whose every axis may be given by row splits or by row numbers."""

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, cases, given
from tools.builder import Tensor, custom_op, flex_options

# Both levels of [[[1, 2], [], [3]], [], [[4, 5, 6], []]].
OUTER = {"ROW_SPLITS": [0, 3, 3, 5], "VALUE_ROWIDS": [0, 0, 0, 2, 2]}
INNER = {"ROW_SPLITS": [0, 2, 2, 3, 6, 6], "VALUE_ROWIDS": [0, 0, 2, 3, 3, 3]}
DENSE = np.float32(
    [
        [[1, 2, 0], [0, 0, 0], [3, 0, 0]],
        [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
        [[4, 5, 6], [0, 0, 0], [0, 0, 0]],
    ]
)


def to_dense(*partitions):
    """Of six values. Each partition is a kind and its numbers."""
    options = flex_options("RaggedTensorToTensor", row_partition_types=[kind.encode() for kind, _ in partitions])
    operands = np.int64(-1), given(6), 0.0, *(np.int64(numbers) for _, numbers in partitions)
    return custom_op("FlexRaggedTensorToTensor", *operands, outputs=[Tensor(dtype="float32")], options=options)


@pytest.mark.parametrize("outer", OUTER)
@pytest.mark.parametrize("inner", INNER)
def test_the_kinds_of_partition_mix(outer, inner):
    size = [("FIRST_DIM_SIZE", 3)] if outer == "VALUE_ROWIDS" else []
    model = to_dense(*size, (outer, OUTER[outer]), (inner, INNER[inner]))
    assert_agrees(model, calls=[[np.float32([1, 2, 3, 4, 5, 6])]], oracle=lambda _: [DENSE], fallback=True)


@cases(
    short_splits=([("ROW_SPLITS", [0, 5])], "do not rise from 0 to 6"),
    falling_splits=([("ROW_SPLITS", [0, 4, 3, 6])], "do not rise from 0 to 6"),
    levels_differ=([("ROW_SPLITS", [0, 3]), ("ROW_SPLITS", [0, 2, 6])], "for 2 rows, but there are 3"),
    too_few_numbers=([("FIRST_DIM_SIZE", 2), ("VALUE_ROWIDS", [0, 1])], "does not have a row for each value"),
    no_such_row=([("ROW_SPLITS", [0, 3]), ("VALUE_ROWIDS", INNER["VALUE_ROWIDS"])], "not in order and in range"),
    enormous_row=([("ROW_SPLITS", [0, 2**40]), ("VALUE_ROWIDS", INNER["VALUE_ROWIDS"])], "and the limit is"),
)
def test_refusals(case):
    partitions, reason = case
    assert_refused(to_dense(*partitions), reason)
