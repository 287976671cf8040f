"""Windows on an image whose height is open, so that its padding is 0 at some sizes and not at others."""

import numpy as np

from tests.harness import assert_agrees, cases
from tools.builder import op, placeholder
from tools.builder.images import pool
from tools.builder.layers import random_weights

_STRIDED = {"padding": "SAME", "stride_h": 3, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}


@cases(
    pool=lambda x: pool("MAX_POOL_2D", x, (2, 2), (2, 2)),
    convolution=lambda x: op("CONV_2D", x, random_weights(4, 2, 2, 2), random_weights(4), **_STRIDED),
    depthwise=lambda x: op(
        "DEPTHWISE_CONV_2D", x, random_weights(1, 2, 2, 2), random_weights(2), depth_multiplier=1, **_STRIDED
    ),
)
def test_a_height_that_needs_no_padding_beside_a_width_that_does(case):
    rng = np.random.default_rng(0)
    calls = [[rng.uniform(-2, 2, (1, height, 3, 2)).astype(np.float32)] for height in (8, 5, 6, 7, 14)]
    assert_agrees(case(placeholder(1, None, 3, 2)), calls=calls)
