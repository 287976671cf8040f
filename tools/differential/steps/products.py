"""Steps with matrix products, and windows on images."""

import math
from typing import Any

import numpy as np

from nnrun.graph import Array
from tools.builder import Quantization, Tensor, constant, multi_op
from tools.builder.layers import float16_constant, random_weights
from tools.builder.quantized import quantized_bias, quantized_weights
from tools.differential.extents import Extent, Open, declared, derived, inserted, is_fixed, product, size_of, stored
from tools.differential.scope import Scope, Step, Value, apply
from tools.differential.steps.arithmetic import activation, function_of
from tools.differential.steps.views import reshaped, transposed


def _weights(scope: Scope, x: Value, values: Array, channel_axis: int | None) -> Tensor:
    if x.dtype == "int8" or (scope.has_hybrids and scope.chance(0.6)):
        return quantized_weights(values, axis=channel_axis)
    return float16_constant(values) if scope.chance(0.1) else constant(values)


def _layer(scope: Scope, operator: str, x: Value, weights: Tensor, shape: tuple[Extent, ...], **options: Any) -> Value:
    has_bias = operator != "FULLY_CONNECTED" or scope.chance(0.7)
    bias = quantized_bias(random_weights(size_of(shape[-1:]), seed=scope.seed()), x.tensor, weights)
    options |= activation(scope) | {"quantization": scope.quantization(x.dtype)}
    return apply(operator, x, weights, bias if has_bias else None, shape=shape, **options)


def dense(scope: Scope, x: Value) -> Value | None:
    *leading, depth = x.shape
    if x.dtype == "int32" or isinstance(depth, Open):
        return None
    units = scope.rng.choice([depth, scope.extent()]) if depth < 100 else scope.extent()
    weights = _weights(scope, x, random_weights(units, depth, seed=scope.seed()), scope.rng.choice([0, None]))
    keep = scope.chance(0.75)
    shape = (*leading, units) if keep else (product(1, *leading), units)
    return _layer(scope, "FULLY_CONNECTED", x, weights, shape, keep_num_dims=keep, asymmetric_quantize_inputs=True)


def unrolled(scope: Scope, x: Value) -> Value | None:
    """A recurrent layer that is written out step by step, with the same weights in each."""
    if x.dtype != "float32" or x.rank != 3 or not is_fixed(x.shape[1:]) or size_of(x.shape[1:2]) > 6:
        return None
    steps, depth = stored(x.shape[1:])
    units = scope.extent()
    weights, recurrent = (_weights(scope, x, random_weights(units, n, seed=scope.seed()), 0) for n in (depth, units))
    states: list[Value] = []
    for row in multi_op("UNPACK", x.tensor, outputs=[x.like(x.shape[::2]).tensor] * steps, num=steps, axis=1):
        y = apply("FULLY_CONNECTED", Value(row, x.shape[::2]), weights, None, shape=(x.shape[0], units))
        states.append(
            apply("TANH", apply("ADD", y, apply("FULLY_CONNECTED", states[-1], recurrent, None)) if states else y)
        )
    scope.values += states
    return apply("PACK", *states, axis=1, values_count=steps, shape=(x.shape[0], steps, units))


def batch_matmul(scope: Scope, x: Value) -> Value | None:
    if x.dtype == "int32" or x.rank < 2:
        return None
    adjoint_left = scope.chance(0.3)
    adjoint_right = scope.chance(0.5)
    rows, depth = x.shape[-2:][:: -1 if adjoint_left else 1]
    columns = scope.rng.choice([rows, depth, scope.extent()])
    batch = scope.rng.choice([x.shape[:-2], x.shape[:-2], (), tuple(scope.rng.choice([1, n]) for n in x.shape[:-2])])
    right = scope.operand(x, (*batch, *(depth, columns)[:: -1 if adjoint_right else 1]))
    growth = math.sqrt(size_of([depth]))
    options: dict[str, Any] = {"adj_x": adjoint_left, "adj_y": adjoint_right, "shape": (*x.shape[:-2], rows, columns)}
    if x.dtype == "int8":
        y = apply("BATCH_MATMUL", x, right, quantization=Quantization(0.031 * growth, 3), **options)
        return function_of("TANH", y)
    return apply("MUL", apply("BATCH_MATMUL", x, right, **options), 1 / growth)


def _masked(scope: Scope, scores: Value) -> Value:
    """Causally, so each row keeps its first key."""
    rows, columns = (apply("RANGE", 0, scope.size(n), 1, shape=(n,)) for n in scores.shape[-2:])
    rows = apply("EXPAND_DIMS", rows, 1, shape=(*rows.shape, 1))
    kept = apply("GREATER_EQUAL", rows, columns, dtype="bool", shape=scores.shape[-2:])
    if scope.chance(0.5):
        return apply("SELECT_V2", kept, scores, -1e9, dtype="float32", shape=scores.shape)
    return apply("ADD", scores, apply("SELECT_V2", kept, 0.0, -1e9, dtype="float32"))


