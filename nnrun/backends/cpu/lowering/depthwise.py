"""Depthwise convolutions, on the window kernel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.integer_linear import quantize_rows
from nnrun.backends.cpu.lowering.linear import Epilogue
from nnrun.backends.cpu.lowering.windows import Slider, padded_image
from nnrun.backends.cpu.weights import Stage, T
from nnrun.expr import Expr, Load, cast
from nnrun.graph import Dispatch, DType, Operation, Shape
from nnrun.ops.convolution import Depthwise
from nnrun.ops.products import Arithmetic, weight_scales
from nnrun.schedule.view import Position, View

RULES = Dispatch[CpuBuilder, None]()
_MOST_TAPS_IN_INT32 = 2**14  # Of bytes.


class _AsMatrix(NamedTuple):
    """Dense, in another type, less a zero point, and with all axes but the last as one."""

    dtype: DType
    zero_point: int = 0
    reinterpret: bool = False

    def __call__(self, stage: Stage[T], tensors: Sequence[T]) -> T:
        (tensor,) = tensors
        x = stage.reshape(tensor, (-1, tensor.shape[-1] if tensor.ndim else 1))
        stored = Load(x.view(np.int8) if self.reinterpret else x)
        return stage.convert(cast(stored, self.dtype) - self.dtype.type(self.zero_point), x)


class DepthwiseLayer:
    """Making one pads the image. `run` then gives any block of pixels."""

    def __init__(self, builder: CpuBuilder, node: Operation[Depthwise]) -> None:
        self._builder = builder
        self._node = node
        x, weights, _ = node.inputs
        self._arithmetic = Arithmetic.of(x, weights)
        self._epilogue = Epilogue.of(x, weights, node.output, node.operator.activation)
        image = builder.view(x)
        match self._arithmetic:
            case Arithmetic.FLOAT:
                self.slider = self._slider(self._per_output(image))
                self._filters = self._weights(np.float32)
                self._start = self._bias(np.float32)
            case Arithmetic.INTEGER:
                self._take_integers(image)
            case Arithmetic.HYBRID:
                images = builder.rows(image, x.size // x.shape[0])
                steps = builder.empty(images.shape, np.int16)
                self._scales, zero_points = quantize_rows(builder, images, steps, asymmetric=True, shift=0)
                zero_point = cast(Load(zero_points[..., None, None, None]), np.int16)
                self.slider = self._slider(self._per_output(builder.reshape(steps, x.shape)) - zero_point)
                self._filters = self._weights(np.int16, reinterpret=True)
                self._start = self._zeros(np.int32)

    def _take_integers(self, image: View) -> None:
        x, weights, _ = self._node.inputs
        is_narrow = x.dtype.itemsize == 1 and math.prod(weights.shape[1:3]) < _MOST_TAPS_IN_INT32
        self._start = self._bias(np.int32 if is_narrow else np.int64)
        if not self._builder.target.compact or weights.data is None:
            self.slider = self._slider(cast(self._per_output(image), np.int16) - np.int16(x.zero_point))
            self._filters = self._weights(np.int16, weights.zero_point)
            return
        # The image stays as it is stored, and the start makes up for its zero point.
        self.slider = self._slider(self._per_output(image), x.zero_point)
        self._filters = self._weights(np.int16 if weights.zero_point else weights.dtype, weights.zero_point)
        excess = self._filters.array.sum(0, np.int64) * x.zero_point
        self._start = self._builder.materialise(Load(self._start) - Load(excess.astype(self._start.dtype)))

    @property
    def _spread_shape(self) -> Shape:
        x = self._node.inputs[0]
        return *x.shape, self._node.output.shape[3] // x.shape[3]

    def _per_output(self, image: View) -> Expr:
        """Each channel, once for every output that it feeds."""
        return Load(image[..., None].broadcast_to(self._spread_shape))

    def _slider(self, image: Expr, fill: int = 0) -> Slider:
        windows = self._node.operator.windows
        size = self._node.inputs[1].shape[1:3]
        padded = padded_image(self._builder, windows, size, image, self._spread_shape, image.dtype.type(fill))
        return Slider(self._builder, windows, size, padded, self._node.output.shape)

    def _weights(self, dtype: DTypeLike, zero_point: int = 0, reinterpret: bool = False) -> View:
        return self._builder.prepared(_AsMatrix(np.dtype(dtype), zero_point, reinterpret), self._node.inputs[1:2])

    def _zeros(self, dtype: DTypeLike) -> View:
        return self._builder.constant(np.zeros(self._node.output.shape[3], dtype))

    def _bias(self, dtype: DTypeLike) -> View:
        if not (bias := self._node.inputs[2]):
            return self._zeros(dtype)
        return self._builder.reshape(self._builder.prepared(_AsMatrix(np.dtype(dtype)), [bias]), (-1,))

    def run(self, block: Position, out: View) -> None:
        """A hybrid layer gives its bare sums, for `scale`."""
        if self._arithmetic is Arithmetic.INTEGER:
            self._builder.compute((out, self._epilogue(self.slider.sums(block, self._filters, self._start))))
        elif self._arithmetic is Arithmetic.HYBRID:
            self.slider.run(block, self._filters, self._start, out)
        else:
            self.slider.run(block, self._filters, self._start, out, self._epilogue.bounds)
            self._epilogue.finish_in_place(self._builder, out)

    def scale(self, sums: View, out: View) -> None:
        factors = Load(self._scales[..., None, None]) * Load(weight_scales(self._node.inputs[1]))
        real = cast(Load(sums), np.float32) * factors + Load(self._bias(np.float32))
        self._builder.compute((out, self._epilogue(real)))


@RULES.handles(Depthwise)
def _depthwise(builder: CpuBuilder, node: Operation[Depthwise]) -> None:
    layer = DepthwiseLayer(builder, node)
    out = builder.output(node.output)
    is_hybrid = Arithmetic.of(*node.inputs[:2]) is Arithmetic.HYBRID
    results = builder.empty(out.shape, np.int32) if is_hybrid else out
    rows = builder.rows(results, out.shape[3])
    for block in layer.slider.blocks():
        layer.run(block, rows[block])
    if is_hybrid:
        layer.scale(results, out)
