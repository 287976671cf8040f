"""Rounding floats to what a few bits and a shared exponent can hold."""

import numpy as np

from nnrun.expr import Expr, clamp, functions
from nnrun.expr.expression import bitcast
from nnrun.graph import Node
from nnrun.ops.base import Pointwise
from nnrun.records import frozen

_LOWEST = -8
_HIGHEST = 7
_FRACTION = 2**23 - 1  # Those bits of a float32.


@frozen()
class RoundToFourBits(Pointwise):
    """In steps of the least power of two that reaches the largest magnitude in a block."""

    dilation: float  # By so many steps the largest may be out of reach, and be clipped.

    input_names = "input largest"

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        x, largest = inputs
        least_step = clamp(largest / np.float32(_HIGHEST + self.dilation), 2.0**-126, 2.0**127)
        step = bitcast((bitcast(least_step, np.int32) + _FRACTION) & ~_FRACTION, np.float32)
        return clamp(functions.round_to_even(x / step), _LOWEST, _HIGHEST) * step
