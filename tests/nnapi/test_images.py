"""NNAPI's operations on images in both layouts, against LiteRT's twins or NumPy."""

import numpy as np
import pytest

from tests.harness import given, run_litert
from tests.nnapi.common import assert_gives, assert_refused, drawn
from tools.builder import op
from tools.builder.nnapi import Typed, nnapi_operation

SHAPE = (4, 4, 6, 4)
X = drawn(*SHAPE)
WEIGHTS = drawn(3, 2, 3, 4)
BIAS = drawn(3)
LAYOUT = object()  # The place of the flag.
both_layouts = pytest.mark.parametrize("nchw", [False, True], ids=["nhwc", "nchw"])


def assert_in_layout(name, operands, expected, nchw, declared=None):
    order = (0, 3, 1, 2) if nchw else (0, 1, 2, 3)
    x = X.transpose(order)
    operands = [nchw if operand is LAYOUT else operand for operand in operands]
    assert_gives(nnapi_operation(name, [declared or x.shape, *operands], [()]), [x], expected.transpose(order))


def twin(name, *constants, **options):
    return run_litert(op(name, given(*SHAPE), *map(np.int32, constants), **options), [[X]])[0][0]


@both_layouts
@pytest.mark.parametrize("name", ["DEPTH_TO_SPACE", "SPACE_TO_DEPTH"])
def test_depth_blocks(name, nchw):
    assert_in_layout(name, [2, LAYOUT], twin(name, block_size=2), nchw)


@both_layouts
def test_batch_blocks(nchw):
    assert_in_layout("BATCH_TO_SPACE_ND", [[1, 2], LAYOUT], twin("BATCH_TO_SPACE_ND", [1, 2], [[0, 0]] * 2), nchw)
    operands = [3, 2], [[2, 0], [1, 1]]
    assert_in_layout("SPACE_TO_BATCH_ND", [*operands, LAYOUT], twin("SPACE_TO_BATCH_ND", *operands), nchw)


@both_layouts
@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize(("corners", "centres"), [(False, False), (True, False), (False, True)])
def test_resize_to_a_width_and_a_height_or_by_scales(name, corners, centres, nchw):
    expected = twin(name, [7, 5], align_corners=corners, half_pixel_centers=centres)
    for size in (5, 7), (0.95, 1.9):
        assert_in_layout(name, [*size, LAYOUT, corners, centres], expected, nchw)


def test_resize_by_scales_with_open_dimensions():
    assert_in_layout("RESIZE_BILINEAR", [0.5, 2.0], twin("RESIZE_BILINEAR", [8, 3]), False, declared=(0, 0, 0, 4))


def test_signed_images_are_resized_at_exact_positions():
    """LiteRT's steps of 1/1024 would drift by a tenth of a pixel along this row."""
    signed = "TENSOR_QUANT8_ASYMM_SIGNED"
    model = nnapi_operation("RESIZE_BILINEAR", [Typed(signed, (1, 1, 2, 1), 0.1), 450, 1], [Typed(signed, (), 0.1)])
    expected = np.interp(np.arange(450) * 2 / 450, [0, 1], [-128, 127]).round().astype(np.int8)
    assert_gives(model, [np.int8([-128, 127]).reshape(1, 1, 2, 1)], expected.reshape(1, 1, -1, 1), steps=1)


@both_layouts
def test_instance_normalization(nchw):
    expected = (X - X.mean((1, 2), keepdims=True)) * 1.5 / np.sqrt(X.var((1, 2), keepdims=True) + 0.1) - 2
    assert_in_layout("INSTANCE_NORMALIZATION", [1.5, -2.0, 0.1, LAYOUT], expected, nchw)


@both_layouts
@pytest.mark.parametrize(("padding", "rows", "columns"), [([1], (0, 1), (0, 1)), ([2, 0, 1, 3], (1, 3), (2, 0))])
def test_grouped_convolution(padding, rows, columns, nchw):
    weights = drawn(6, 2, 3, 2)
    bias = drawn(6)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(X, [(0, 0), rows, columns, (0, 0)]), (2, 3), (1, 2))
    groups = zip(np.split(windows[:, :, ::2], 2, 3), np.split(weights, 2), strict=True)
    expected = np.concatenate([np.einsum("nhwcij,oijc->nhwo", *group) for group in groups], -1) + bias
    assert_in_layout("GROUPED_CONV_2D", [weights, bias, *padding, 2, 1, 2, 1, LAYOUT], expected.clip(0), nchw)


