"""The functions of `expr` that kernels use."""

from typing import Any

from nnrun.backends.cpu.kernels.language import exact, scalar
from nnrun.expr import approximations, conversions, functions

clamp = scalar(functions.clip)
divide = scalar(functions.divide)
exp_of_negative = scalar(approximations.exp_of_negative)
maximum = scalar(functions.maximum)
minimum = scalar(functions.minimum)
sortable = scalar(conversions.sortable)
bits_of = scalar(conversions.bits_of)
from_bits = scalar(conversions.from_bits)
from_half_bits = scalar(conversions.from_half_bits)


@exact
def bounded(x: Any, low: Any, high: Any) -> Any:
    """The bounds may be None."""
    if low is None:
        return x
    return clamp(x, low, high)
