"""Kernels that slide a window over each channel on its own: depthwise convolution and pooling."""

from typing import Any

from nnrun.backends.cpu.kernels.language import Routine, Strided, convert, fused, local_array, template
from nnrun.backends.cpu.kernels.scalars import bounded, maximum

MOST_PIXELS = 8
MOST_CHANNELS = 32


@template
def slide(takes_maximum: bool, pixels: int, channels: int) -> Routine[..., None]:
    """out[p, c] = clamp(start[c] combined with x[origins[p] + taps[t] + c] * weights[t, c], for every t).

    They are combined by their sum or their maximum, and the weights may be None.
    A tile is `pixels` by `channels`. The last in each direction may overlap the one before, so there must be
    enough of both for one.
    """

    @fused
    def kernel(
        x: Strided, origins: Strided, taps: Strided, weights: Any, start: Strided, out: Strided, low: Any, high: Any
    ) -> None:
        count, depth = out.shape
        for block in range(convert((count + pixels - 1) // pixels, count)):
            pixel = min(block * pixels, count - pixels)
            for chunk in range(convert((depth + channels - 1) // channels, depth)):
                first = min(chunk * channels, depth - channels)
                totals = local_array(out, MOST_PIXELS, MOST_CHANNELS)
                for p in range(pixels):
                    for j in range(channels):
                        totals[p, j] = start[first + j]
                for tap in range(len(taps)):
                    for p in range(pixels):
                        at = origins[pixel + p] + first + taps[tap]
                        for j in range(channels):
                            value = convert(x[at + j], totals[p, j])
                            if weights is not None:
                                value = convert(value * convert(weights[tap, first + j], value), value)
                            totals[p, j] = maximum(totals[p, j], value) if takes_maximum else totals[p, j] + value
                for p in range(pixels):
                    for j in range(channels):
                        out[pixel + p, first + j] = bounded(totals[p, j], low, high)

    return kernel
