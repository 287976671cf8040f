"""Operators that scale each element by those around it."""

import functools
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Axes, Node, Shape, require
from nnrun.graph.types import FLOAT, SMALL_INTEGER
from nnrun.ops.axes import across_last, each_image
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import require_rank, require_type
from nnrun.ops.quantization import require_quantized
from nnrun.records import frozen


@frozen()
class LocalResponse(TensorOperator):
    """Divides each element by a power of the energy in the channels around it."""

    radius: int
    bias: float
    alpha: float
    beta: float

    needs_real_values = True

    def __post_init__(self) -> None:
        require(self.radius >= 0, "its radius is negative")

    def shapes(self, node: Node) -> Sequence[Shape]:
        require_rank(node.inputs[0], 4, 4)
        return super().shapes(node)

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value
        squares = np.square(x)
        energy = np.square(x)
        for distance in range(1, min(self.radius + 1, x.shape[-1])):
            energy[..., distance:] += squares[..., :-distance]
            energy[..., :-distance] += squares[..., distance:]
        return [x * (self.bias + self.alpha * energy) ** -self.beta]


def softmax(x: Array, beta: float = 1) -> Array:
    powers = np.exp(beta * (x - x.max(-1, keepdims=True, initial=-np.inf)))
    return powers / powers.sum(-1, keepdims=True)


@frozen()
class Softmax(TensorOperator):
    beta: float

    needs_real_values = True

    def shapes(self, node: Node) -> Sequence[Shape]:
        require(node.inputs[0].rank, "its input is a scalar")
        return super().shapes(node)

    def axes(self, node: Node) -> Axes:
        return across_last(node)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [softmax(node.inputs[0].value, self.beta)]


@frozen()
class IntegerSoftmax(Softmax):
    """From a quantised tensor to real probabilities, or to their logarithms.

    The powers come from a table and are added in float64, so that the result rounds alike on every backend.
    """

    logarithm: bool = False

    elements = SMALL_INTEGER
    needs_real_values = False

    @property
    def gives_real_values(self) -> bool:
        return True

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_quantized(node.inputs[0])
        require_type(node.output, FLOAT, "output")

    def exponent_step(self, node: Node) -> float:
        """What each stored step below a row's largest value adds to the exponent."""
        return -self.beta * node.inputs[0].scale

    def powers(self, node: Node) -> Array:
        return _powers(self.exponent_step(node), 256 ** node.inputs[0].dtype.itemsize)

    def powers_by_byte(self, node: Node) -> Array:
        """For the high byte of a 16-bit distance, and for the low one. Its power is the product."""
        return _powers_by_byte(self.exponent_step(node))

    def evaluate(self, node: Node) -> Sequence[Array]:
        x = node.inputs[0].value.astype(np.int32)
        distances = x.max(-1, keepdims=True, initial=np.iinfo(np.int16).min) - x
        powers = self.powers(node)[distances]
        totals = powers.cumsum(-1)[..., -1:]
        return [distances * self.exponent_step(node) - np.log(totals) if self.logarithm else powers * (1 / totals)]


@np.errstate(all="ignore")
def _powers_by_byte(step: float) -> Array:
    return np.exp(step * np.outer([256, 1], np.arange(256)))


@functools.lru_cache(64)
@np.errstate(all="ignore")
def _powers(step: float, count: int) -> Array:
    high, low = _powers_by_byte(step)
    return np.outer(high[: count // 256], low).ravel()
