"""Depthwise convolutions, on the window kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.linear import Epilogue, quantize_rows
from nnrun.backends.cpu.lowering.windows import Slider, padded_image
from nnrun.backends.cpu.weights import Stage, T
from nnrun.expr import Expr, Load, cast
from nnrun.graph import Dispatch, DType, Operation
from nnrun.ops.convolution import Depthwise
from nnrun.ops.products import Arithmetic, weight_scales
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()
_MOST_TAPS_IN_INT32 = 2**14  # Of bytes.


class _Rows(NamedTuple):
    """Dense, in another type, less a zero point, and with all axes but the last as one."""

    dtype: DType
    zero_point: int = 0
    reinterpret: bool = False

    def __call__(self, stage: Stage[T], tensors: Sequence[T]) -> T:
        (tensor,) = tensors
        x = stage.reshape(tensor, (-1, tensor.shape[-1] if tensor.ndim else 1))
        stored = Load(x.view(np.int8) if self.reinterpret else x)
        return stage.convert(cast(stored, self.dtype) - self.dtype.type(self.zero_point), x)


class _Depthwise:
    def __init__(self, builder: CpuBuilder, node: Operation[Depthwise]) -> None:
        self.builder = builder
        self.windows = node.operator.windows
        self.x, self.weights, self.bias = node.inputs
        self.out = builder.output(node.output)
        self.channels = node.output.shape[3]
        self.rows = builder.rows(self.out, self.channels)
        self.spread_shape = (*self.x.shape, self.channels // self.x.shape[3])
        self.epilogue = Epilogue.of(self.x, self.weights, node.output, node.operator.activation)

    def _per_output(self, image: View) -> Expr:
        """Each channel, once for every output that it feeds."""
        return Load(image[..., None].broadcast_to(self.spread_shape))

    def _slider(self, image: Expr) -> Slider:
        size = self.weights.shape[1:3]
        padded = padded_image(self.builder, self.windows, size, image, self.spread_shape, image.dtype.type(0))
        return Slider(self.builder, self.windows, size, padded, self.out.shape)

    def _filters(self, dtype: DTypeLike, zero_point: int = 0, reinterpret: bool = False) -> View:
        return self.builder.prepared(_Rows(np.dtype(dtype), zero_point, reinterpret), [self.weights])

    def _zeros(self, dtype: DTypeLike) -> View:
        return self.builder.constant(np.zeros(self.channels, dtype))

    def _start(self, dtype: DTypeLike) -> View:
        if not self.bias:
            return self._zeros(dtype)
        return self.builder.reshape(self.builder.prepared(_Rows(np.dtype(dtype)), [self.bias]), (self.channels,))

    def in_floats(self) -> None:
        slider = self._slider(self._per_output(self.builder.view(self.x)))
        slider.run(self._filters(np.float32), self._start(np.float32), self.rows, self.epilogue.bounds)
        self.epilogue.finish_in_place(self.builder, self.out)

    def in_integers(self) -> None:
        stored = cast(self._per_output(self.builder.view(self.x)), np.int16)
        slider = self._slider(stored - np.int16(self.x.zero_point))
        is_narrow = self.x.dtype.itemsize == 1 and slider.taps.shape[0] < _MOST_TAPS_IN_INT32
        start = self._start(np.int32 if is_narrow else np.int64)
        for block, sums in slider.sums(self._filters(np.int16, self.weights.zero_point), start):
            self.builder.compute((self.rows[block], self.epilogue(sums)))

    def as_hybrid(self) -> None:
        builder = self.builder
        images = builder.rows(builder.view(self.x), self.x.size // self.x.shape[0])
        steps = builder.empty(images.shape, np.int16)
        scales, zero_points = quantize_rows(builder, images, steps, asymmetric=True, shift=0)
        zero_point = cast(Load(zero_points[..., None, None, None]), np.int16)
        slider = self._slider(self._per_output(builder.reshape(steps, self.x.shape)) - zero_point)
        sums = builder.empty(self.out.shape, np.int32)
        slider.run(self._filters(np.int16, reinterpret=True), self._zeros(np.int32), builder.rows(sums, self.channels))
        factors = Load(scales[..., None, None]) * Load(weight_scales(self.weights))
        real = cast(Load(sums), np.float32) * factors + Load(self._start(np.float32))
        builder.compute((self.out, self.epilogue(real)))


@RULES.handles(Depthwise)
def _depthwise(builder: CpuBuilder, node: Operation[Depthwise]) -> None:
    layer = _Depthwise(builder, node)
    match Arithmetic.of(layer.x, layer.weights):
        case Arithmetic.FLOAT:
            layer.in_floats()
        case Arithmetic.INTEGER:
            layer.in_integers()
        case Arithmetic.HYBRID:
            layer.as_hybrid()
