"""Writes each layer twice, with the same weights: as TFLite's converters do, and as ONNX Runtime runs it best."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array
from tools.builder import Quantization, Tensor, constant, op, placeholder
from tools.builder.images import convolution
from tools.builder.layers import dense, random_weights
from tools.builder.quantized import quantized_dense, quantized_weights, scales_of

BYTES = Quantization(0.03, -3)
EPSILON = 1e-5


class Product(NamedTuple):
    """A float matrix product that a network must do `times` in turn, with the same right operand."""

    rows: int
    depth: int
    columns: int
    times: int = 1


class OnnxNode(NamedTuple):
    operator: str  # After its domain, if it has one.
    inputs: Sequence[str]
    output: str
    attributes: dict[str, Any]


@dataclass
class OnnxGraph:
    """Plain data, so that the networks can be built where ONNX is not installed."""

    inputs: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    nodes: list[OnnxNode] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def input(self, values: Array) -> str:
        name = f"input_{len(self.inputs)}"
        self.inputs[name] = np.ascontiguousarray(values)
        return name

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand is a name, or a constant's values."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self.nodes.append(OnnxNode(operator, names, f"value_{len(self.nodes)}", attributes))
        return self.nodes[-1].output

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.asarray(values)
        return name


def shape_of(x: Tensor) -> tuple[int, ...]:
    return tuple(map(int, np.array(x.shape)))


def _values(x: Tensor) -> Array:
    assert x.data
    return np.frombuffer(x.data, x.dtype).reshape(shape_of(x))


def _parameters(layer: Tensor) -> list[Tensor]:
    """Its weights, and its bias if it has one."""
    assert layer.producer
    return [x for x in layer.producer.inputs[1:] if x]


def _scaled(weights: Tensor, values: Array) -> list[Any]:
    """With their scales and zero points. Signed weights are the fast ones, though without VNNI their sums saturate."""
    scales = scales_of(weights).astype(np.float32).squeeze()
    return [values, scales, np.zeros_like(scales, np.int8)]


class Twins:
    """A network under construction. `precision` is "float", "hybrid" (int8 weights) or "int8"."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.inputs: list[Array] = []
        self.products: list[Product] = []
        self.onnx = OnnxGraph()
        self.names: dict[Tensor, str] = {}
        self._rectified: set[Tensor] = set()
        self._seeds = itertools.count()
        self._rng = np.random.default_rng(0)

    def given(self, values: Array, is_image: bool = False) -> Tensor:
        """An input with these values. ONNX has an image's channels first, and prefers unsigned bytes."""
        is_stored = values.dtype == np.int8
        x = placeholder(*values.shape, dtype=values.dtype.name, quantization=BYTES if is_stored else None)
        self.inputs.append(values)
        values = values.view(np.uint8) ^ 128 if is_stored else values
        self.names[x] = self.onnx.input(values.transpose(0, 3, 1, 2) if is_image else values)
        return x

    def random(self, *shape: int, is_image: bool = False) -> Tensor:
        values = self._rng.uniform(-1, 1, shape).astype(np.float32)
        return self.given((values * 30).astype(np.int8) if self.precision == "int8" else values, is_image)

    def _twin(self, result: Tensor, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        operands = tuple(self.names[x] if isinstance(x, Tensor) else x for x in operands)
        self.names[result] = self.onnx.node(operator, *operands, **attributes)
        return result

    def _range(self, x: Tensor) -> list[Any]:
        """ONNX's integer operators have no activation. A zero point of 0 does what RELU does."""
        return [np.float32(scales_of(x)[0]), np.uint8(0 if x in self._rectified else np.add(BYTES.zero_point, 128))]

    def _activation(self, y: Tensor, relu: bool) -> Tensor:
        """Call it on an integer result before its twin is written, and on a float one after."""
        if relu and y.quantization:
            self._rectified.add(y)
        return self._twin(y, "Relu", y) if relu and not y.quantization else y

    def dense(self, x: Tensor, units: int, *, bias: bool = True, relu: bool = False) -> Tensor:
        *leading, depth = shape_of(x)
        self.products.append(Product(int(np.prod(leading)), depth, units))
        options: dict[str, Any] = {"seed": next(self._seeds), "fused_activation_function": "RELU" if relu else "NONE"}
        if self.precision == "int8":
            y = self._activation(quantized_dense(x, units, **options), relu)
            weights, biases = _parameters(y)
            operands = x, *self._range(x), *_scaled(weights, _values(weights).T), _values(biases), *self._range(y)
            return self._twin(y, "com.microsoft.QGemm", *operands)
        if self.precision == "hybrid":
            options["store"] = lambda values: quantized_weights(values, axis=0) if values.ndim > 1 else constant(values)
            options["asymmetric_quantize_inputs"] = True
        y = dense(x, units, bias=bias, keep_num_dims=len(leading) > 1, **options)
        weights, *others = _parameters(y)
        if self.precision == "hybrid":
            operands = x, *_scaled(weights, _values(weights).T), *map(_values, others)
            self._twin(y, "com.microsoft.DynamicQuantizeMatMul", *operands)
        else:
            self._twin(y, "MatMul", x, _values(weights).T)
            for biases in others:
                self._twin(y, "Add", y, _values(biases))
        return self._activation(y, relu)

    def convolution(self, x: Tensor, size: int, *, depthwise: bool = False, relu: bool = True) -> Tensor:
        """It keeps the image's shape."""
        _, height, width, channels = shape_of(x)
        groups = channels if depthwise else 1
        self.products.append(Product(height * width, size * size * channels // groups, channels))
        y = convolution(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            x,
            channels,
            (size, size),
            weight_type=None if self.precision == "float" else "int8",
            per_channel=True,
            shape=x.shape,
            fused_activation_function="RELU" if relu else "NONE",
        )
        weights, biases = _parameters(y)
        filters = _values(weights).transpose((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        window = {"group": groups, "kernel_shape": [size] * 2, "pads": [size // 2] * 4}
        if self.precision == "float":
            return self._activation(self._twin(y, "Conv", x, filters, _values(biases), **window), relu)
        self._activation(y, relu)
        operands = x, *self._range(x), *_scaled(weights, filters), *self._range(y), _values(biases)
        return self._twin(y, "QLinearConv", *operands, **window)

    def add(self, a: Tensor, b: Tensor, *, relu: bool = False) -> Tensor:
        activation = "RELU" if relu else "NONE"
        y = op("ADD", a, b, shape=a.shape, quantization=a.quantization, fused_activation_function=activation)
        if self.precision != "int8":
            return self._activation(self._twin(y, "Add", a, b), relu)
        self._activation(y, relu)
        return self._twin(y, "com.microsoft.QLinearAdd", a, *self._range(a), b, *self._range(b), *self._range(y))

    def multiply(self, a: Tensor, b: Tensor | np.float32) -> Tensor:
        return self._twin(op("MUL", a, b, shape=a.shape), "Mul", a, b)

    def gelu(self, x: Tensor) -> Tensor:
        return self._twin(op("GELU", x, shape=x.shape), "com.microsoft.Gelu", x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._twin(op("LOGISTIC", x, shape=x.shape), "Sigmoid", x)

    def softmax(self, x: Tensor) -> Tensor:
        return self._twin(op("SOFTMAX", x, shape=x.shape, beta=1.0), "Softmax", x)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self._twin(op("RESHAPE", x, shape, shape=shape), "Reshape", x, np.array(shape, np.int64))

    def transpose(self, x: Tensor, *order: int) -> Tensor:
        shape = tuple(shape_of(x)[axis] for axis in order)
        return self._twin(op("TRANSPOSE", x, order, shape=shape), "Transpose", x, perm=order)

    def matmul(self, a: Tensor, b: Tensor, *, transposed: bool = False, needed: int | None = None) -> Tensor:
        """`needed` is how many of the rows of `b` a mask leaves, which is all that the roofline counts."""
        *batch, rows, _ = shape_of(a)
        length, width = shape_of(b)[-2:]
        sizes = (width, needed or length) if transposed else (needed or length, width)
        self.products += [Product(rows, *sizes)] * int(np.prod(batch))
        y = op("BATCH_MATMUL", a, b, adj_y=transposed, shape=(*batch, rows, length if transposed else width))
        return self._twin(y, "com.microsoft.FusedMatMul", a, b, transB=int(transposed))

    def norm(self, x: Tensor, *, centred: bool) -> Tensor:
        """Layer normalisation, or RMS normalisation if it is not centred."""
        *leading, width = shape_of(x)
        narrow = (*leading, 1)

        def mean(values: Tensor) -> Tensor:
            return op("MEAN", values, [len(leading)], keep_dims=True, shape=narrow)

        gain, offset = random_weights(2, width, seed=self._rng) + np.array([[1], [0]], np.float32)
        y = op("SUB", x, mean(x), shape=x.shape) if centred else x
        variance = op("ADD", mean(op("MUL", y, y, shape=x.shape)), EPSILON, shape=narrow)
        y = op("MUL", op("MUL", y, op("RSQRT", variance, shape=narrow), shape=x.shape), gain, shape=x.shape)
        if centred:
            y = op("ADD", y, offset, shape=x.shape)
            return self._twin(y, "LayerNormalization", x, gain, offset, epsilon=EPSILON)
        return self._twin(y, "SimplifiedLayerNormalization", x, gain, epsilon=EPSILON)

    def update(self, cache: Tensor, entry: Tensor, position: Tensor) -> Tensor:
        """The cache is [batch, heads, length, width]."""
        start = op("CONCATENATION", [0, 0], position, [0], axis=0, shape=(4,))
        y = op("DYNAMIC_UPDATE_SLICE", cache, entry, start, shape=cache.shape)
        places = self.onnx.node("Expand", self.names[position], np.array(entry.shape, np.int64))
        return self._twin(y, "ScatterElements", cache, places, entry, axis=2)
