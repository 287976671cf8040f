"""MediaPipe's custom operators. Their options are the bytes of a C struct of 32-bit integers."""

import struct

from nnrun.formats.tflite.emitter import ACTIVATIONS, TfliteEmitter, Translation
from nnrun.graph import Operator, require
from nnrun.ops.upsampling import Deconvolution, PoolWithTaps, Unpool
from nnrun.ops.windows import Windows

# Not the schema's numbers.
_SAME = 1
_VALID = 2


def _options(source: TfliteEmitter, more: int = 0) -> tuple[Windows, list[int]]:
    """Every struct starts with the padding and the strides, and puts widths before heights."""
    fields = struct.Struct(f"<{3 + more}i")
    stored = source.custom_options()
    require(len(stored) >= fields.size, f"its options have {len(stored)} bytes, and it needs {fields.size}")
    padding, across, down, *others = fields.unpack_from(stored)
    require(padding in (_SAME, _VALID), "its padding is neither SAME nor VALID")
    return Windows((down, across), same_padding=padding == _SAME), others


def _deconvolution(source: TfliteEmitter) -> Operator:
    windows, _ = _options(source)
    (output,) = source.outputs(1)
    return Deconvolution(windows, () if {1, 2} & set(output.open_axes) else output.shape[1:3])


def _pool(source: TfliteEmitter) -> Operator:
    windows, (width, height, activation) = _options(source, 3)
    require(activation in ACTIVATIONS and ACTIVATIONS[activation].is_clamp, "a pool does not take its activation")
    return PoolWithTaps((height, width), windows, ACTIVATIONS[activation])


def _unpool(source: TfliteEmitter) -> Operator:
    windows, (width, height) = _options(source, 2)
    require(windows.strides == (height, width), "its strides differ from the size of its window")
    return Unpool((height, width))


OPERATORS: dict[str, Translation] = {
    "Convolution2DTransposeBias": _deconvolution,
    "MaxPoolingWithArgmax2D": _pool,
    "MaxUnpooling2D": _unpool,
}
