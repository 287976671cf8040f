"""FULLY_CONNECTED and BATCH_MATMUL."""

from collections.abc import Sequence
from typing import Any

from nnrun.graph import Array, Operation, Shape, format_shape
from nnrun.ops.base import Operator, Refusal, broadcast, require_rank, require_same_type
from nnrun.ops.elementwise import activate


class FullyConnected(Operator):
    slots = "input weights bias?"

    def __init__(self, activation: str = "none", keep_dims: bool = False) -> None:
        self.activation, self.keep_dims = activation, keep_dims

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(*node.inputs)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        x, weights, bias = node.inputs
        require_rank(weights, 2, 2, "weights")
        units, depth = weights.shape
        if not depth or x.size % depth or (self.keep_dims and x.shape[-1:] != (depth,)):
            raise Refusal(f"its input {format_shape(x.shape)} does not consist of rows of {depth}, as its weights need")
        if bias and bias.size != units:
            raise Refusal(f"its bias has {bias.size} elements for {units} units")
        return [(*x.shape[:-1], units) if self.keep_dims else (x.size // depth, units)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        x, weights, bias = node.inputs
        sums = x.value.reshape(-1, weights.shape[1]) @ weights.value.T + (bias.value.ravel() if bias else 0)
        return [activate(self.activation, sums).reshape(node.output.shape)]

    def variant(self, node: Operation) -> str:
        return "" if self.activation == "none" else self.activation


def swap_last_axes(x: Any) -> Any:
    return x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


class BatchMatmul(Operator):
    slots = "left_operand right_operand"

    def __init__(self, adjoint_left: bool = False, adjoint_right: bool = False) -> None:
        self.adjoint_left, self.adjoint_right = adjoint_left, adjoint_right

    def check(self, node: Operation) -> None:
        super().check(node)
        require_same_type(*node.inputs)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        left, right = node.inputs
        require_rank(left, 2, 5, "left operand")
        require_rank(right, 2, 5, "right operand")
        rows, depth = left.shape[-2:][:: -1 if self.adjoint_left else 1]
        right_depth, columns = right.shape[-2:][:: -1 if self.adjoint_right else 1]
        if depth != right_depth:
            raise Refusal(f"it multiplies a matrix of {depth} columns by one of {right_depth} rows")
        return [(*broadcast([left.shape[:-2], right.shape[:-2]]), rows, columns)]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        left, right = (operand.value for operand in node.inputs)
        return [(left.mT if self.adjoint_left else left) @ (right.mT if self.adjoint_right else right)]

    def variant(self, node: Operation) -> str:
        return ", ".join(["adjoint left"] * self.adjoint_left + ["adjoint right"] * self.adjoint_right)