def attention(scope: Scope, x: Value) -> Value | None:
    width = x.shape[-1]
    if x.dtype != "float32" or x.rank < 2 or isinstance(width, Open):
        return None
    length = scope.rng.choice([x.shape[-2], x.shape[-2], scope.extent()])
    parts = [x, *(scope.operand(x, (*x.shape[:-2], length, width)) for _ in range(2))]
    heads = scope.rng.choice([n for n in (1, 2, 3, 4) if width % n == 0]) if x.rank == 3 else 1
    if heads > 1:
        shapes = [(*part.shape[:2], heads, width // heads) for part in parts]
        split = (apply("RESHAPE", y, scope.sizes(shape), shape=shape) for y, shape in zip(parts, shapes, strict=True))
        parts = [transposed(part, [0, 2, 1, 3]) for part in split]
    queries, keys, values = parts
    scores = apply("BATCH_MATMUL", queries, keys, adj_y=True, shape=(*queries.shape[:-1], length))
    scores = apply("MUL", scores, (width // heads) ** -0.5)
    if scope.chance(0.2):
        scope.values.append(scores)
    shares = apply("SOFTMAX", _masked(scope, scores) if scope.chance(0.5) else scores, beta=1.0)
    y = apply("BATCH_MATMUL", shares, values, shape=queries.shape)
    return reshaped(scope, transposed(y, [0, 2, 1, 3]), x.shape) if heads > 1 else y


def _as_image(scope: Scope, x: Value) -> Value | None:
    """A sequence becomes an image of one row or one column."""
    if x.dtype == "int32" or x.rank < 3 or not is_fixed(x.shape[-1:]):
        return None
    axis = scope.rng.randint(1, 2)
    return x if x.rank == 4 else apply("EXPAND_DIMS", x, axis, shape=inserted(x.shape, axis, 1))


def _windows(scope: Scope, x: Value, spans: list[int]) -> tuple[tuple[Extent, ...], dict[str, Any]]:
    """The result's shape without its channels, and the options."""
    strides = scope.rng.choice([(1, 1), (1, 1), (1, 1), (2, 2), (1, 2), (3, 1)])
    fits = all(span <= (extent or 1) for span, extent in zip(spans, declared(x.shape)[1:3], strict=True))
    is_valid = fits and scope.chance(0.5)
    counts = (
        derived(lambda size, span, stride: (size - span) // stride + 1, extent, span if is_valid else 1, stride)
        for extent, span, stride in zip(x.shape[1:3], spans, strides, strict=True)
    )
    options = {"padding": "VALID" if is_valid else "SAME", "stride_h": strides[0], "stride_w": strides[1]}
    return (x.shape[0], *counts), options


def convolution(scope: Scope, x: Value) -> Value | None:
    if not (image := _as_image(scope, x)):
        return None
    depth = size_of(image.shape[-1:])
    size = scope.rng.choice([(1, 1), (3, 3), (3, 3), (1, 3), (3, 1), (2, 2), (5, 2)])
    dilation = scope.rng.choice([1, 1, 1, 2])
    leading, options = _windows(scope, image, [(n - 1) * dilation + 1 for n in size])
    options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
    if scope.chance(0.4):
        multiplier = scope.rng.choice([1, 1, 2])
        values = random_weights(depth * multiplier, math.prod(size), seed=scope.seed()).T.reshape(1, *size, -1)
        weights = _weights(scope, image, np.ascontiguousarray(values), 3)
        shape = (*leading, depth * multiplier)
        return _layer(scope, "DEPTHWISE_CONV_2D", image, weights, shape, depth_multiplier=multiplier, **options)
    channels = scope.rng.choice([min(depth, 48), scope.extent()])
    values = random_weights(channels, math.prod(size) * depth, seed=scope.seed()).reshape(channels, *size, depth)
    return _layer(scope, "CONV_2D", image, _weights(scope, image, values, 0), (*leading, channels), **options)


def pool(scope: Scope, x: Value) -> Value | None:
    if not (image := _as_image(scope, x)):
        return None
    height, width = scope.rng.choices([1, 2, 3], k=2)
    leading, options = _windows(scope, image, [height, width])
    options |= {"filter_height": height, "filter_width": width} | activation(scope)
    operator = scope.rng.choice(["AVERAGE_POOL_2D", "MAX_POOL_2D"])
    return apply(operator, image, shape=(*leading, image.shape[-1]), **options)


def enlarge(scope: Scope, x: Value) -> Value | None:
    if x.dtype == "int32" or x.rank != 4 or not is_fixed(x.shape[1:]):
        return None
    height, width, depth = stored(x.shape[1:])
    shape = x.shape[0], 2 * height, 2 * width, depth
    if scope.chance(0.5):
        operator = scope.rng.choice(["RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"])
        return apply(operator, x, stored(shape[1:3]), shape=shape, half_pixel_centers=scope.chance(0.5))
    channels = scope.extent()
    shape = *shape[:3], channels
    values = random_weights(channels, 9 * depth, seed=scope.seed()).reshape(channels, 3, 3, depth)
    weights = constant(values) if x.dtype == "float32" else quantized_weights(values, axis=0)
    return apply("TRANSPOSE_CONV", scope.sizes(shape), weights, x, shape=shape, padding="SAME", stride_h=2, stride_w=2)


STEPS: dict[Step, float] = {dense: 12, unrolled: 3, batch_matmul: 5, attention: 4, convolution: 10, pool: 4, enlarge: 3}
