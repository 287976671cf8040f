"""NNAPI's convolutions and pools: either kind of padding, and either layout."""

import functools
from collections.abc import Callable, Sequence

from nnrun.formats import images
from nnrun.formats.images import Pooling
from nnrun.formats.nnapi.emitter import NnapiEmitter, Translation
from nnrun.graph import Operand, constant, require
from nnrun.ops.convolution import Convolution, Depthwise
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


def _in_layout(
    source: NnapiEmitter, flag: Sequence[Operand], x: Operand, emit: Callable[[Operand, Operand], None]
) -> None:
    (output,) = source.outputs(1)
    if not (flag and source.scalar(flag[0], "b")):
        emit(x, output)
        return
    channels_last = output.with_shape(())
    emit(source.derive(Transpose(), x, constant([0, 2, 3, 1])), channels_last)
    source.emit(Transpose(), [channels_last, constant([0, 3, 1, 2])], [output])


def convolution(kind: type[Convolution]) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        extra = kind is Depthwise  # Its depth multiplier, which the weights' shape also gives.
        (x, weights, bias, *geometry, code), optional = _split(source, 7 + extra, 10 + extra)
        require(len(optional) in (0, 1, 3), "it has only one of its two dilations")
        dilation_width, dilation_height = source.scalars(optional[1:]) or (1, 1)
        windows = _windows(source, geometry[: len(geometry) - extra], (dilation_height, dilation_width))
        operator = kind(windows, source.activation(code))
        _in_layout(source, optional, x, lambda image, out: source.emit(operator, [image, weights, bias], [out]))

    return translate


def pool(pooling: Pooling) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        (x, *geometry, width, height, code), optional = _split(source, 7, 10)
        require(len(optional) < 2, "it has inputs after its layout")
        size = source.scalar(height), source.scalar(width)
        emit = functools.partial(
            images.pool, source, pooling, size, _windows(source, geometry), source.activation(code)
        )
        _in_layout(source, optional, x, emit)

    return translate
