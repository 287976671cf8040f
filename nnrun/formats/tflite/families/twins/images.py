"""TensorFlow's operators on images and channels, in either of its layouts."""

from collections.abc import Callable, Sequence

import numpy as np

from nnrun.expr import functions
from nnrun.formats import compositions
from nnrun.formats.emitter import REAL
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.formats.tflite.families.twins.parts import Rows, configured, in_float32
from nnrun.graph import ABSENT, Operand, Operator, constant, require
from nnrun.graph.types import INDEX
from nnrun.ops import blocks, resizing
from nnrun.ops.checks import integers, require_type
from nnrun.ops.convolution import Convolution, Depthwise, TransposedConvolution
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.flex_views import REST, GroupAxes, Same
from nnrun.ops.indexing import Gather
from nnrun.ops.normalisation import LocalResponse
from nnrun.ops.pooling import Pool
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Margins, Pair, Windows

_LARGEST_SIZE = 2**31 - 1


class _Layer:
    """nnrun has the channels last, so a layer that has them first is transposed on its way in and out."""

    def __init__(self, source: TfliteEmitter) -> None:
        self.source = source
        self.attributes = Attributes.of(source)
        layout = self.attributes.text("data_format", "NHWC")
        require(layout in ("NHWC", "NDHWC", "NCHW", "NCDHW"), f"its data format is {layout!r}")
        self.channels_first = layout.startswith("NC")
        self.order = (0, 2, 3, 1) if self.channels_first else (0, 1, 2, 3)  # Where it has N, H, W and C.

    def image(self, x: Operand) -> Operand:
        return self.source.derive(GroupAxes(f"nc{REST}", ("n", REST, "c")), x) if self.channels_first else x

    def emit(self, operator: Operator, *inputs: Operand) -> None:
        """Gives the first output."""
        outputs = self.source.wanted[:1]
        if self.channels_first:
            result = self.source.derive(operator, *inputs)
            self.source.emit(GroupAxes(f"n{REST}c", ("n", "c", REST)), [result], outputs)
        else:
            self.source.emit(operator, inputs, outputs)

    def sides(self, sizes: Sequence[int], role: str, neutral: int = 1) -> Pair:
        """The height's and the width's, of one number for each axis."""
        require(len(sizes) == 4, f"its {role} do not cover four axes")
        batch, height, width, channels = (sizes[axis] for axis in self.order)
        require(batch == channels == neutral, f"its {role} reach across the batch or the channels")
        require(max(height, width) <= _LARGEST_SIZE, f"its {role} are too large")
        return height, width

    def windows(self, strides: Sequence[int] | None = None) -> Windows:
        padding = self.attributes.text("padding")
        require(padding in ("SAME", "VALID", "EXPLICIT"), f"its padding is {padding!r}")
        return Windows(
            self.sides(self.attributes.listed("strides", int) if strides is None else strides, "strides"),
            self.sides(self.attributes.listed("dilations", int, (1, 1, 1, 1)), "dilations"),
            same_padding=padding == "SAME",
            explicit=self._margins() if padding == "EXPLICIT" else Windows().explicit,
        )

    def _margins(self) -> Margins:
        widths = self.attributes.listed("explicit_paddings", int)
        (top, left), (bottom, right) = (self.sides(widths[end::2], "paddings", neutral=0) for end in (0, 1))
        return (top, bottom), (left, right)


def _laid_out(translate: Callable[[_Layer], None], outputs: Sequence[int] = (1,)) -> Translation:
    def checked(source: TfliteEmitter) -> None:
        source.outputs(*outputs)
        translate(_Layer(source))

    return in_float32(checked)


def _convolution(kind: type[Convolution], groups: tuple[str, ...]) -> Translation:
    """TensorFlow's weights are [height, width, inputs, outputs]."""

    def translate(layer: _Layer) -> None:
        x, weights = layer.source.inputs(2)
        layer.emit(kind(layer.windows()), layer.image(x), layer.source.derive(GroupAxes("hwio", groups), weights))

    return _laid_out(translate)


def _transposed_convolution(layer: _Layer) -> None:
    shape, weights, x = layer.source.inputs(3)
    windows = layer.windows()
    require(windows.dilation == (1, 1), "it is dilated, and nnrun's transposed convolutions are not")
    weights = layer.source.derive(GroupAxes("hwoi", tuple("ohwi")), weights)
    if layer.channels_first:
        shape = layer.source.derive(Gather(), shape, constant(layer.order))
    layer.emit(TransposedConvolution(windows), layer.image(x), weights, ABSENT, shape)


