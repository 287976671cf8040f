"""Operators that are a few simpler ones, which cannot be chosen until the shapes are known."""

from collections.abc import Callable, Sequence

from nnrun.expr import Function
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Array, Layer, Node, Operand, Operator, integers_operand
from nnrun.ops import reference
from nnrun.ops.base import TensorOperator, operation
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.padding import Pad
from nnrun.ops.views import Reshape, slicing
from nnrun.ops.windows import Pair
from nnrun.records import frozen


@frozen()
class Composer:
    """Applies operators, either to values or in a graph that is being built."""

    layer: Layer
    add: Callable[[Node], Sequence[Operand]]

    def derive(self, operator: Operator, *inputs: Operand, like: Operand = ABSENT) -> Operand:
        """One output, by default of the first input's type."""
        return self.add(operation(operator, inputs, [like or inputs[0]], self.layer))[0]

    def apply(self, function: Function, *inputs: Operand, activation: Activation = Activation.NONE) -> Operand:
        return self.derive(Elementwise(function, activation), *inputs)

    def reshape(self, x: Operand, *shape: int) -> Operand:
        return self.derive(Reshape(), x, integers_operand(shape))

    def pad(self, x: Operand, widths: dict[int, Pair], value: Operand = ABSENT) -> Operand:
        """`widths` are by axis."""
        every = [widths.get(axis, (0, 0)) for axis in range(x.rank)]
        return self.derive(Pad(), x, integers_operand(every, "int64"), value) if any(map(any, every)) else x

    def pick(self, x: Operand, axis: int, start: int, count: int, step: int = 1) -> Operand:
        """Evenly spaced indices on one axis."""
        operator, bounds = slicing(*[slice(None)] * axis, slice(start, start + (count - 1) * step + 1, step))
        return self.derive(operator, x, *bounds)


class Composite(TensorOperator):
    """Specialising puts its parts in its place, so it runs on their kernels."""

    def compose(self, node: Node, parts: Composer) -> Sequence[Operand]:
        """The outputs of an operation whose shapes are derived."""
        raise NotImplementedError

    def evaluate(self, node: Node) -> Sequence[Array]:
        parts = Composer(node.layer, reference.compute)
        return [output.value for output in self.compose(node, parts)]
