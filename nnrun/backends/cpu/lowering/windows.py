"""Slides a window over each channel on its own. Pools are no more than that."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnrun.backends.cpu import cpu
from nnrun.backends.cpu.formula import Term, Value, clamp, compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.padding import framed
from nnrun.backends.cpu.lowering.tiles import row_blocks
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation, Shape
from nnrun.ops.elementwise import clamp_range, stored_range
from nnrun.ops.pooling import Pool
from nnrun.ops.windows import Windows


def padded_image(builder: Builder, windows: Windows, size: Shape, x: Value, shape: Shape, fill: np.generic) -> View:
    """A dense image of `fill`'s type. `x` is of `shape`, or has its channels as two axes."""
    image = (*shape[:3], int(np.prod(shape[3:])))
    padding = windows.padding(image, size)
    if isinstance(x, View) and x.dtype == fill.dtype and not np.any(padding):
        return builder.dense(builder.reshape(x, image))
    whole, inside = framed(builder, image, ((0, 0), *padding, (0, 0)), fill)
    compute(builder, (builder.reshape(inside, shape), x))
    return whole


class Slider:
    """The windows of a padded image, as tables of where each begins and where its taps lie."""

    def __init__(self, builder: Builder, windows: Windows, size: Shape, image: View, out: Shape) -> None:
        self.builder, self.channels = builder, image.shape[3]
        self.x = builder.reshape(image, (-1,))
        shape, strides = windows.layout(out[1:3], size, image.shape, image.strides)
        self.origins, self.taps = (View.of(_offsets(shape[axes], strides[axes])) for axes in (slice(3), slice(3, 5)))

    @property
    def pixel_work(self) -> float:
        return len(self.taps) * self.channels / 8

    def run_all(
        self, function: str, weights: View | None, start: View, out: View, bounds: tuple[Any, Any] = (None, None)
    ) -> None:
        for share in self.builder.shares(len(out), len(out) * self.pixel_work, 4):
            self.run(function, share, weights, start, out[share], bounds)

    def run(
        self,
        function: str,
        pixels: Any,
        weights: View | None,
        start: View,
        out: View,
        bounds: tuple[Any, Any] = (None, None),
    ) -> None:
        widest = min(self.channels, 2 * cpu.host().lanes * (1 if len(out) >= 4 else 2), 32)
        tile = 4 if len(out) >= 4 else 1, 1 << widest.bit_length() - 1
        operands: dict[str, Any] = {
            "x": self.x,
            "origins": self.origins[pixels],
            "taps": self.taps,
            "weights": weights,
            "start": start,
        }
        self.builder.call("windows.slide", function, *tile, **operands, out=out, low=bounds[0], high=bounds[1])

    def sums(self, weights: View | None, start: View) -> Iterator[tuple[Any, View]]:
        """Yields blocks of pixels, each with its sums in `start`'s type."""
        for block in row_blocks(self.builder, len(self.origins), 16 * start.itemsize * self.channels, self.pixel_work):
            sums = self.builder.empty((len(self.origins[block]), self.channels), start.dtype)
            self.run("add", block, weights, start, sums)
            yield block, sums


def _offsets(shape: Shape, strides: Shape) -> Any:
    return np.tensordot(strides, np.indices(shape, np.int64), 1).ravel()


def filled(count: int, value: np.generic) -> View:
    return View.of(np.full(count, value))


@lowers(Pool)
def pool(builder: Builder, node: Operation) -> None:
    operator, x, out = node.operator, builder.view(node.inputs[0]), builder.output(node.output)
    fill = clamp_range("none", x.dtype)[0] if operator.function == "max" else x.dtype.type(0)
    slider = Slider(
        builder,
        operator.windows,
        operator.size,
        padded_image(builder, operator.windows, operator.size, x, x.shape, fill),
        out.shape,
    )
    rows, bounds = builder.rows(out, slider.channels), stored_range(operator.activation, node.output)
    if operator.function == "max":
        slider.run_all("maximum", None, filled(slider.channels, fill), rows, tuple(map(x.dtype.type, bounds)))
        return
    total = np.float32 if x.dtype.kind == "f" else np.int32 if operator.size[0] * operator.size[1] < 2**15 else np.int64
    counts = View.of(np.broadcast_to(operator.pixels(node), (*out.shape[:3], 1)).reshape(-1, 1).astype(total))
    for block, sums in slider.sums(None, filled(slider.channels, total(0))):
        mean = Term("divide" if x.dtype.kind == "f" else "rounded_quotient", sums, counts[block])
        compute(builder, (rows[block], clamp(mean, *bounds)))
