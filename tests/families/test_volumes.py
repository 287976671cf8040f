"""Convolutions and pools in three dimensions. TensorFlow's answers for the Flex forms are recorded."""

import numpy as np
import pytest

import nnrun
from tests.harness import assert_agrees, assert_refused, assert_same_results, cases, given, run_litert, run_time
from tools.builder import build, flex_op, op
from tools.builder.vision import volume_convolution

GEOMETRIES = {
    "plain": ((3, 3, 3), (1, 1, 1), (1, 1, 1)),
    "strided": ((4, 2, 3), (2, 3, 1), (1, 1, 1)),
    "strides_past_the_window": ((1, 2, 1), (3, 3, 2), (1, 1, 1)),
    "dilated": ((2, 3, 2), (1, 1, 1), (3, 2, 4)),
    "strided_and_dilated": ((3, 3, 2), (2, 3, 4), (2, 2, 6)),
}
SIDES = 6, 8, 9
every_padding = pytest.mark.parametrize("padding", ["SAME", "VALID"])


@every_padding
@cases(**GEOMETRIES)
def test_convolution(case, padding):
    size, strides, dilation = case
    x = given(2, *SIDES, 3)
    assert_agrees(volume_convolution(x, (*size, 3, 5), strides=strides, dilation=dilation, padding=padding))


@every_padding
@cases(**GEOMETRIES)
def test_transposed_convolution(case, padding):
    size, strides, dilation = case
    reach = (np.array(size) - 1) * dilation * (padding == "VALID")
    x = given(2, *((np.array(SIDES) - reach - 1) // strides + 1).tolist(), 3)
    options = {"strides": strides, "dilation": dilation, "padding": padding}
    assert_agrees(volume_convolution(x, (*size, 5, 3), output_shape=[2, *SIDES, 5], **options))


@pytest.mark.parametrize("output_shape", [None, [1, 3, 4, 5, 3]])
@cases(
    activation={"fused_activation_function": "RELU_N1_TO_1"},
    no_bias={"has_bias": False},
    run_time_weights={"store": run_time},
)
def test_options(case, output_shape):
    assert_agrees(volume_convolution(given(1, 3, 4, 5, 3), (2, 2, 2, 3, 3), output_shape=output_shape, **case))


def test_any_batch_and_depth():
    model = volume_convolution(given(None, None, 4, 4, 2), (3, 2, 2, 2, 3), strides=(2, 1, 1))
    rng = np.random.default_rng(0)
    sizes = (1, 1), (3, 6), (2, 7), (4, 2)
    assert_agrees(model, calls=[[rng.normal(size=(*size, 4, 4, 2)).astype(np.float32)] for size in sizes])


def test_an_output_shape_from_data():
    model = volume_convolution(
        given(1, 2, 2, 2, 3), (2, 2, 2, 1, 3), output_shape=given(5, dtype="int32"), strides=(2, 2, 2)
    )
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(1, 2, 2, 2, 3)
    calls = [[x, np.array([1, depth, 4, 3, 1], np.int32)] for depth in (3, 4)]
    assert_agrees(model, calls=calls, fallback=True)


def test_the_report_has_the_layer_as_the_file_has_it():
    model = volume_convolution(given(1, 4, 4, 4, 2), (2, 2, 2, 2, 3), strides=(2, 1, 1))
    (layer,) = nnrun.validate(build(model)).layers
    assert (layer.op, layer.variant) == ("CONV_3D", "stride 2x1x1")


def pool(**changes):
    attributes = {"ksize": [1, 2, 2, 2, 1], "strides": [1] * 5, "padding": b"VALID"} | changes
    return flex_op("MaxPool3D", given(1, 3, 3, 3, 2), **attributes)


def convolution(weight_shape=(2, 2, 2, 2, 2), **options):
    return volume_convolution(given(1, 3, 3, 3, 2), weight_shape, **options)


@cases(
    channels=(convolution((2, 2, 2, 4, 2)), "weights .* do not fit"),
    rank=(volume_convolution(given(3, 3, 3, 2), (2, 2, 2, 2, 2)), "rank of its input"),
    weight_rank=(op("CONV_3D", given(1, 3, 3, 3, 2), given(2, 2), stride_d=1, stride_h=1, stride_w=1), "rank of its w"),
    stride=(convolution(strides=(0, 1, 1)), "not all positive"),
    window=(convolution(dilation=(3, 1, 1), padding="VALID"), "window .* does not fit"),
    padding=(convolution(dilation=(2**31 - 1, 1, 1)), "limit"),
    depth=(convolution((1025, 1, 1, 2, 1)), "deeper than the limit"),
    output_shape=(convolution(output_shape=[1, 4, 3, 3, 2]), "output shape .* does not fit"),
    integers=(volume_convolution(given(1, 3, 3, 3, 2, dtype="int32"), (2, 2, 2, 2, 2)), "int32"),
    pooled_channels=(pool(ksize=[1, 2, 2, 2, 2]), "ksize"),
    layout=(pool(data_format=b"NCDHW"), "last axis"),
    unknown_padding=(pool(padding=b"EXPLICIT"), "neither"),
)
def test_refusals(case):
    assert_refused(*case)


@pytest.mark.parametrize("output_shape", [None, [1, 3, 4, 5, 3]])
def test_many_samples_at_once(output_shape):
    content = build(volume_convolution(given(1, 3, 4, 5, 3), (2, 2, 2, 3, 3), output_shape=output_shape))
    samples = np.random.default_rng(0).normal(size=(5, 3, 4, 5, 3)).astype(np.float32)
    expected = np.concatenate([y for (y,) in run_litert(content, [[x[None]] for x in samples])])
    assert_same_results([list(nnrun.load(content).run(samples).values())], [[expected]], "samples")