def _emit_pool(layer: _Layer, reduction: Reduction, x: Operand, size: Sequence[int], strides: Sequence[int]) -> None:
    windows = layer.windows(strides)
    require(windows.dilation == (1, 1), "it is dilated, and no pool is")
    layer.emit(Pool(reduction, layer.sides(size, "windows"), windows), layer.image(x))


def _pool(reduction: Reduction) -> Translation:
    def translate(layer: _Layer) -> None:
        size, strides = (layer.attributes.listed(name, int) for name in ("ksize", "strides"))
        _emit_pool(layer, reduction, layer.source.inputs(1)[0], size, strides)

    return _laid_out(translate)


def _max_pool_of_inputs(layer: _Layer) -> None:
    x, size, strides = layer.source.inputs(3)
    for operand in size, strides:
        require_type(operand, INDEX, "window")
        require(operand.data is not None, "its window and strides are not constants")
    _emit_pool(layer, Reduction.MAX, x, integers(size), integers(strides))


def _bias_add(layer: _Layer) -> None:
    x, bias = layer.source.inputs(2)
    layer.emit(Elementwise(functions.add), layer.image(x), bias)


def _batch_norm(layer: _Layer) -> None:
    """The outputs after the first are the statistics, and then scratch space for the gradient."""
    source = layer.source
    x, scale, offset, mean, variance = source.inputs(5)
    require(
        not layer.attributes.flag("is_training", default=True),
        "it is in training mode; call the layer with training=False and convert again",
    )
    epsilon = layer.attributes.real("epsilon", 1e-4)
    inverse = source.apply(functions.rsqrt, source.apply(functions.add, variance, epsilon))
    centred = source.apply(functions.subtract, layer.image(x), mean)
    scaled = source.apply(functions.multiply, centred, source.apply(functions.multiply, inverse, scale))
    layer.emit(Elementwise(functions.add), scaled, offset)
    others = mean, variance, mean, variance, constant(0, np.float32)
    for value, output in zip(others, source.wanted[1:], strict=False):
        source.emit(Same(), [value], [output])


def _depth_blocks(kind: type[blocks.DepthBlocks]) -> Translation:
    def translate(layer: _Layer) -> None:
        layer.emit(kind(layer.attributes.integer("block_size")), layer.image(layer.source.inputs(1)[0]))

    return _laid_out(translate)


def _resize(kind: type[resizing.ResizeImage], attributes: Attributes) -> Operator:
    return kind(attributes.flag("align_corners"), attributes.flag("half_pixel_centers"))


def _bilinear(source: TfliteEmitter) -> None:
    """Unlike the built-in operator, it gives float32 for any input."""
    x, size = source.inputs(2)
    source.emit(_resize(resizing.ResizeBilinear, Attributes.of(source)), [source.derive(Cast(), x, like=REAL), size])


def _local_response(attributes: Attributes) -> Operator:
    radius = min(attributes.integer("depth_radius", 5), _LARGEST_SIZE)
    return LocalResponse(radius, attributes.real("bias", 1), attributes.real("alpha", 1), attributes.real("beta", 0.5))


ROWS: Rows = {
    "AvgPool": _pool(Reduction.MEAN),
    "BatchToSpaceND": blocks.BatchToSpace(),
    "BiasAdd BiasAddV1": _laid_out(_bias_add),
    "Conv2D": _convolution(Convolution, tuple("ohwi")),
    "Conv2DBackpropInput": _laid_out(_transposed_convolution),
    "DepthToSpace": _depth_blocks(blocks.DepthToSpace),
    "DepthwiseConv2dNative": _convolution(Depthwise, ("", "h", "w", "io")),
    "FusedBatchNorm FusedBatchNormV2": _laid_out(_batch_norm, outputs=[5]),
    "FusedBatchNormV3": _laid_out(_batch_norm, outputs=[6]),
    "LRN": configured(_local_response),
    "MaxPool": _pool(Reduction.MAX),
    "MaxPoolV2": _laid_out(_max_pool_of_inputs),
    "ResizeBilinear": _bilinear,
    "ResizeNearestNeighbor": configured(lambda attributes: _resize(resizing.ResizeNearest, attributes)),
    "SpaceToBatchND": lambda source: compositions.space_to_batch(source, *source.inputs(3)),
    "SpaceToDepth": _depth_blocks(blocks.SpaceToDepth),
}
