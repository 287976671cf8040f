"""Convolutions and pools, with seeded random weights."""

from typing import Any

import numpy as np

from tools.builder.graph import Tensor
from tools.builder.layers import Store, random_weights
from tools.builder.operators import op
from tools.builder.quantized import quantized_bias, quantized_weights
from tools.builder.tensors import constant

Pair = tuple[int, int]


def convolution(
    operator: str,
    x: Tensor,
    channels: int,
    size: Pair,
    *,
    strides: Pair = (1, 1),
    dilation: Pair = (1, 1),
    padding: str = "SAME",
    groups: int = 1,
    weight_type: str | None = None,
    per_channel: bool = False,
    store: Store = constant,
    **options: Any,
) -> Tensor:
    """CONV_2D, DEPTHWISE_CONV_2D or TRANSPOSE_CONV. The output is quantised as the input is."""
    batch, height, width, depth = map(int, np.array(x.shape))
    depthwise = operator == "DEPTHWISE_CONV_2D"
    if depthwise:
        values = random_weights(channels, size[0] * size[1]).T.reshape(1, *size, channels)
        options["depth_multiplier"] = channels // depth
    else:
        values = random_weights(channels, size[0] * size[1] * depth // groups).reshape(channels, *size, -1)
    if weight_type:
        channel_axis = 3 if depthwise else 0
        weights = quantized_weights(values, weight_type, channel_axis if per_channel else None)
        bias = quantized_bias(random_weights(channels), x, weights)
    else:
        weights = store(values)
        bias = store(random_weights(channels))
    options |= {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], "quantization": x.quantization}
    if operator != "TRANSPOSE_CONV":
        return op(operator, x, weights, bias, dilation_h_factor=dilation[0], dilation_w_factor=dilation[1], **options)
    sides = np.multiply((height, width), strides)
    if padding != "SAME":
        sides += np.subtract(size, strides)
    return op(operator, [batch, *sides.tolist(), channels], weights, x, bias, dtype=x.dtype, **options)


def pool(operator: str, x: Tensor, size: Pair, strides: Pair, padding: str = "SAME", **options: Any) -> Tensor:
    options |= {"filter_height": size[0], "filter_width": size[1], "stride_h": strides[0], "stride_w": strides[1]}
    return op(operator, x, padding=padding, quantization=x.quantization, **options)
