"""Resizing, mirroring, and moving blocks of pixels."""

import pytest

from tests.harness import assert_agrees, assert_refused, cases, given, quantized
from tools.builder import op

SIZES = [[10, 14], [3, 4], [1, 1], [13, 5]]
any_alignment = pytest.mark.parametrize(
    "alignment", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str
)


def moved(operator, x, *operands, **options):
    return op(operator, x, *operands, quantization=x.quantization, **options)


@any_alignment
@pytest.mark.parametrize("operator", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@cases(float32=given(2, 5, 7, 3), int8=quantized(1, 5, 7, 3), int16=quantized(1, 5, 7, 3, dtype="int16"))
def test_resize(case, operator, alignment):
    assert_agrees([moved(operator, case, size, **alignment) for size in SIZES])


@any_alignment
def test_bilinear_uint8(alignment):
    """LiteRT blends these in float32, whose rounding decides the ties."""
    x = quantized(1, 5, 7, 3, dtype="uint8")
    assert_agrees([moved("RESIZE_BILINEAR", x, size, **alignment) for size in SIZES], steps=1)


@cases(
    reflect=moved("MIRROR_PAD", given(3, 4, 5), [[2, 1], [0, 3], [4, 0]], mode="REFLECT"),
    symmetric=moved("MIRROR_PAD", quantized(3, 1), [[3, 2], [1, 1]], mode="SYMMETRIC"),
    depth_to_space=moved("DEPTH_TO_SPACE", given(2, 3, 4, 18), block_size=3),
    space_to_depth=moved("SPACE_TO_DEPTH", quantized(2, 4, 6, 3), block_size=2),
    space_to_batch=moved("SPACE_TO_BATCH_ND", given(2, 3, 5, 2), [2, 3], [[1, 0], [2, 2]]),
    time_to_batch=moved("SPACE_TO_BATCH_ND", quantized(2, 5, 3), [4], [[2, 1]]),
    batch_to_space=moved("BATCH_TO_SPACE_ND", given(12, 2, 3, 2), [2, 3], [[1, 0], [2, 2]]),
    batch_to_time=moved("BATCH_TO_SPACE_ND", quantized(8, 2, 3), [4], [[0, 3]]),
)
def test_moves(case):
    assert_agrees(case)


def test_size_from_data():
    assert_agrees(op("RESIZE_BILINEAR", given(1, 3, 3, 2), given(2, dtype="int32", low=1, high=9)), fallback=True)


@cases(
    resize_to_nothing=(op("RESIZE_BILINEAR", given(1, 2, 2, 1), [0, 2]), r"size \[0,2\] is not a height and a width"),
    resize_of_nothing=(op("RESIZE_NEAREST_NEIGHBOR", given(1, 0, 2, 1), [2, 2]), "input has no pixels"),
    enormous_resize=(op("RESIZE_BILINEAR", given(1, 2, 2, 1), [2**30, 2**30]), "output has .* elements, and the limit"),
    resize_of_a_matrix=(op("RESIZE_NEAREST_NEIGHBOR", given(2, 2), [2, 2]), "rank of its input .* must be 4"),
    both_alignments=(
        op("RESIZE_BILINEAR", given(1, 2, 2, 1), [4, 4], align_corners=True, half_pixel_centers=True),
        "both corners and half-pixel centres",
    ),
    mirror_too_wide=(op("MIRROR_PAD", given(3), [[3, 0]], mode="REFLECT"), "axis of 3 cannot be mirrored"),
    mirror_negative=(op("MIRROR_PAD", given(3), [[-1, 0]]), "paddings is negative"),
    no_block_size=(op("DEPTH_TO_SPACE", given(1, 2, 2, 4)), "block size is 0"),
    spare_channels=(op("DEPTH_TO_SPACE", given(1, 2, 2, 5), block_size=2), "5 channels do not fill blocks"),
    spare_rows=(op("SPACE_TO_DEPTH", given(1, 3, 2, 1), block_size=2), r"\[3,2\] does not divide into blocks"),
    spare_steps=(op("SPACE_TO_BATCH_ND", given(1, 3, 1), [2], [[0, 0]]), r"\[3\] does not divide into blocks"),
    empty_block=(op("SPACE_TO_BATCH_ND", given(1, 4, 1), [0], [[0, 0]]), r"block \[0\] does not fit"),
    spare_images=(op("BATCH_TO_SPACE_ND", given(3, 2, 1), [2], [[0, 0]]), "batch of 3 does not fill blocks"),
    crop_too_wide=(op("BATCH_TO_SPACE_ND", given(2, 2, 1), [2], [[3, 2]]), "cannot crop 3 and 2 from 4"),
)
def test_refusals(case):
    assert_refused(*case)
