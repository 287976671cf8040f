"""Depthwise convolutions, on the window kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.backends.cpu.formula import Term, Value, clamp, compute
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.elementwise import finish_activation
from nnrun.backends.cpu.lowering.linear import quantize_rows, requantized
from nnrun.backends.cpu.lowering.windows import Slider, filled, padded_image
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation
from nnrun.ops.convolution import Depthwise
from nnrun.ops.elementwise import stored_range
from nnrun.ops.products import Arithmetic, output_factors, weight_scales


def _converted(xp: Any, tensors: Sequence[Any], dtype: str, zero_point: int = 0, reinterpret: bool = False) -> Any:
    """Dense, in another type, less a zero point, and with all axes but the last as one."""
    x = xp.reshape(tensors[0], (-1, tensors[0].shape[-1] if tensors[0].ndim else 1))
    if isinstance(x, np.ndarray):
        return (x.view(np.int8) if reinterpret else x).astype(dtype, "C") - np.dtype(dtype).type(zero_point)
    converted = xp.empty(x.shape, dtype)
    compute(xp, (converted, Term("same", x.as_type(np.int8) if reinterpret else x, dtype=dtype) - zero_point))
    return converted


class _Layer:
    def __init__(self, builder: Builder, node: Operation) -> None:
        self.builder, self.node = builder, node
        self.x, self.weights, self.bias = node.inputs
        self.out, self.channels = builder.output(node.output), node.output.shape[3]
        self.rows = builder.rows(self.out, self.channels)
        self.bounds = stored_range(node.operator.activation, node.output)

    def _per_output(self, image: View) -> View:
        """Each channel, once for every output that it feeds."""
        return image[..., None].broadcast_to((*self.x.shape, self.channels // self.x.shape[3]))

    def _slider(self, image: Value, zero: np.generic) -> Slider:
        windows, size = self.node.operator.windows, self.weights.shape[1:3]
        shape = self._per_output(self.builder.view(self.x)).shape
        return Slider(
            self.builder, windows, size, padded_image(self.builder, windows, size, image, shape, zero), self.out.shape
        )

    def _filters(self, *conversion: Any) -> View:
        return self.builder.prepared(_converted, [self.weights], *conversion)

    def _bias(self, dtype: str) -> View:
        if not self.bias:
            return filled(self.channels, np.dtype(dtype).type(0))
        return self.builder.reshape(self.builder.prepared(_converted, [self.bias], dtype), (self.channels,))

    def in_floats(self) -> None:
        slider = self._slider(self._per_output(self.builder.view(self.x)), np.float32(0))
        slider.run_all("add", self._filters("float32"), self._bias("float32"), self.rows, self.bounds)

    def in_integers(self) -> None:
        x, weights, out = self.x, self.weights, self.node.output
        slider = self._slider(
            Term("same", self._per_output(self.builder.view(x)), dtype=np.int16) - x.zero_point, np.int16(0)
        )
        start = self._bias("int32" if x.dtype.itemsize == 1 and len(slider.taps) < 2**14 else "int64")
        for block, sums in slider.sums(self._filters("int16", weights.zero_point), start):
            compute(
                self.builder, (self.rows[block], requantized(sums, output_factors(x, weights, out), out, self.bounds))
            )

    def as_hybrid(self) -> None:
        builder, x = self.builder, self.x
        steps, sums = (
            builder.empty((x.shape[0], x.size // x.shape[0]), np.int16),
            builder.empty(self.out.shape, np.int32),
        )
        scales, zero_points = quantize_rows(builder, builder.rows(builder.view(x), steps.shape[1]), steps, True, 0)
        centred = Term(
            "subtract", self._per_output(builder.reshape(steps, x.shape)), zero_points[..., None, None, None]
        )
        filters, start = self._filters("int16", 0, True), filled(self.channels, np.int32(0))
        self._slider(centred, np.int16(0)).run_all("add", filters, start, builder.rows(sums, self.channels))
        factors = Term("multiply", scales[..., None, None], View.of(weight_scales(self.weights)))
        compute(
            builder,
            (self.out, clamp(Term("same", sums, dtype=np.float32) * factors + self._bias("float32"), *self.bounds)),
        )


@lowers(Depthwise)
def depthwise(builder: Builder, node: Operation) -> None:
    layer = _Layer(builder, node)
    forms = {
        Arithmetic.FLOAT: layer.in_floats,
        Arithmetic.INTEGER: layer.in_integers,
        Arithmetic.HYBRID: layer.as_hybrid,
    }
    forms[Arithmetic.of(layer.x, layer.weights)]()
    finish_activation(builder, node.operator.activation, layer.out)
