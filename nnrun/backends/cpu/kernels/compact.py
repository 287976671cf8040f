"""Kernels that trade speed for memory."""

from typing import Any

from numpy import int32

from nnrun.backends.cpu.kernels.language import Strided, exact
from nnrun.backends.cpu.kernels.scalars import clamp

FRACTION_BITS = 8
SEGMENT_WORDS = 4
BASE, SLOPE, CORRECTION_BITS, FIRST_CORRECTION = range(SEGMENT_WORDS)


@exact
def interpolate(
    segments: Strided, corrections: Strided, shift: int, low: int, high: int, x: Strided, out: Strided
) -> None:
    """A table of the arguments from `low` to `high`. Each segment of 2**shift is a line, plus corrections.

    The corrections are a stream of bits, in words of 16, with a spare one at the end.
    """
    for row in range(len(x)):
        for i in range(x.shape[1]):
            entry = int32(clamp(int32(x[row, i]), low, high) - low)
            segment = segments[entry >> shift]
            within = entry & (1 << shift) - 1
            bits = segment[CORRECTION_BITS]
            first = int32(segment[FIRST_CORRECTION] + within * bits)
            window = int32(corrections[first >> 4] | corrections[(first >> 4) + 1] << 16)
            line = int32(segment[BASE] + segment[SLOPE] * within) >> FRACTION_BITS
            out[row, i] = line + (window >> (first & 15) & (1 << bits) - 1)


@exact
def padded_lines(image: Strided, numbers: Strided, fill: Any, left: int, out: Strided) -> None:
    """Lines of the image, from column `left` on. A number outside the image gives a line of `fill`."""
    width = image.shape[1]
    for line in range(len(out)):
        target = out[line]
        if not 0 <= numbers[line] < len(image):
            for i in range(len(target)):
                target[i] = fill
            continue
        for i in range(left):
            target[i] = fill
        for i in range(width):
            target[left + i] = image[numbers[line], i]
        for i in range(left + width, len(target)):
            target[i] = fill
