"""Layers that are a few simpler operations, whatever the file format."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nnrun.expr import functions
from nnrun.formats.emitter import REAL, Emitter
from nnrun.graph import Operand, Quantization, constant, require, tensor
from nnrun.graph.types import INDEX
from nnrun.ops.blocks import SpaceToBatch
from nnrun.ops.checks import require_type
from nnrun.ops.elementwise import Cast, Elementwise, Select
from nnrun.ops.normalisation import IntegerSoftmax
from nnrun.ops.padding import Pad
from nnrun.ops.quantization import round_away
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.scatter import Segments
from nnrun.ops.views import AlignRows

_LEAST_NORM = 1e-6
_WIDE = tensor(np.int64)


def leaky_relu(emitter: Emitter, x: Operand, slope: float) -> None:
    """PRELU with one slope. On integers that is a single step, of just the slope's size."""
    alpha = constant(slope, np.float32)
    if x.is_quantized:
        alpha = constant(math.copysign(1, slope), np.int8, Quantization((abs(slope),), (0,)))
    emitter.emit(Elementwise(functions.prelu), [x, alpha])


def add_all(emitter: Emitter, terms: Sequence[Operand]) -> None:
    require(len(terms) > 1, "it has fewer than two inputs")
    *others, last = map(emitter.real, terms)
    total = functools.reduce(functools.partial(emitter.apply, functions.add), others)
    emitter.emit(Elementwise(functions.add), [total, last])


def l2_normalization(emitter: Emitter, x: Operand, axis: int = -1) -> None:
    if x.is_quantized:  # The scale cancels, and integers add up alike in any order.
        x = emitter.apply(functions.subtract, emitter.derive(Cast(), x, like=_WIDE), x.zero_point)
    x = emitter.real(x)
    energy = emitter.derive(Reduce(Reduction.SUM, keep_dims=True), emitter.apply(functions.square, x), constant(axis))
    if x.dtype == _WIDE.dtype:
        x, energy = (emitter.derive(Cast(), integers, like=REAL) for integers in (x, energy))
    norm = emitter.apply(functions.maximum, emitter.apply(functions.sqrt, energy), _LEAST_NORM)
    emitter.emit(Elementwise(functions.divide), [x, norm])


def log_softmax(emitter: Emitter, x: Operand, axis: int = -1) -> None:
    if x.is_quantized and axis == -1:
        emitter.emit(IntegerSoftmax(1, logarithm=True), [x])
        return
    x = emitter.real(x)
    x = emitter.apply(functions.subtract, x, emitter.derive(Reduce(Reduction.MAX, keep_dims=True), x, constant(axis)))
    total = emitter.derive(Reduce(Reduction.SUM, keep_dims=True), emitter.apply(functions.exp, x), constant(axis))
    emitter.emit(Elementwise(functions.subtract), [x, emitter.apply(functions.log, total)])


def fake_quantization(emitter: Emitter, x: Operand, low: float, high: float, bits: int, narrow: bool) -> None:
    """Rounds to evenly spaced levels from about `low` to `high`, moved so that one of them is zero."""
    require(2 <= bits <= 16 and -math.inf < low < high < math.inf, f"it cannot divide {low} to {high} in {bits} bits")
    steps = 2**bits - 1 - narrow
    with np.errstate(all="ignore"):
        step = (np.float32(high) - np.float32(low)) / steps
        below_zero = np.clip(round_away(-np.float32(low) / step), 0, steps)
        first = -below_zero * step
        last = (steps - below_zero) * step
        density = 1 / step
    x = emitter.apply(functions.minimum, emitter.apply(functions.maximum, emitter.real(x), first), last)
    position = emitter.apply(functions.multiply, emitter.apply(functions.subtract, x, first), density)
    level = emitter.apply(functions.floor, emitter.apply(functions.add, position, 0.5))
    above_first = emitter.apply(functions.multiply, level, step)
    emitter.emit(Elementwise(functions.add), [above_first, constant(first, np.float32)])


def space_to_batch(emitter: Emitter, x: Operand, block: Operand, paddings: Operand) -> None:
    with_batch_and_depth = emitter.derive(Pad(), paddings, constant([[1, 1], [0, 0]]))
    emitter.emit(SpaceToBatch(), [emitter.derive(Pad(), x, with_batch_and_depth), block])


def segment_sum(emitter: Emitter, x: Operand, segments: Operand) -> None:
    """The highest segment number sets the length of the result."""
    highest = emitter.derive(Reduce(Reduction.MAX, keep_dims=False), segments, constant(0))
    require_type(segments, INDEX, "segment numbers")
    one = constant(1, segments.dtype)
    zero = constant(0, segments.dtype)
    count = emitter.apply(functions.maximum, emitter.apply(functions.add, highest, one), zero)
    emitter.emit(Segments(Reduction.SUM), [x, segments, count])


def select_rows(emitter: Emitter, condition: Operand, if_true: Operand, if_false: Operand) -> None:
    """The older SELECT, whose condition may be a vector that picks whole rows."""
    emitter.emit(Select(), [emitter.derive(AlignRows(), condition, if_true), if_true, if_false])
