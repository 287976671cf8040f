"""Short steps that longer compositions are written in. Arithmetic on sizes is in int64, and folds away."""

import numpy as np

from nnrun.formats.emitter import Emitter
from nnrun.graph import Operand, constant, tensor
from nnrun.ops.elementwise import Cast
from nnrun.ops.indexing import Gather
from nnrun.ops.quantization import Quantize
from nnrun.ops.views import Reshape

WIDE = tensor(np.int64)


def widened(emitter: Emitter, x: Operand) -> Operand:
    return emitter.derive(Cast(), x, like=WIDE)


def extent_of(emitter: Emitter, x: Operand, axis: int) -> Operand:
    return emitter.derive(Gather(), emitter.shape_of(x, np.int64), constant(axis))


def flattened(emitter: Emitter, x: Operand) -> Operand:
    return emitter.derive(Reshape(), x, constant([-1]))


def trimmed(emitter: Emitter, x: Operand, axis: int, before: int, after: int, stride: int = 1) -> Operand:
    """Without that many elements at the two ends of an axis."""
    if (before, after, stride) == (0, 0, 1):
        return x
    return emitter.sliced(x, *[slice(None)] * axis, slice(before, -after or None, stride))


def deliver(emitter: Emitter, x: Operand) -> None:
    """As the layer's only output. That takes no step if it has the output's type."""
    (output,) = emitter.outputs(1)
    emitter.emit(Quantize() if output.is_quantized and x.quantization != output.quantization else Cast(), [x])
