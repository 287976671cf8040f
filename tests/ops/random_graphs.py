"""Seeded graphs that mix views, element-wise operators and matrix products.

A step takes a tensor, the tensors made so far and a random generator, and returns a new tensor. Steps keep
values of order 1 and ranks from 2 to 4, so any step can follow any other.
"""

import math
import random

from tests.harness import given
from tools.builder import Tensor, multi_op, op
from tools.builder.layers import dense

STEP_COUNT = 10


def random_graph(seed):
    """The outputs: the end of a chain, and every tensor that a fork left behind."""
    rng = random.Random(seed)
    tensors = [given(*(rng.randint(2, 7) for _ in range(rng.randint(2, 4))))]
    x = tensors[0]
    outputs = []
    for _ in range(STEP_COUNT):
        if len(tensors) > 1 and rng.random() < 0.15:
            outputs.append(x)
            x = rng.choice(tensors)
        x = rng.choice(VIEWS if rng.random() < 0.5 else ARITHMETIC)(x, tensors, rng)
        tensors.append(x)
    return [*outputs, x]


def transpose(x, tensors, rng):
    order = rng.sample(range(len(x.shape)), len(x.shape))
    return op("TRANSPOSE", x, order, shape=tuple(x.shape[axis] for axis in order))


def reshape(x, tensors, rng):
    shape = [math.prod(x.shape)]
    for _ in range(rng.randint(1, 3)):
        whole = shape.pop()
        factor = rng.choice([factor for factor in range(1, 8) if whole % factor == 0])
        shape += [factor, whole // factor]
    return op("RESHAPE", x, shape, shape=tuple(shape))


def strided_slice(x, tensors, rng):
    strides = [rng.choice([1, 1, 1, 2, -1, -2]) for _ in x.shape]
    skipped = [rng.randint(0, extent // 3) for extent in x.shape]
    begin = [skip if stride > 0 else -1 - skip for skip, stride in zip(skipped, strides, strict=True)]
    shape = tuple(len(range(n)[start::step]) for n, start, step in zip(x.shape, begin, strides, strict=True))
    return op("STRIDED_SLICE", x, begin, begin, strides, end_mask=2 ** len(shape) - 1, shape=shape)


def reverse(x, tensors, rng):
    return op("REVERSE_V2", x, [rng.randrange(len(x.shape))], shape=x.shape)


def split(x, tensors, rng):
    axis = rng.randrange(len(x.shape))
    count = next((count for count in (2, 3) if x.shape[axis] % count == 0), 1)
    part = Tensor(_resized(x.shape, axis, x.shape[axis] // count))
    return rng.choice(multi_op("SPLIT", axis, x, num_splits=count, outputs=[part] * count))


def concatenate(x, tensors, rng):
    axis = rng.randrange(len(x.shape))
    shape = _resized(x.shape, axis, 2 * x.shape[axis])
    return op("CONCATENATION", x, _same_shape(x, tensors, rng), axis=axis, shape=shape)


def unary(x, tensors, rng):
    return op(rng.choice(["GELU", "LOGISTIC", "TANH"]), x, shape=x.shape)


def binary(x, tensors, rng):
    broadcast = given(*(rng.choice([1, extent]) for extent in x.shape), low=-1, high=1)
    operands = rng.sample([x, rng.choice([broadcast, _same_shape(x, tensors, rng)])], 2)
    return op(rng.choice(["ADD", "MAXIMUM", "MUL", "SUB"]), *operands, shape=x.shape)


def softmax(x, tensors, rng):
    return op("SOFTMAX", x, beta=1.0, shape=x.shape)


def centre(x, tensors, rng):
    return op("SUB", x, op("MEAN", x, [rng.randrange(len(x.shape))], keep_dims=True), shape=x.shape)


def fully_connected(x, tensors, rng):
    return dense(x, rng.randint(1, 20), keep_num_dims=rng.random() < 0.7, seed=len(tensors))


def batch_matmul(x, tensors, rng):
    adj_x = rng.random() < 0.5
    adj_y = rng.random() < 0.5
    columns = rng.randint(1, 9)
    rows, depth = reversed(x.shape[-2:]) if adj_x else x.shape[-2:]
    bound = depth**-0.5
    y = given(*x.shape[:-2], *((columns, depth) if adj_y else (depth, columns)), low=-bound, high=bound)
    return op("BATCH_MATMUL", x, y, adj_x=adj_x, adj_y=adj_y, shape=(*x.shape[:-2], rows, columns))


VIEWS = [transpose, transpose, reshape, strided_slice, reverse, split, concatenate]
ARITHMETIC = [unary, binary, binary, softmax, centre, fully_connected, batch_matmul]


def _same_shape(x, tensors, rng):
    return rng.choice([tensor for tensor in tensors if tensor.shape == x.shape])


def _resized(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])
