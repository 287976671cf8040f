"""Operators that combine the elements along axes."""

import enum
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nnrun.expr import Expr, Function, Load, evaluate, functions
from nnrun.expr.activations import Activation
from nnrun.expr.fixed_point import Rescale, rescale, wide
from nnrun.expr.numpy_renderer import call
from nnrun.graph import Array, Axes, DType, Node, Shape
from nnrun.graph.types import INDEX, NUMBER
from nnrun.ops.axes import across
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import axis_of, integer, integers, reduced_shape, require_same_type, require_type
from nnrun.ops.quantization import require_quantized, to_stored
from nnrun.records import frozen


class Reduction(enum.Enum):
    SUM = enum.auto()
    MEAN = enum.auto()
    PRODUCT = enum.auto()
    MAX = enum.auto()
    MIN = enum.auto()
    ANY = enum.auto()
    ALL = enum.auto()

    @property
    def combine(self) -> Function:
        return _COMBINERS[self][0]

    @property
    def ufunc(self) -> np.ufunc:
        """For the reference."""
        return _COMBINERS[self][1]

    def identity(self, dtype: DType) -> np.generic:
        """The result for no elements."""
        if self in (Reduction.MAX, Reduction.MIN):
            lowest, highest = Activation.NONE.bounds(dtype)
            return lowest if self is Reduction.MAX else highest
        return dtype.type(self in (Reduction.PRODUCT, Reduction.ALL))


_COMBINERS: dict[Reduction, tuple[Function, np.ufunc]] = {
    Reduction.SUM: (functions.add, np.add),
    Reduction.MEAN: (functions.add, np.add),
    Reduction.PRODUCT: (functions.multiply, np.multiply),
    Reduction.MAX: (functions.maximum, np.maximum),
    Reduction.MIN: (functions.minimum, np.minimum),
    Reduction.ANY: (functions.logical_or, np.logical_or),
    Reduction.ALL: (functions.logical_and, np.logical_and),
}


@frozen()
class Reduce(TensorOperator):
    reduction: Reduction
    keep_dims: bool

    input_names = "input axes"
    needs_real_values: ClassVar[bool] = True

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.reduction.combine.elements)
        require_same_type(node.inputs[0], node.output)
        require_type(node.inputs[1], INDEX, "axes")

    def reduced_axes(self, node: Node) -> tuple[int, ...]:
        x, axes = node.inputs
        return tuple(sorted({axis_of(axis, x.rank) for axis in integers(axes)})) if x.rank else ()

    def count(self, node: Node) -> int:
        return math.prod(node.inputs[0].shape[axis] for axis in self.reduced_axes(node))

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [reduced_shape(node.inputs[0].shape, self.reduced_axes(node), self.keep_dims)]

    def axes(self, node: Node) -> Axes:
        return across(node, self.reduced_axes(node), drops=not self.keep_dims)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value
        total = self.reduction.ufunc.reduce(
            x,
            self.reduced_axes(node),
            {"f": float, "b": bool}.get(x.dtype.kind, np.int64),
            keepdims=self.keep_dims,
            initial=self.reduction.identity(x.dtype),
        )
        if self.reduction is Reduction.MEAN:
            total = call(functions.divide, total, total.dtype.type(self.count(node)))
        return [np.asarray(total).astype(x.dtype)]


class StoredExtreme(Reduce):
    """The minimum or maximum of a tensor that has its output's scale."""

    needs_real_values = False


class IntegerSum(Reduce):
    """The sum or mean of a quantised tensor."""

    needs_real_values = False

    def check(self, node: Node) -> None:
        require_same_type(node.inputs[0], node.output)
        require_quantized(node.inputs[0], node.output)
        require_type(node.inputs[1], INDEX, "axes")
        Rescale.of(node.inputs[0].scale / node.output.scale)  # Refuses unusable scales.

    def scaled(self, node: Node, total: Expr) -> Expr:
        """The output, from the sum of the stored values."""
        x = node.inputs[0]
        count = self.count(node)
        multiplier, shift = Rescale.of(x.scale / node.output.scale)
        if self.reduction is Reduction.MEAN and count:
            bits = min(count.bit_length() - 1, 31 + shift)
            multiplier = (multiplier << bits) // count
            shift -= bits
        offset = np.int64(x.zero_point * count).astype(np.int32)
        return to_stored(rescale(wide(total) - offset, Rescale(multiplier, shift)), node.output)

    def evaluate(self, node: Node) -> Sequence[Array]:
        total = node.inputs[0].value.sum(self.reduced_axes(node), np.int64, keepdims=self.keep_dims)
        return [evaluate(self.scaled(node, Load(total)))]


@frozen()
class RunningSum(TensorOperator):
    exclusive: bool
    reverse: bool

    input_names = "input axis"
    elements = NUMBER
    needs_real_values = True

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "axis")

    @property
    def step(self) -> int:
        return -1 if self.reverse else 1

    def axis(self, node: Node) -> int:
        return axis_of(integer(node.inputs[1], "axis"), node.inputs[0].rank)

    def folded_shape(self, node: Node) -> Shape:
        """The input as [outer, summed, inner]."""
        shape = node.inputs[0].shape
        axis = self.axis(node)
        return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])

    def shapes(self, node: Node) -> Sequence[Shape]:
        self.axis(node)  # Refuses one that does not exist.
        return super().shapes(node)

    def axes(self, node: Node) -> Axes:
        return across(node, [self.axis(node)])

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value.reshape(self.folded_shape(node))[:, :: self.step]
        sums = x.cumsum(1, x.dtype)
        if self.exclusive:
            sums = np.concatenate([np.zeros_like(x[:, :1]), sums[:, :-1]], 1)
        return [sums[:, :: self.step].reshape(node.output.shape)]
