"""The image layers that TFLite and NNAPI define alike."""

from nnrun.formats.emitter import Emitter
from nnrun.graph import Operand
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.pooling import Pool


def pool(emitter: Emitter, operator: Pool, x: Operand, output: Operand) -> None:
    """Besides the functions that Pool has, this takes "rms"."""
    if operator.function != "rms":
        emitter.emit(operator, [x], [output])
        return
    squares = emitter.derive(Elementwise("square"), emitter.real(x))
    means = emitter.derive(Pool("mean", operator.size, operator.windows), squares)
    emitter.emit(Elementwise("sqrt", operator.activation), [means], [output])
