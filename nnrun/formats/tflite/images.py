"""TFLite's convolutions and pools."""

from typing import Any

import tflite

from nnrun.formats import images
from nnrun.formats.tflite.layer import LayerSource, Translation
from nnrun.ops.base import Operator
from nnrun.ops.convolution import Convolution, Depthwise, TransposedConvolution
from nnrun.ops.pooling import Pool
from nnrun.ops.windows import Windows


def _windows(options: Any, dilated: bool = False) -> Windows:
    dilation = (options.DilationHFactor(), options.DilationWFactor()) if dilated else (1, 1)
    return Windows((options.StrideH(), options.StrideW()), dilation, same=options.Padding() == tflite.Padding.SAME)


def _convolution(source: LayerSource) -> Operator:
    return Convolution(_windows(source.options("Conv2D"), dilated=True), source.activation("Conv2D"))


def _depthwise(source: LayerSource) -> Operator:
    options = source.options("DepthwiseConv2D")
    return Depthwise(_windows(options, dilated=True), source.activation("DepthwiseConv2D"), options.DepthMultiplier())


def _transposed_convolution(source: LayerSource) -> None:
    shape, weights, x, bias = source.inputs(3, 4)
    operator = TransposedConvolution(_windows(source.options("TransposeConv")), source.activation("TransposeConv"))
    source.emit(operator, [x, weights, bias, shape])


def _pool(function: str) -> Translation:
    def translate(source: LayerSource) -> Operator | None:
        options = source.options("Pool2D")
        pool = Pool(
            function, (options.FilterHeight(), options.FilterWidth()), _windows(options), source.activation("Pool2D")
        )
        images.pool(source, pool, source.inputs(1)[0], source.outputs(1)[0])
        return None

    return translate


IMAGE_OPERATORS: dict[str, Translation] = {
    "AVERAGE_POOL_2D": _pool("mean"),
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "L2_POOL_2D": _pool("rms"),
    "MAX_POOL_2D": _pool("max"),
    "TRANSPOSE_CONV": _transposed_convolution,
}
