"""One small model for each operator, type and rank, whose file states its output's shape."""

import itertools

import numpy as np

import nnrun
from tools.builder import Quantization, Tensor, build, constant, op

TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
RANKS = (2, 4, 5, 6)
UNARY = "ABS NEG EXP LOG SQRT RSQRT SQUARE SIN FLOOR GELU RELU RELU6 ELU HARD_SWISH LEAKY_RELU ZEROS_LIKE LOGICAL_NOT"
BINARY = "ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV LOGICAL_AND"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD"


def _tensor(shape, dtype):
    return Tensor(shape, dtype, Quantization(1 / 64) if dtype in ("int8", "uint8", "int16") else None)


def _layers(dtype, rank):
    shape = (2,) * rank
    x, row = _tensor(shape, dtype), _tensor((2,), dtype)

    def like_x(name, *operands, shape=shape, **options):
        return name, op(name, *operands, shape=shape, dtype=dtype, quantization=x.quantization, **options)

    yield from (like_x(name, x) for name in UNARY.split())
    yield from (like_x(name, x, row) for name in BINARY.split())
    yield from ((name, op(name, x, row, shape=shape, dtype="bool")) for name in COMPARISONS.split())
    yield from (like_x(name, x, constant([0], "int32"), shape=shape[1:]) for name in REDUCTIONS.split())
    zeros, ones, twos = (constant([n] * rank, "int32") for n in range(3))
    yield like_x("BATCH_MATMUL", x, _tensor((2, 2), dtype))
    yield like_x("RESHAPE", x, constant([-1], "int32"), shape=(2**rank,))
    yield like_x("EXPAND_DIMS", x, constant(0, "int32"), shape=(1, *shape))
    yield like_x("TRANSPOSE", x, constant(np.arange(rank)[::-1], "int32"))
    yield like_x("SLICE", x, zeros, twos)
    yield like_x("STRIDED_SLICE", x, zeros, twos, ones)
    yield like_x("TILE", x, ones)
    yield like_x("REVERSE_V2", x, constant([0], "int32"))
    yield like_x("GATHER", x, constant([1, 0], "int32"))
    yield like_x("PAD", x, constant([[1, 0]] * rank, "int32"), shape=(3,) * rank)
    yield like_x("MIRROR_PAD", x, constant([[1, 0]] * rank, "int32"), shape=(3,) * rank)
    yield like_x("CONCATENATION", x, x, shape=(4, *shape[1:]))
    yield like_x("PACK", x, x, values_count=2, shape=(2, *shape))
    yield like_x("SPLIT", constant(0, "int32"), x, num_splits=1)
    yield like_x("SELECT_V2", _tensor((2,), "bool"), x, x)
    yield "CAST", op("CAST", x, shape=shape, dtype="float32")
    yield "ARG_MAX", op("ARG_MAX", x, constant(0, "int32"), shape=shape[1:], dtype="int32", output_type="INT32")


def taken_by(target):
    """A label and the file for each probe to which the target says yes."""
    for dtype, rank in itertools.product(TYPES, RANKS):
        for name, output in _layers(dtype, rank):
            content = build(output)
            if nnrun.validate(content, [target]).targets[target].verdict == "yes":
                yield f"{name} {dtype} of rank {rank}", content
