"""Floats times weights, which are floats or 8-bit integers."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nnrun.backends.opencl.builder import OpenClBuilder, Padded
from nnrun.expr import Expr, Load, cast, functions
from nnrun.expr.conversions import RowScaling
from nnrun.graph import Operand
from nnrun.ops.products import Arithmetic, weight_scales
from nnrun.schedule.view import View

_DEEPEST_IN_INT32 = 2**16
# Adds the steps that multiply an input and weights into sums.
Multiply = Callable[[View, View, View], None]


class Linear:
    """One layer's weights, or several side by side. The last axis of `weights` is that of the outputs."""

    def __init__(
        self,
        builder: OpenClBuilder,
        operands: Sequence[Operand],
        biases: Sequence[Operand] = (),
        asymmetric: bool = True,
        weights: View | None = None,
    ) -> None:
        self._builder = builder
        self._asymmetric = asymmetric
        self._weights = weights or builder.side_by_side(operands)
        self.width = self._weights.shape[-1]
        self._bias = builder.reshape(builder.side_by_side(biases), (-1,)) if biases and all(biases) else None
        self._scales = None
        if Arithmetic.on_floats(operands[0]) is Arithmetic.HYBRID:
            self._weights = self._weights.view(np.int8)  # Old converters store the same bits as uint8.
            each = self.width // len(operands)
            self._scales = np.concatenate([np.broadcast_to(weight_scales(x), each) for x in operands])

    def __call__(self, x: View, room: View) -> Expr:
        """Of the rows of `x`."""
        return self.apply(x, x.ndim - 1, room, self._multiply_rows)

    def _multiply_rows(self, x: View, weights: View, sums: View) -> None:
        self._builder.product(Padded(x), weights, sums)

    def apply(self, x: View, kept: int, room: View, multiply: Multiply) -> Expr:
        """The sums and the bias. Float sums are left in `room`. A hybrid layer has a scale for each index of the
        first `kept` axes."""
        if self._scales is None:
            multiply(x, self._weights, room)
            real: Expr = Load(room)
        else:
            steps, scales = _quantize(self._builder, x, kept, self._asymmetric)
            is_narrow = math.prod(self._weights.shape[:-1]) <= _DEEPEST_IN_INT32
            sums = self._builder.empty(room.shape, np.int32 if is_narrow else np.int64)
            multiply(steps, self._weights, sums)
            real = cast(Load(sums), np.float32) * (_by_row(scales, x.ndim) * Load(self._scales))
        return real + Load(self._bias) if self._bias else real


def _quantize(builder: OpenClBuilder, x: View, kept: int, asymmetric: bool) -> tuple[View, View]:
    low, high = (builder.folded(extreme, np.float32(0), x, kept) for extreme in (functions.minimum, functions.maximum))
    stored = [builder.empty(low.shape) for _ in RowScaling._fields]
    builder.compute(*zip(stored, RowScaling.of(Load(low), Load(high), asymmetric), strict=True))
    scaling = RowScaling(*(_by_row(view, x.ndim) for view in stored))
    return builder.store(builder.empty(x.shape, np.int16), scaling.steps(Load(x), asymmetric)), stored[0]


def rounded_rows(builder: OpenClBuilder, x: View) -> View:
    """The values that a hybrid layer's rows stand for."""
    steps, scales = _quantize(builder, x, x.ndim - 1, asymmetric=True)
    return builder.store(builder.empty(x.shape), cast(Load(steps), np.float32) * _by_row(scales, x.ndim))


def _by_row(view: View, rank: int) -> Expr:
    return Load(view[(..., *[None] * (rank - view.ndim))])
