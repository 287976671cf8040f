"""Packs a table of every int16 for `kernels.compact.interpolate`, which gives each entry back exactly."""

from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu.kernels.compact import FRACTION_BITS
from nnrun.graph import Array

_SHIFTS = range(4, 13)
_LOWEST = -(2**15)


class Interpolation(NamedTuple):
    segments: Array
    corrections: Array
    shift: int
    low: int
    high: int


def interpolation_of(table: Array) -> Interpolation:
    """The smallest. The table is indexed by its argument's bits. Its level ends are left out."""
    values = np.roll(table, -_LOWEST).astype(np.int64)
    changes = np.flatnonzero(np.diff(values))
    first, last = (changes[0], changes[-1] + 1) if changes.size else (0, 0)
    options = [(*_fitted(values[first : last + 1], shift), shift) for shift in _SHIFTS]
    segments, corrections, shift = min(options, key=lambda option: option[0].nbytes + option[1].nbytes)
    return Interpolation(segments, corrections, shift, int(first) + _LOWEST, int(last) + _LOWEST)


def _fitted(values: Array, shift: int) -> tuple[Array, Array]:
    length = 1 << shift
    rows = np.pad(values, (0, -len(values) % length), "edge").reshape(-1, length)
    within = np.arange(length)
    centred = 2 * within - (length - 1)
    slopes = (rows @ centred << FRACTION_BITS + 1) // (centred @ centred)  # By least squares.
    rises = slopes[:, None] * within
    # The highest line that, rounded down, passes no value.
    bases = ((rows << FRACTION_BITS) - rises).min(1) + (1 << FRACTION_BITS) - 1
    corrections = rows - (bases[:, None] + rises >> FRACTION_BITS)
    # Those of a wild segment wrap, as the result does.
    bits = np.minimum(np.frexp(corrections.max(1))[1], 16)
    firsts = (np.cumsum(bits) - bits) * length
    digits = np.unpackbits(corrections.astype("<u2")[..., None].view(np.uint8), -1, bitorder="little")
    stream = digits[np.broadcast_to(np.arange(16) < bits[:, None, None], digits.shape)]
    words = np.packbits(np.pad(stream, (0, 32)), bitorder="little").view("<u2")
    return np.stack([bases, slopes, bits, firsts], 1).astype(np.int32), words
