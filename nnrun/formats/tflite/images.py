"""TFLite's convolutions and pools."""

from typing import Any

from nnrun.formats import images
from nnrun.formats.images import Pooling
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operator
from nnrun.ops.convolution import Convolution, Depthwise, TransposedConvolution
from nnrun.ops.windows import Windows


def _windows(options: Any, dilated: bool = False) -> Windows:
    dilation = (options.DilationHFactor(), options.DilationWFactor()) if dilated else (1, 1)
    same_padding = options.Padding() == bindings.Padding.SAME
    return Windows((options.StrideH(), options.StrideW()), dilation, same_padding=same_padding)


def convolution(source: TfliteEmitter) -> Operator:
    return Convolution(_windows(source.options("Conv2D"), dilated=True), source.activation("Conv2D"))


def depthwise(source: TfliteEmitter) -> Operator:
    options = source.options("DepthwiseConv2D")
    return Depthwise(_windows(options, dilated=True), source.activation("DepthwiseConv2D"), options.DepthMultiplier())


def transposed_convolution(source: TfliteEmitter) -> None:
    shape, weights, x, bias = source.inputs(3, 4)
    operator = TransposedConvolution(_windows(source.options("TransposeConv")), source.activation("TransposeConv"))
    source.emit(operator, [x, weights, bias, shape])


def pool(pooling: Pooling) -> Translation:
    def translate(source: TfliteEmitter) -> None:
        options = source.options("Pool2D")
        size = options.FilterHeight(), options.FilterWidth()
        images.pool(source, pooling, size, _windows(options), source.activation("Pool2D"), *source.inputs(1))

    return translate
