"""Slides a window over each channel on its own. Pools are no more than that."""

import math
from collections.abc import Iterator

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.abi import choose_by_size
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels.windows import MOST_CHANNELS, MOST_PIXELS, slide
from nnrun.backends.cpu.lowering.tiles import NO_CLAMP, Clamp, RowCost, least_overlapping, row_blocks
from nnrun.backends.cpu.target import Target
from nnrun.expr import Expr, Load, clamp, conversions, functions
from nnrun.graph import Dispatch, Operation, Shape
from nnrun.ops.pooling import Pool
from nnrun.ops.quantization import stored_range
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Pair, Windows
from nnrun.schedule.lowering.movement import framed
from nnrun.schedule.view import Position, View

RULES = Dispatch[CpuBuilder, None]()
_PIXEL_BYTES = 16  # For each channel: its sum, and the lines of the image that pass through the cache.
_LEAST_PIXELS = 3  # In a tile. They share each register of weights.
_MOST_PIXELS_IN_WIDE_TILE = 4
_COMPACT_REGISTERS = 4  # Of sums.
_MOST_TAPS_IN_INT32 = 2**15  # Of 16 bits.
_SMALL_SUM = 2**22  # What `small_rounded_quotient` takes.
_MOST_TAPS_IN_FLOAT32 = 1024  # A longer running sum loses digits that a network then magnifies.


def padded_image(
    builder: CpuBuilder, windows: Windows, size: Shape, x: Expr, shape: Shape, fill: np.generic, spare: Pair = (0, 0)
) -> View:
    """A dense image of `fill`'s type, with `spare` lines and columns more than the windows need.

    `x` is of `shape`, or has its channels as two axes.
    """
    image = (*shape[:3], math.prod(shape[3:]))
    rows, columns = (
        (before, after + more) for (before, after), more in zip(windows.padding(image, size), spare, strict=True)
    )
    if x.dtype == fill.dtype and not any(rows + columns) and isinstance(x, Load) and isinstance(x.source, View):
        return builder.dense(builder.reshape(x.source, image))
    whole, inside = framed(builder, image, ((0, 0), rows, columns, (0, 0)), fill)
    target = inside.reshaped(shape)
    assert target, "A copy would be written in the image's place."
    builder.compute((target, x))
    return whole


class Slider:
    """The windows of a padded image, as tables of where each begins and where its taps lie."""

    def __init__(self, builder: CpuBuilder, windows: Windows, size: Shape, image: View, out: Shape) -> None:
        self._builder = builder
        self._channels = image.shape[3]
        self._x = builder.reshape(image, (-1,))
        shape, strides = windows.layout(out[1:3], size, image.shape, image.strides)
        self._origins = builder.grid(shape[:3], strides[:3])
        self.taps = builder.grid(shape[3:5], strides[3:5])
        cycles = self.taps.shape[0] * self._channels // parallelism.WINDOW_TAPS
        self.cost = RowCost(cycles, _PIXEL_BYTES * self._channels)

    def blocks(self) -> Iterator[Position]:
        return row_blocks(self._builder, self._origins.shape[0], self.cost)

    def sums(self, block: Position, weights: View | None, start: View) -> Expr:
        """Of a block of pixels, in `start`'s type."""
        sums = self._builder.empty((self._origins[block].shape[0], self._channels), start.dtype)
        self.run(block, weights, start, sums)
        return Load(sums)

    def run(
        self,
        block: Position,
        weights: View | None,
        start: View,
        out: View,
        bounds: Clamp = NO_CLAMP,
        takes_maximum: bool = False,
    ) -> None:
        """`out` has a row for each pixel of the block."""
        pixels, channels = _tile(self._builder.target, self._channels, start.itemsize)
        by_pixel, by_tile = (slide(takes_maximum, height, channels) for height in (1, pixels))
        low, high = bounds
        self._builder.call(
            choose_by_size(out.shape[0], pixels, by_pixel, by_tile),
            x=self._x,
            origins=self._origins[block],
            taps=self.taps,
            weights=weights,
            start=start,
            out=out,
            low=low,
            high=high,
        )


def _tile(target: Target, channels: int, itemsize: int) -> Pair:
    """Its pixels and channels: the widest that computes the fewest channels twice."""
    power_of_two = 2 ** (channels.bit_length() - 1)  # The largest that the channels fill.
    if target.compact:
        return 1, min(_COMPACT_REGISTERS * target.lanes, MOST_CHANNELS // 2, power_of_two)
    lanes = min(target.lanes, MOST_CHANNELS // 2)
    registers = 24 if target.is_aarch64 else 12  # For the sums: three quarters of NEON's, and of AVX2's.
    vectors = registers // 2 if itemsize == 8 else registers
    widest = min(channels, vectors // _LEAST_PIXELS * lanes)
    widths = [width for width in range(MOST_CHANNELS, 0, -lanes) if width <= widest]
    width = least_overlapping(channels, widths) if widths else min(power_of_two, lanes)
    if width <= lanes:
        return min(vectors, MOST_PIXELS), width
    return min(vectors // (width // lanes), _MOST_PIXELS_IN_WIDE_TILE), width


@RULES.handles(Pool)
def _pool(builder: CpuBuilder, node: Operation[Pool]) -> None:
    pool = node.operator
    is_long_sum = pool.reduction is Reduction.MEAN and math.prod(pool.size) > _MOST_TAPS_IN_FLOAT32
    for part in pool.by_axis(node) if is_long_sum and node.output.dtype.kind == "f" else [node]:
        _pool_at_once(builder, part)


def _pool_at_once(builder: CpuBuilder, node: Operation[Pool]) -> None:
    pool = node.operator
    x = builder.view(node.inputs[0])
    out = builder.output(node.output)
    channels = out.shape[3]
    fill = pool.reduction.identity(x.dtype)
    image = padded_image(builder, pool.windows, pool.size, Load(x), x.shape, fill)
    slider = Slider(builder, pool.windows, pool.size, image, out.shape)
    rows = builder.rows(out, channels)
    bounds = stored_range(pool.activation, node.output)
    if pool.reduction is Reduction.MAX:
        start = builder.constant(np.full(channels, fill))
        for block in slider.blocks():
            slider.run(block, None, start, rows[block], bounds, takes_maximum=True)
        return
    is_real = x.dtype.kind == "f"
    taps = slider.taps.shape[0]
    total = x.dtype if is_real else np.dtype(np.int32 if taps < _MOST_TAPS_IN_INT32 else np.int64)
    if image.shape == x.shape:  # Without padding, every window is whole.
        counts = builder.constant(np.array(math.prod(pool.size), total)).broadcast_to((rows.shape[0], 1))
    else:
        counts = builder.constant(np.broadcast_to(pool.pixels(node), (*out.shape[:3], 1)).reshape(-1, 1).astype(total))
    low, high = (bound.astype(total) for bound in bounds)
    if is_real:
        divide = functions.divide
    elif taps * 256**x.itemsize < _SMALL_SUM:
        divide = conversions.small_rounded_quotient
    else:
        divide = conversions.rounded_quotient
    start = builder.constant(np.zeros(channels, total))
    for block in slider.blocks():
        sums = slider.sums(block, None, start)
        builder.compute((rows[block], clamp(divide(sums, Load(counts[block])), low, high)))
