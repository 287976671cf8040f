"""Layers that are a few simpler operations, whatever the file format."""

import math

import numpy as np

from nnrun.graph import Operand, Quantization, constant
from nnrun.ops.elementwise import Elementwise
from nnrun.readers.emitter import Emitter


def leaky_relu(emitter: Emitter, x: Operand, slope: float) -> None:
    """PRELU with one slope. On integers that is a single step, of just the slope's size."""
    alpha = constant(slope, np.float32)
    if x.is_quantized:
        alpha = Operand(
            np.dtype(np.int8), (), Quantization((abs(slope),), (0,)), np.array(math.copysign(1, slope), np.int8)
        )
    emitter.emit(Elementwise("prelu"), [x, alpha])
