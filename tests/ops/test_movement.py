"""Operators that move values without changing them."""

import itertools

import numpy as np
import pytest

from tests.harness import assert_agrees, cases, given
from tools.builder import multi_op, op
from tools.builder.layers import random_weights


def indices(*shape, below, dtype="int32"):
    return given(*shape, low=0, high=below, dtype=dtype)


def strided_slice(begin, end, strides, **options):
    return op("STRIDED_SLICE", given(4, 5, 6), begin, end, strides, **options)


@cases(
    first_axis=op("CONCATENATION", given(2, 3), given(4, 3), axis=0),
    middle_axis=op("CONCATENATION", given(2, 1, 5), given(2, 3, 5), given(2, 2, 5), axis=1),
    last_axis=op("CONCATENATION", given(2, 3, 17), given(2, 3, 1), axis=-1),
    one_operand=op("CONCATENATION", given(2, 3), axis=1),
    same_operand_twice=op("CONCATENATION", *[given(2, 3)] * 2, axis=1),
    with_a_constant=op("CONCATENATION", random_weights(2, 4), given(2, 3), axis=1),
    with_an_empty_operand=op("CONCATENATION", given(2, 3), np.zeros((2, 0), np.float32), axis=1),
    integers=op("CONCATENATION", indices(3, below=99), [7, 8], axis=0),
)
def test_concatenation(case):
    assert_agrees(case)


@cases(
    embedding=op("GATHER", random_weights(11, 19), indices(2, 5, below=11)),
    int64_indices=op("GATHER", given(11, 3), indices(5, below=11, dtype="int64")),
    constant_indices=op("GATHER", given(5, 3), [4, 0, 0, 2]),
    scalar_index=op("GATHER", given(5, 3), indices(below=5)),
    constant_scalar_index=op("GATHER", given(2, 5, 3), 4, axis=1),
    middle_axis=op("GATHER", given(2, 5, 3), indices(2, 2, below=5), axis=1),
    last_axis=op("GATHER", given(2, 3, 5), indices(7, below=5), axis=-1),
    batch_dims=op("GATHER", given(2, 5, 3), indices(2, 4, below=5), axis=1, batch_dims=1),
    batch_dims_before_axis=op("GATHER", given(2, 3, 5, 2), indices(2, 4, below=5), axis=2, batch_dims=1),
    two_batch_dims=op("GATHER", given(2, 3, 5), indices(2, 3, 4, below=5), axis=2, batch_dims=2),
    negative_batch_dims=op("GATHER", given(2, 5, 3), indices(2, 4, below=5), axis=1, batch_dims=-1),
    integer_values=op("GATHER", indices(6, below=99), indices(4, below=6)),
)
def test_gather(case):
    assert_agrees(case)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_pack(axis):
    assert_agrees(op("PACK", given(2, 5), random_weights(2, 5), given(2, 5), values_count=3, axis=axis))


@cases(
    scalars=op("PACK", given(), given(), values_count=2),
    one_operand=op("PACK", given(2, 3), values_count=1, axis=1),
    integers=op("PACK", indices(below=99), 4, values_count=2),
)
def test_pack_operands(case):
    assert_agrees(case)


@pytest.mark.parametrize(("shape", "axis"), [((3,), 0), ((3, 4), 0), ((2, 3, 4), 1), ((2, 1, 3), -1)], ids=str)
def test_unpack(shape, axis):
    assert_agrees(multi_op("UNPACK", given(*shape), num=3, axis=axis, outputs=3))


@pytest.mark.parametrize(("axis", "count"), [(0, 2), (1, 3), (2, 4), (-1, 2), (1, 1), (1, 6)])
def test_split(axis, count):
    assert_agrees(multi_op("SPLIT", axis, given(2, 6, 20), num_splits=count, outputs=count))


@cases(
    explicit=op("RESHAPE", given(2, 3, 4), [4, 6]),
    inferred_axis=op("RESHAPE", given(2, 3, 4), [2, -1, 2]),
    flattened=op("RESHAPE", given(2, 3, 4), [-1]),
    shape_in_options=op("RESHAPE", given(2, 3, 4), new_shape=[6, -1]),
    operand_overrules_options=op("RESHAPE", given(2, 3, 4), [4, 6], new_shape=[6, 4]),
    to_a_scalar=op("RESHAPE", given(1, 1), np.zeros(0, np.int32)),
    from_a_scalar=op("RESHAPE", given(), [1, 1]),
    computed_shape=op("RESHAPE", given(2, 3, 4), op("PACK", 8, -1, values_count=2)),
)
def test_reshape(case):
    assert_agrees(case)


