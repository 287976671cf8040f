"""Layers for volumes and for detection, and MediaPipe's, with seeded random weights."""

import math
import struct
from typing import Any

from nnrun.formats.tflite.document.options import custom_options
from tools.builder.graph import Tensor
from tools.builder.images import Pair
from tools.builder.layers import Store, random_weights
from tools.builder.operators import custom_op, multi_op, op
from tools.builder.tensors import Operand, constant

Triple = tuple[int, int, int]
_PADDINGS = {"SAME": 1, "VALID": 2}


def volume_convolution(
    x: Tensor,
    weight_shape: tuple[int, ...],
    *,
    output_shape: Operand = None,
    strides: Triple = (1, 1, 1),
    dilation: Triple = (1, 1, 1),
    has_bias: bool = True,
    store: Store = constant,
    **options: Any,
) -> Tensor:
    """CONV_3D, or CONV_3D_TRANSPOSE if there is an output shape."""
    weights = store(random_weights(weight_shape[4], math.prod(weight_shape[:4])).reshape(weight_shape))
    for axis, stride, factor in zip("dhw", strides, dilation, strict=True):
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": factor}
    bias = [store(random_weights(weight_shape[4 if output_shape is None else 3]))] if has_bias else []
    if output_shape is None:
        return op("CONV_3D", x, weights, *bias, **options)
    return op("CONV_3D_TRANSPOSE", output_shape, weights, x, *bias, dtype=x.dtype, **options)


def suppression(boxes: Operand, scores: Operand, *numbers: Operand) -> list[Tensor]:
    """The numbers are the limit, the thresholds of overlap and score, and for version 5 the sigma."""
    types = ["int32", "float32", "int32"] if len(numbers) == 4 else ["int32", "int32"]
    outputs = [Tensor(dtype=dtype) for dtype in types]
    return multi_op(f"NON_MAX_SUPPRESSION_V{len(numbers) + 1}", boxes, scores, *numbers, outputs=outputs)


def post_process(boxes: Tensor, scores: Tensor, anchors: Operand, classes: int, **options: Any) -> list[Tensor]:
    """The outputs are declared with the boxes' type and no shape, as old converters did."""
    usual = {"max_detections": 10, "max_classes_per_detection": 1, "nms_score_threshold": 0.2, "nms_iou_threshold": 0.4}
    scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    stored = custom_options(usual | scales | {"num_classes": classes} | options)
    outputs = [Tensor(dtype=boxes.dtype)] * 4
    return custom_op("TFLite_Detection_PostProcess", boxes, scores, anchors, outputs=outputs, options=stored)


def _struct(padding: str, strides: Pair, *others: int) -> bytes:
    return struct.pack(f"<{3 + len(others)}i", _PADDINGS[padding], *strides[::-1], *others)


def deconvolution(x: Tensor, weight_shape: tuple[int, ...], strides: Pair, padding: str, like: Tensor) -> Tensor:
    weights = random_weights(weight_shape[0], math.prod(weight_shape[1:])).reshape(weight_shape)
    operands = x, weights, random_weights(weight_shape[0])
    return custom_op("Convolution2DTransposeBias", *operands, outputs=[like], options=_struct(padding, strides))[0]


def _pool_struct(size: Pair, strides: Pair, padding: str, activation: int = 0) -> bytes:
    return _struct(padding, strides, *size[::-1], activation, 0, 0, 0, 0)


def pool_with_taps(
    x: Tensor, size: Pair, strides: Pair, padding: str = "SAME", activation: int = 0, like: Tensor | None = None
) -> list[Tensor]:
    options = _pool_struct(size, strides, padding, activation)
    return custom_op("MaxPoolingWithArgmax2D", x, outputs=[like or Tensor()] * 2, options=options)


def unpool(x: Tensor, taps: Tensor, size: Pair, strides: Pair, like: Tensor | None = None) -> Tensor:
    options = _pool_struct(size, strides, "VALID")
    return custom_op("MaxUnpooling2D", x, taps, outputs=[like or Tensor()], options=options)[0]
