"""The activations that a layer can have built in."""

import enum
import math

import numpy as np

from nnrun.expr import functions
from nnrun.expr.expression import Expr, clamp
from nnrun.graph import DType
from nnrun.graph.types import integer_range

Bounds = tuple[np.generic, np.generic]


class Activation(enum.Enum):
    NONE = "none"
    RELU = "relu"
    RELU6 = "relu6"
    RELU_N1_TO_1 = "relu_n1_to_1"
    RELU_0_TO_1 = "relu_0_to_1"
    TANH = "tanh"
    LOGISTIC = "logistic"
    SIGN_BIT = "sign_bit"

    @property
    def is_clamp(self) -> bool:
        """Only these apply to integers, and a layer's kernel applies them itself."""
        return self in _CLAMPS

    @property
    def real_bounds(self) -> tuple[float, float]:
        """Those of a clamp. Any other activation has none."""
        return _CLAMPS.get(self, _CLAMPS[Activation.NONE])

    def bounds(self, dtype: DType) -> Bounds:
        low, high = self.real_bounds
        if dtype.kind != "f":
            lowest, highest = integer_range(dtype)
            low = max(low, lowest)
            high = min(high, highest)
        return dtype.type(low), dtype.type(high)

    def __call__(self, x: Expr) -> Expr:
        if self is Activation.NONE:
            return x
        return clamp(x, *self.bounds(x.dtype)) if self.is_clamp else _FUNCTIONS[self](x)


_CLAMPS = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0, math.inf),
    Activation.RELU6: (0, 6),
    Activation.RELU_N1_TO_1: (-1, 1),
    Activation.RELU_0_TO_1: (0, 1),
}
_FUNCTIONS = {
    Activation.TANH: functions.tanh,
    Activation.LOGISTIC: functions.logistic,
    Activation.SIGN_BIT: functions.sign_bit,
}