@pytest.mark.parametrize("axes", [[0], [1], [2], [-1], [0, 1], [1, 2], [0, 1, 2]], ids=str)
def test_reverse(axes):
    assert_agrees(op("REVERSE_V2", given(2, 3, 19), axes))


@pytest.mark.parametrize("permutation", list(itertools.permutations(range(3))), ids=str)
def test_transpose(permutation):
    assert_agrees(op("TRANSPOSE", given(2, 5, 19), permutation))


@cases(
    vector=op("TRANSPOSE", given(5), [0]),
    large_matrix=op("TRANSPOSE", given(67, 35), [1, 0]),
    attention_heads=op("TRANSPOSE", given(2, 5, 3, 8), [0, 2, 1, 3]),
    only_ones_move=op("TRANSPOSE", given(1, 5, 1, 3), [2, 1, 3, 0]),
    five_axes=op("TRANSPOSE", given(2, 3, 4, 2, 3), [4, 2, 0, 3, 1]),
    negative_axes=op("TRANSPOSE", given(2, 3, 4), [-1, 0, -2]),
)
def test_transpose_shapes(case):
    assert_agrees(case)


@cases(
    box=strided_slice([1, 0, 2], [3, 4, 5], [1, 1, 1]),
    contiguous=strided_slice([1, 0, 0], [3, 5, 6], [1, 1, 1]),
    strides=strided_slice([0, 1, 0], [4, 5, 6], [2, 3, 4]),
    negative_bounds=strided_slice([-3, -4, 0], [-1, 5, -2], [1, 1, 1]),
    bounds_out_of_range=strided_slice([-9, 0, 2], [9, 99, 7], [1, 1, 1]),
    negative_strides=strided_slice([3, 4, 5], [0, 1, 0], [-1, -2, -3]),
    negative_strides_out_of_range=strided_slice([9, 4, -1], [-9, -6, -7], [-1, -2, -1]),
    empty=strided_slice([2, 0, 0], [2, 5, 6], [1, 1, 1]),
    fewer_bounds_than_axes=strided_slice([1], [3], [1]),
    begin_mask=strided_slice([2, 2, 2], [3, 4, 5], [1, 1, 1], begin_mask=0b101),
    end_mask=strided_slice([1, 2, 3], [0, 0, 5], [1, 1, 1], end_mask=0b011),
    masks_reversed=strided_slice([0, 0, 0], [0, 0, 0], [1, -1, -2], begin_mask=0b111, end_mask=0b111),
    last_step=strided_slice([0, -1, 0], [0, 0, 0], [1, 1, 1], end_mask=0b101, shrink_axis_mask=0b010),
    shrink_to_a_scalar=strided_slice([1, 2, 3], [2, 3, 4], [1, 1, 1], shrink_axis_mask=0b111),
    leading_ellipsis=strided_slice([0, 1], [0, 4], [1, 2], ellipsis_mask=0b01),
    middle_ellipsis=strided_slice([1, 0, 2], [3, 0, 3], [1, 1, 1], ellipsis_mask=0b010, shrink_axis_mask=0b100),
    new_axis=strided_slice([1, 0, 1], [3, 0, 4], [1, 1, 1], new_axis_mask=0b010),
    new_axis_after_ellipsis=strided_slice([0, 0], [0, 0], [1, 1], ellipsis_mask=0b01, new_axis_mask=0b10),
    offset=strided_slice([1, 2, 3], [2, 2, 3], [1, 1, 2], offset=True),
    offset_backwards=strided_slice([3, 4, 5], [-2, -3, -4], [-1, -1, -2], offset=True),
    integers=op("STRIDED_SLICE", indices(4, below=99), [1], [2], [1], shrink_axis_mask=1),
)
def test_strided_slice(case):
    assert_agrees(case)


@cases(
    from_the_end=([0, -2], [2, 2], {}),
    open_begin=([0, 3], [2, 2], {"begin_mask": 2}),
    before_the_start=([0, -9], [2, 3], {}),
)
def test_a_slice_s_length_counts_from_where_it_starts(case):
    begin, lengths, masks = case
    assert_agrees(op("STRIDED_SLICE", given(2, 6), begin, lengths, [1, 1], offset=True, **masks))


@pytest.mark.parametrize(("shape", "expected"), [([0, -1, 2], (0, 3, 2)), ([-1, 3], (0, 3))])
def test_reshaping_an_empty_tensor(shape, expected):
    assert_agrees(op("RESHAPE", given(0, 6), shape), oracle=lambda x: [x.reshape(expected)])
