"""FULLY_CONNECTED and BATCH_MATMUL."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nnrun.expr import Load, evaluate
from nnrun.expr.activations import Activation
from nnrun.graph import (
    ABSENT,
    Array,
    Axes,
    Flattened,
    Node,
    Operand,
    ParallelAxis,
    Refusal,
    Shape,
    constant,
    format_shape,
)
from nnrun.graph.types import FLOAT
from nnrun.ops.arranging import X
from nnrun.ops.axes import across_last, aligned, stacked_on_all
from nnrun.ops.base import TensorOperator, describe
from nnrun.ops.checks import broadcast, require_bias, require_rank, require_same_type, require_type
from nnrun.ops.products import (
    PRODUCT_ELEMENTS,
    check_product,
    integer_product,
    layer_output,
    quantize_rows,
    real_product,
    require_scales,
    weight_scales,
)
from nnrun.records import frozen


def dense(x: Operand, weights: Operand, bias: Operand, out: Operand, activation: Activation, asymmetric: bool) -> Array:
    if x.dtype.kind == "f":
        sums = real_product(x.value, weights, asymmetric, bias)
    else:
        sums = integer_product(x.value, x.zero_point, weights, bias)
    return evaluate(layer_output(Load(sums), x, weights, out, activation))


@frozen()
class FullyConnected(TensorOperator):
    activation: Activation = Activation.NONE
    keep_dims: bool = False
    asymmetric: bool = True  # How a hybrid layer quantises its input.

    input_names = "input weights bias?"
    elements = PRODUCT_ELEMENTS

    def check(self, node: Node) -> None:
        x, weights, bias = node.inputs
        check_product(x, weights, bias, node.output, self.activation)

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, weights, bias = node.inputs[:3]
        require_rank(weights, 2, 2, "weights")
        units, depth = weights.shape
        if not depth or x.size % depth or (self.keep_dims and x.shape[-1:] != (depth,)):
            raise Refusal(f"its input {format_shape(x.shape)} does not consist of rows of {depth}, as its weights need")
        require_scales(weights, units)
        require_bias(bias, units, "units")
        return [(*x.shape[:-1], units) if self.keep_dims else (x.size // depth, units)]

    def axes(self, node: Node) -> Axes:
        if self.keep_dims:
            return across_last(node)
        return Axes([ParallelAxis({0: Flattened(node.inputs[1].shape[1])}, (0,))])

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, weights, bias = node.inputs
        rows = x.holding(x.value.reshape(-1, weights.shape[1]))
        return [dense(rows, weights, bias, node.output, self.activation, self.asymmetric).reshape(node.output.shape)]

    def multiply_adds(self, node: Node) -> int:
        return node.output.size * node.inputs[1].shape[1]

    def variant(self, node: Node) -> str:
        return "" if self.activation is Activation.NONE else self.activation.value


@frozen()
class EncodedFullyConnected(FullyConnected):
    """Floats by constant weights that stay as the file has them: float16, or int8 with a scale for each unit.

    With `block_scales`, each unit's weights are from -8 to 7, and have a scale for each block of `BLOCK`, or of a
    multiple. The rows are then rounded to 8 bits, as a hybrid layer's are.
    """

    BLOCK: ClassVar[int] = 32
    input_names = "input weights bias? block_scales?"

    def check(self, node: Node) -> None:
        x, _, bias, _ = node.inputs
        require_type(x, FLOAT)
        require_same_type(x, bias, node.output)

    @staticmethod
    def real_weights(weights: Operand, block_scales: Operand) -> Array:
        real = weights.value.astype(np.float32)
        if block_scales:
            return (real.reshape(*block_scales.shape, -1) * block_scales.value[..., None]).reshape(real.shape)
        return real * weight_scales(weights)[:, None] if weights.quantization else real

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, weights, bias, block_scales = node.inputs
        if block_scales:
            steps, scales = quantize_rows(x.value.reshape(-1, weights.shape[1]), asymmetric=True)
            x = x.holding(steps.astype(np.float32) * scales)
        decoded = constant(self.real_weights(weights, block_scales), x.dtype)
        return super().evaluate(node.with_inputs([x, decoded, bias]))


def _matrix_shape(x: Operand, adjoint: bool) -> tuple[int, int]:
    rows, columns = x.shape[-2:]
    return (columns, rows) if adjoint else (rows, columns)


def swap_last_axes(x: X) -> X:
    return x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@frozen()
class BatchMatmul(TensorOperator):
    adjoint_left: bool = False
    adjoint_right: bool = False

    input_names = "left_operand right_operand"
    elements = PRODUCT_ELEMENTS

    def check(self, node: Node) -> None:
        left, right = node.inputs
        if node.output.dtype == np.int32:  # The raw product, whatever the zero points.
            require_type(left, ("int8", "int32"), "left operand")
            require_same_type(left, right)
        else:
            check_product(left, right, ABSENT, node.output, channel_axis=right.rank - (2 if self.adjoint_right else 1))

    def shapes(self, node: Node) -> Sequence[Shape]:
        left, right = node.inputs
        require_rank(left, 2, 5, "left operand")
        require_rank(right, 2, 5, "right operand")
        rows, depth = _matrix_shape(left, self.adjoint_left)
        right_depth, columns = _matrix_shape(right, self.adjoint_right)
        if depth != right_depth:
            raise Refusal(f"it multiplies a matrix of {depth} columns by one of {right_depth} rows")
        require_scales(right, columns)
        return [(*broadcast([left.shape[:-2], right.shape[:-2]]), rows, columns)]

    def axes(self, node: Node) -> Axes:
        left, right = node.inputs
        rank = node.output.rank
        parallel = [aligned(node, axis) for axis in range(rank - 2)]
        parallel.append(ParallelAxis({0: left.rank - (1 if self.adjoint_left else 2)}, (rank - 2,)))
        if right.is_per_channel:
            return Axes(parallel, broadcasts=True)
        parallel.append(ParallelAxis({1: right.rank - (2 if self.adjoint_right else 1)}, (rank - 1,)))
        return Axes(parallel, broadcasts=True, stacked=stacked_on_all(node))

    def evaluate(self, node: Node) -> Sequence[Array]:
        left, right = node.inputs
        if self.adjoint_left:
            left = left.holding(left.value.mT)
        if not self.adjoint_right:
            right = right.holding(right.value.mT)
        if node.output.dtype == np.int32:
            return [left.value.astype(np.int32) @ right.value.mT]
        return [dense(left, right, ABSENT, node.output, Activation.NONE, asymmetric=True)]

    def multiply_adds(self, node: Node) -> int:
        return node.output.size * _matrix_shape(node.inputs[0], self.adjoint_left)[1]

    def variant(self, node: Node) -> str:
        return describe({"adjoint left": self.adjoint_left, "adjoint right": self.adjoint_right})
