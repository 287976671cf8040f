"""A convolution takes over the zeros that a PAD puts around its image."""

import numpy as np

from tests.harness import cases, given, quantization, quantized
from tests.passes.common import optimised, outline
from tools.builder import constant, op
from tools.builder.layers import random_weights

MARGINS = [[0, 0], [1, 2], [3, 4], [0, 0]]
VALID = {"padding": "VALID", "stride_h": 1, "stride_w": 1}


def padded(widths=MARGINS):
    return op("PAD", given(1, 5, 5, 2), widths)


def convolved(image, operator="CONV_2D", channels=2):
    return op(operator, image, random_weights(1, 3, 3, channels), None, **VALID)


def convolved_in_int8(pad_scale):
    image = op("PAD", quantized(1, 5, 5, 2), MARGINS, quantization=quantization(scale=pad_scale))
    weights = constant(np.ones((1, 3, 3, 2), np.int8), quantization=quantization(zero_point=0))
    return op("CONV_2D", image, weights, None, quantization=quantization(), **VALID)


@cases(
    plain=convolved(padded()),
    depthwise=convolved(padded(), "DEPTHWISE_CONV_2D"),
    quantized=convolved_in_int8(pad_scale=None),
    two_pads=convolved(op("PAD", padded([[0, 0], [1, 0], [2, 1], [0, 0]]), [[0, 0], [0, 2], [1, 3], [0, 0]])),
)
def test_zeros_around_the_image_are_absorbed(case):
    graph = optimised(case)
    (convolution,) = graph.operations
    assert convolution.inputs[0] is graph.inputs[0]
    assert convolution.operator.windows.explicit == ((1, 2), (3, 4))


@cases(
    other_value=convolved(op("PADV2", given(1, 5, 5, 2), MARGINS, 1.0)),
    mirrored=convolved(op("MIRROR_PAD", given(1, 5, 5, 2), MARGINS, mode="REFLECT")),
    batch=convolved(padded([[1, 0], [1, 1], [1, 1], [0, 0]])),
    channels=convolved(padded([[0, 0], [1, 1], [1, 1], [0, 1]]), channels=3),
    widths_from_data=convolved(padded(given(4, 2, dtype="int32"))),
    empty_image=convolved(op("PAD", given(1, 0, 5, 2), MARGINS)),
    other_scale=convolved_in_int8(pad_scale=0.5),
    transposed=op("TRANSPOSE_CONV", [1, 10, 14, 1], random_weights(1, 3, 3, 2), padded(), **VALID),
)
def test_any_other_padding_stays(case):
    pad, convolution = optimised(case).operations
    assert convolution.inputs[0] is pad.output
    assert convolution.operator.windows.explicit == ((0, 0), (0, 0))


def test_the_pad_stays_for_another_reader_only():
    image = padded()
    graph = optimised([convolved(image), op("TANH", image)])
    assert outline(graph) == ["Pad", "Convolution", "tanh"]
    assert graph.operations[1].inputs[0] is graph.inputs[0]
