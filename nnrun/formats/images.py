"""The image layers that TFLite and NNAPI define alike."""

import enum

from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.formats.emitter import Emitter
from nnrun.graph import Operand
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.pooling import Pool
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Pair, Windows


class Pooling(enum.Enum):
    MAX = enum.auto()
    MEAN = enum.auto()
    ROOT_MEAN_SQUARE = enum.auto()


def pool(emitter: Emitter, pooling: Pooling, size: Pair, windows: Windows, activation: Activation, x: Operand) -> None:
    if pooling is Pooling.ROOT_MEAN_SQUARE:
        squares = emitter.apply(functions.square, emitter.real(x))
        means = emitter.derive(Pool(Reduction.MEAN, size, windows), squares)
        emitter.emit(Elementwise(functions.sqrt, activation), [means])
    else:
        reduction = Reduction.MAX if pooling is Pooling.MAX else Reduction.MEAN
        emitter.emit(Pool(reduction, size, windows, activation), [x])