def spread():
    """Every window of a transposed convolution with strides of 3 down and 2 across, and two rows that none reaches."""
    canvas = np.zeros((4, 13, 13, 3), np.float32)
    for i, j in np.ndindex(2, 3):
        canvas[:, i : i + 12 : 3, j : j + 12 : 2] += X @ WEIGHTS[:, i, j].T
    return canvas + BIAS


@both_layouts
@pytest.mark.parametrize("declared", [None, (0, 0, 0, 0)])
def test_transposed_convolution_with_paddings(declared, nchw):
    operands = [WEIGHTS, BIAS, 2, 1, 1, -1, 2, 3, 1, LAYOUT]
    assert_in_layout("TRANSPOSE_CONV_2D", operands, spread()[:, 1:12, 2:12].clip(0), nchw, declared)


@both_layouts
@pytest.mark.parametrize(
    ("scheme", "height", "columns"), [(2, 11, slice(13)), (1, 12, slice(12)), (1, 10, slice(1, 12))]
)
def test_transposed_convolution_with_an_output_shape(scheme, height, columns, nchw):
    expected = spread()[:, :height, columns]
    shape = list((expected.transpose(0, 3, 1, 2) if nchw else expected).shape)
    assert_in_layout("TRANSPOSE_CONV_2D", [WEIGHTS, BIAS, shape, scheme, 2, 3, 0, LAYOUT], expected, nchw)


@pytest.mark.parametrize(
    ("name", "operands", "reason"),
    [
        ("BATCH_TO_SPACE_ND", [SHAPE, [3, 1]], "does not fill blocks"),
        ("DEPTH_TO_SPACE", [SHAPE, 3], "do not fill blocks"),
        ("SPACE_TO_DEPTH", [SHAPE, 2, 1], "constant bool scalar"),
        ("SPACE_TO_BATCH_ND", [SHAPE, [2, 2], [[0, 1], [0, 0]]], "does not divide into blocks"),
        ("INSTANCE_NORMALIZATION", [(2, 3, 4), 1.0, 0.0, 0.1, False], "must be 4"),
        ("RESIZE_BILINEAR", [SHAPE, 2, 2.0], "constant float scalar"),
        ("RESIZE_BILINEAR", [SHAPE, 0.1, 1.0], "not a height and a width"),
        ("RESIZE_BILINEAR", [SHAPE, -1.0, 1.0], "not both positive"),
        ("RESIZE_BILINEAR", [SHAPE, 1e30, 1.0], "the limit"),
        ("RESIZE_NEAREST_NEIGHBOR", [SHAPE, 2, 2], "3 inputs but takes 4 or 5 or 6"),
        ("RESIZE_NEAREST_NEIGHBOR", [SHAPE, 2, 2, False, True, True], "both corners and half-pixel"),
        ("GROUPED_CONV_2D", [SHAPE, WEIGHTS, BIAS, 1, 1, 1, 2, 0, False], "groups is 2, but its weights make 1"),
        ("TRANSPOSE_CONV_2D", [SHAPE, WEIGHTS, BIAS, [4, 9, 12, 3], 1, 2, 3, 0, False], "output shape .* does not fit"),
        ("TRANSPOSE_CONV_2D", [SHAPE, WEIGHTS, BIAS, [4, 11], 2, 2, 3, 0, False], "output shape .* does not fit"),
        ("TRANSPOSE_CONV_2D", [SHAPE, WEIGHTS, BIAS, 4, 4, 0, 0, 1, 1, 0, False], "leaves no output"),
        ("TRANSPOSE_CONV_2D", [SHAPE, WEIGHTS, BIAS, -1, 0, 0, 0, 1, 1, 0, False], "padding is negative"),
    ],
)
def test_wrong_operands_are_refused(name, operands, reason):
    assert_refused(nnapi_operation(name, operands, [()]), reason)
