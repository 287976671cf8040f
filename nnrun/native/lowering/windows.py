"""Depthwise convolutions and pools, which share a kernel."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nnrun.graph import Operation, Shape
from nnrun.native import cpu
from nnrun.native.formula import Term, Value, clamp, compute
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.native.lowering.elementwise import finish_activation
from nnrun.native.lowering.linear import quantize_rows, requantized
from nnrun.native.lowering.padding import framed
from nnrun.native.lowering.tiles import row_blocks
from nnrun.native.view import View
from nnrun.ops.convolution import Depthwise
from nnrun.ops.elementwise import clamp_range, stored_range
from nnrun.ops.pooling import Pool
from nnrun.ops.products import Arithmetic, output_factors, weight_scales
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


def _filled(count: int, value: np.generic) -> View:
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
        slider.run_all("maximum", None, _filled(slider.channels, fill), rows, tuple(map(x.dtype.type, bounds)))
        return
    total = np.float32 if x.dtype.kind == "f" else np.int32 if operator.size[0] * operator.size[1] < 2**15 else np.int64
    counts = View.of(np.broadcast_to(operator.pixels(node), (*out.shape[:3], 1)).reshape(-1, 1).astype(total))
    for block, sums in slider.sums(None, _filled(slider.channels, total(0))):
        mean = Term("divide" if x.dtype.kind == "f" else "rounded_quotient", sums, counts[block])
        compute(builder, (rows[block], clamp(mean, *bounds)))


def _converted(xp: Any, tensors: Sequence[Any], dtype: str, zero_point: int = 0, reinterpret: bool = False) -> Any:
    """Dense, in another type, less a zero point, and with all axes but the last as one."""
    x = xp.reshape(tensors[0], (-1, tensors[0].shape[-1] if tensors[0].ndim else 1))
    if isinstance(x, np.ndarray):
        return (x.view(np.int8) if reinterpret else x).astype(dtype, "C") - np.dtype(dtype).type(zero_point)
    converted = xp.empty(x.shape, dtype)
    compute(xp, (converted, Term("same", x.as_type(np.int8) if reinterpret else x, dtype=dtype) - zero_point))
    return converted


@lowers(Depthwise)
def depthwise(builder: Builder, node: Operation) -> None:
    operator, (x, weights, bias), out = node.operator, node.inputs, builder.output(node.output)
    arithmetic, size, channels = Arithmetic.of(x, weights), weights.shape[1:3], out.shape[3]
    shape = (*x.shape, channels // x.shape[3])
    rows, bounds = builder.rows(out, channels), stored_range(operator.activation, node.output)

    def prepared(operand: Any, dtype: str, *more: Any) -> View:
        return (
            builder.prepared(_converted, [operand], dtype, *more)
            if operand
            else _filled(channels, np.dtype(dtype).type(0))[None]
        )

    def slider(value: Value, zero: np.generic) -> Slider:
        return Slider(
            builder,
            operator.windows,
            size,
            padded_image(builder, operator.windows, size, value, shape, zero),
            out.shape,
        )

    def start(dtype: str) -> View:
        return builder.reshape(prepared(bias, dtype), (channels,))

    def per_output(view: View) -> View:
        return view[..., None].broadcast_to(shape)

    if arithmetic is Arithmetic.FLOAT:
        slider(per_output(builder.view(x)), np.float32(0)).run_all(
            "add", prepared(weights, "float32"), start("float32"), rows, bounds
        )
    elif arithmetic is Arithmetic.INTEGER:
        source = Term("same", per_output(builder.view(x)), dtype=np.int16) - x.zero_point
        filters, factors = prepared(weights, "int16", weights.zero_point), output_factors(x, weights, node.output)
        for block, sums in slider(source, np.int16(0)).sums(
            filters, start("int32" if x.dtype.itemsize == 1 and weights.size < channels << 14 else "int64")
        ):
            compute(builder, (rows[block], requantized(sums, factors, node.output, bounds)))
    else:
        steps = builder.empty((x.shape[0], x.size // x.shape[0]), np.int16)
        scales, zero_points = quantize_rows(builder, builder.rows(builder.view(x), steps.shape[1]), steps, True, 0)
        source = Term("subtract", per_output(builder.reshape(steps, x.shape)), zero_points[..., None, None, None])
        sums = builder.empty(out.shape, np.int32)
        slider(source, np.int16(0)).run_all(
            "add",
            prepared(weights, "int16", 0, True),
            _filled(channels, np.int32(0)),
            builder.rows(sums, channels),
        )
        real = Term("same", sums, dtype=np.float32) * Term(
            "multiply", scales[..., None, None], View.of(weight_scales(weights))
        )
        compute(builder, (out, clamp(real + start("float32"), *bounds)))
    finish_activation(builder, operator.activation, out)
