"""FULLY_CONNECTED and BATCH_MATMUL."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import ABSENT, Array, Operand, Operation, Shape, format_shape
from nnrun.ops.base import Operator, Refusal, broadcast, require_rank, require_same_type, require_type
from nnrun.ops.products import (
    PRODUCT_TYPES,
    centred,
    check_product,
    finish,
    integer_product,
    real_product,
    require_scales,
)


def dense(x: Operand, weights: Operand, bias: Operand, out: Operand, activation: str, asymmetric: bool) -> Array:
    if x.dtype.kind == "f":
        sums = real_product(x.value, weights, asymmetric) + (bias.value.ravel() if bias else 0)
    else:
        sums = integer_product(centred(x), weights, bias)
    return finish(sums, x, weights, out, activation)


class FullyConnected(Operator):
    slots = "input weights bias?"
    types = PRODUCT_TYPES

    def __init__(self, activation: str = "none", keep_dims: bool = False, asymmetric: bool = True) -> None:
        self.activation, self.keep_dims = activation, keep_dims
        self.asymmetric = asymmetric  # How a hybrid layer quantises its input.

    def check(self, node: Operation) -> None:
        x, weights, bias = node.inputs
        check_product(x, weights, bias, node.output, self.activation)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, weights, bias = node.inputs
        require_rank(weights, 2, 2, "weights")
        units, depth = weights.shape
        if not depth or x.size % depth or (self.keep_dims and x.shape[-1:] != (depth,)):
            raise Refusal(f"its input {format_shape(x.shape)} does not consist of rows of {depth}, as its weights need")
        require_scales(weights, units)
        if bias and bias.size != units:
            raise Refusal(f"its bias has {bias.size} elements for {units} units")
        return [(*x.shape[:-1], units) if self.keep_dims else (x.size // depth, units)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, weights, bias = node.inputs
        rows = x.holding(x.value.reshape(-1, weights.shape[1]))
        return [dense(rows, weights, bias, node.output, self.activation, self.asymmetric).reshape(node.output.shape)]

    def variant(self, node: Operation) -> str:
        return "" if self.activation == "none" else self.activation


def swap_last_axes(x: Any) -> Any:
    return x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


class BatchMatmul(Operator):
    slots = "left_operand right_operand"
    types = PRODUCT_TYPES

    def __init__(self, adjoint_left: bool = False, adjoint_right: bool = False) -> None:
        self.adjoint_left, self.adjoint_right = adjoint_left, adjoint_right

    def check(self, node: Operation) -> None:
        left, right = node.inputs
        if node.output.dtype == np.int32:  # The raw product, whatever the zero points.
            require_type(left, ("int8", "int32"), "left operand")
            require_same_type(left, right)
        else:
            check_product(left, right, ABSENT, node.output, channel_axis=right.rank - 1 - self.adjoint_right)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        left, right = node.inputs
        require_rank(left, 2, 5, "left operand")
        require_rank(right, 2, 5, "right operand")
        rows, depth = left.shape[-2:][:: -1 if self.adjoint_left else 1]
        right_depth, columns = right.shape[-2:][:: -1 if self.adjoint_right else 1]
        if depth != right_depth:
            raise Refusal(f"it multiplies a matrix of {depth} columns by one of {right_depth} rows")
        require_scales(right, columns)
        return [(*broadcast([left.shape[:-2], right.shape[:-2]]), rows, columns)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        left, right = node.inputs
        left, right = (
            left.holding(left.value.mT) if self.adjoint_left else left,
            right if self.adjoint_right else right.holding(right.value.mT),
        )
        if node.output.dtype == np.int32:
            return [left.value.astype(np.int32) @ right.value.mT]
        return [dense(left, right, ABSENT, node.output, "none", asymmetric=True)]

    def variant(self, node: Operation) -> str:
        return ", ".join(["adjoint left"] * self.adjoint_left + ["adjoint right"] * self.adjoint_right)
