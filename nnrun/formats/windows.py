"""Padding, dilating and reducing windows on any axes, as views, pads and element-wise steps."""

import functools
from collections.abc import Sequence

import numpy as np

from nnrun import limits
from nnrun.expr import functions
from nnrun.formats.emitter import Emitter
from nnrun.formats.terms import trimmed, widened
from nnrun.graph import Operand, constant, require
from nnrun.ops.combining import Combine
from nnrun.ops.joins import Pack
from nnrun.ops.padding import Pad
from nnrun.ops.views import Reshape, Slice

_MOST_TAPS = 8  # In one pass over memory.


def checked(values: Sequence[int], rank: int, least: int, role: str) -> Sequence[int]:
    """An option that has a number for each axis."""
    require(rank <= limits.MOST_AXES, f"its {role} are for {rank} axes, and the limit is {limits.MOST_AXES}")
    require(len(values) == rank, f"it has {len(values)} {role} for {rank} axes")
    for value in values:
        require(least <= value < limits.MOST_ELEMENTS, f"one of its {role} is {value}")
    return values


def dilated(emitter: Emitter, x: Operand, factors: Operand, fill: Operand) -> Operand:
    """Each axis is followed by a new one, which is padded to hold the gaps and then joined to it."""
    if factors.data is not None and (factors.data == 1).all():
        return x
    factors = widened(emitter, factors)
    gaps = emitter.apply(functions.subtract, factors, 1)
    zeros = emitter.apply(functions.multiply, factors, 0)
    shape = emitter.shape_of(x, np.int64)
    paired = emitter.derive(Pack(-1), shape, emitter.apply(functions.add, zeros, 1))
    x = emitter.derive(Reshape(), x, paired)
    x = emitter.derive(Pad(), x, emitter.derive(Pack(-1), zeros, zeros, zeros, gaps), fill)
    shape = emitter.apply(functions.multiply, shape, factors)
    sizes = emitter.apply(functions.maximum, emitter.apply(functions.subtract, shape, gaps), 0)
    return emitter.derive(Slice(), emitter.derive(Reshape(), x, shape), zeros, sizes)


def padded(emitter: Emitter, x: Operand, lows: Sequence[int], highs: Sequence[int], fill: Operand) -> Operand:
    """A negative width takes elements away."""
    widths = list(zip(lows, highs, strict=True))
    if max([0, *lows, *highs]):
        x = emitter.derive(Pad(), x, constant(np.maximum(widths, 0)), fill)
    for axis, (low, high) in enumerate(widths):
        x = trimmed(emitter, x, axis, max(-low, 0), max(-high, 0))
    return x


def reduced(emitter: Emitter, x: Operand, combine: Combine, axis: int, taps: int, stride: int, gap: int) -> Operand:
    """Over a window on one axis, whose taps are `gap` apart.

    A long window is one of half as many taps over pairs, so the work grows only with the logarithm of its length.
    """
    parts = []
    beyond = 0  # What the taps that were left over need of the end of the axis.
    while taps > _MOST_TAPS:
        if taps % 2:
            taps -= 1
            parts.append(trimmed(emitter, x, axis, taps * gap, beyond, stride))
            beyond += gap
        x = emitter.derive(combine, trimmed(emitter, x, axis, 0, gap), trimmed(emitter, x, axis, gap, 0))
        taps //= 2
        gap *= 2
    parts += [trimmed(emitter, x, axis, tap * gap, (taps - 1 - tap) * gap + beyond, stride) for tap in range(taps)]
    return functools.reduce(functools.partial(emitter.derive, combine), parts)
