"""Loops inside one kernel whose length is open."""

import numpy as np

import nnrun
from tests.harness import TOLERANCE
from tests.opencl.common import noise, only
from tools.builder import build, op, placeholder
from tools.builder.images import convolution
from tools.builder.layers import dense


def test_samples_that_take_turns_in_one_work_group(device):
    """PoCL miscompiles this loop unless it is told that there is a first iteration."""
    x = op("SLICE", placeholder(2, 17, 32, 2), [1, 0, 0, 1], [1, 17, 32, 1], shape=(1, 17, 32, 1))
    for activation in "RELU", "NONE":
        x = dense(x, 1, bias=False, keep_num_dims=True, fused_activation_function=activation)
    content = build(op("GATHER", convolution("DEPTHWISE_CONV_2D", x, 1, (5, 2), padding="VALID"), [0]))
    samples = noise(3, 2, 17, 32, 2)
    found, wanted = (only(nnrun.load(content, backend).run(samples)) for backend in ("opencl", "reference"))
    np.testing.assert_allclose(found, wanted, rtol=TOLERANCE, atol=TOLERANCE)
