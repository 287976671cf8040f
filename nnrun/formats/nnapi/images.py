"""NNAPI's operations on images: either kind of padding, and either layout."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nnrun.expr import functions
from nnrun.formats import compositions, images
from nnrun.formats.emitter import REAL
from nnrun.formats.images import Pooling
from nnrun.formats.nnapi.emitter import NnapiEmitter, Translation
from nnrun.graph import ABSENT, Operand, constant, require, tensor
from nnrun.ops.blocks import BatchToSpace, DepthBlocks
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.elementwise import Cast
from nnrun.ops.nnapi import CroppedTransposedConvolution, GroupedConvolution
from nnrun.ops.quantization import Quantize
from nnrun.ops.resizing import ResizeBilinear, ResizeImage
from nnrun.ops.views import Transpose
from nnrun.ops.windows import Pair, Windows

SAME = 1
VALID = 2


def _windows(source: NnapiEmitter, operands: Sequence[Operand], dilation: Pair = (1, 1)) -> Windows:
    """From a padding scheme or four paddings, and then the strides. NNAPI puts the width first."""
    *padding, stride_width, stride_height = source.scalars(operands)
    if len(padding) == 1:
        require(padding[0] in (SAME, VALID), f"its padding code is {padding[0]}, but must be 1 or 2")
        return Windows((stride_height, stride_width), dilation, same_padding=padding[0] == SAME)
    left, right, top, bottom = padding
    return Windows((stride_height, stride_width), dilation, explicit=((top, bottom), (left, right)))


def _split(source: NnapiEmitter, *counts: int) -> tuple[list[Operand], list[Operand]]:
    """The operands that every form has, and those from the optional layout flag on."""
    given = list(source.given)
    end = next((position for position, x in enumerate(given) if x.dtype.kind == "b"), len(given))
    require(end in counts, f"it has {end} inputs before its layout, but takes {' or '.join(map(str, counts))}")
    return given[:end], given[end:]


def _in_layout(source: NnapiEmitter, flag: Operand, x: Operand, emit: Callable[[Operand], None]) -> None:
    """`emit` gets the image with its channels last, and gives its output so."""
    (output,) = source.outputs(1)
    if not (flag and source.scalar(flag, "b")):
        emit(x)
        return
    channels_last = output.with_shape(())
    with source.giving(channels_last):
        emit(source.derive(Transpose(), x, constant([0, 2, 3, 1])))
    source.emit(Transpose(), [channels_last, constant([0, 3, 1, 2])])


def convolution(kind: type[Convolution]) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        extra = kind is Depthwise  # Its depth multiplier, which the weights' shape also gives.
        (x, weights, bias, *geometry, code), optional = _split(source, 7 + extra, 10 + extra)
        require(len(optional) in (0, 1, 3), "it has only one of its two dilations")
        dilation_width, dilation_height = source.scalars(optional[1:]) or (1, 1)
        windows = _windows(source, geometry[: len(geometry) - extra], (dilation_height, dilation_width))
        operator = kind(windows, source.activation(code))
        layout = optional[0] if optional else ABSENT
        _in_layout(source, layout, x, lambda image: source.emit(operator, [image, weights, bias]))

    return translate


def pool(pooling: Pooling) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        (x, *geometry, width, height, code), optional = _split(source, 7, 10)
        require(len(optional) < 2, "it has inputs after its layout")
        size = source.scalar(height), source.scalar(width)
        windows = _windows(source, geometry)
        activation = source.activation(code)
        layout = optional[0] if optional else ABSENT
        _in_layout(source, layout, x, lambda image: images.pool(source, pooling, size, windows, activation, image))

    return translate


def grouped_convolution(source: NnapiEmitter) -> None:
    source.inputs(9, 12)
    x, weights, bias, *geometry, groups, code, layout = source.given
    require(bias, "it lacks its bias")
    operator = GroupedConvolution(_windows(source, geometry), source.activation(code), source.scalar(groups))
    _in_layout(source, layout, x, lambda image: source.emit(operator, [image, weights, bias]))


def transposed_convolution(source: NnapiEmitter) -> None:
    source.inputs(9, 11)
    x, weights, bias, *geometry, code, layout = source.given
    require(bias, "it lacks its bias")
    activation = source.activation(code)
    if len(geometry) == 4:
        shape, *geometry = geometry
        require(shape, "it lacks its output shape")
        height_at = 2 if source.scalar(layout, "b") else 1
        operator = CroppedTransposedConvolution(_windows(source, geometry), activation, height_at=height_at)
    else:
        shape = ABSENT
        windows = _windows(source, geometry)
        (top, bottom), (left, right) = windows.explicit
        windows = Windows(windows.strides, explicit=((top, 0), (left, 0)))
        operator = CroppedTransposedConvolution(windows, activation, ends=(bottom, right))
    _in_layout(source, layout, x, lambda image: source.emit(operator, [image, weights, bias, shape]))


def depth_blocks(kind: type[DepthBlocks]) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        x, block, layout = source.inputs(2, 3)
        _in_layout(source, layout, x, lambda image: source.emit(kind(source.scalar(block)), [image]))

    return translate


def batch_to_space(source: NnapiEmitter) -> None:
    x, block, layout = source.inputs(2, 3)
    no_crops = constant([[0, 0], [0, 0]])
    _in_layout(source, layout, x, lambda image: source.emit(BatchToSpace(), [image, block, no_crops]))


def space_to_batch(source: NnapiEmitter) -> None:
    x, block, paddings, layout = source.inputs(3, 4)
    _in_layout(source, layout, x, lambda image: compositions.space_to_batch(source, image, block, paddings))


def _new_size(source: NnapiEmitter, image: Operand, height: Operand, width: Operand) -> Operand:
    """Integers are the size itself. Floats are factors, whose products in float32 are rounded down."""
    if height.dtype.kind != "f":
        return constant(source.scalars([height, width]), np.int64)
    factors = source.scalars([height, width], "f")
    require(all(0 < factor < math.inf for factor in factors), "its scales are not both positive numbers")
    sides = source.derive(Cast(), source.sliced(source.shape_of(image), slice(1, 3)), like=REAL)
    scaled = source.apply(functions.multiply, sides, constant(factors, np.float32))
    return source.derive(Cast(), scaled, like=tensor(np.int32))


def resize(kind: type[ResizeImage], *input_counts: int) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        x, width, height, layout, *flags = source.inputs(*input_counts)
        corners, centres = (bool(flag) and source.scalar(flag, "b") for flag in flags)
        require(not (corners and centres), "it aligns both corners and half-pixel centres")
        operator = kind(corners, centres)

        def emit(image: Operand) -> None:
            size = _new_size(source, image, height, width)
            if kind is ResizeBilinear and image.dtype == np.int8:  # Unlike LiteRT, Android does not round positions.
                source.emit(Quantize(), [source.derive(operator, source.real(image), size)])
            else:
                source.emit(operator, [image, size])

        _in_layout(source, layout, x, emit)

    return translate
