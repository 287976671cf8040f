"""Random numbers from counters: Philox and Threefry, after Salmon, Moraes, Dror and Shaw (2011).

A generator turns a key and a position into a block of 32-bit words. So it is element-wise, and holds no state itself.
"""

import enum
import math
from collections.abc import Sequence

import numpy as np

from nnrun.expr import Expr, cast, functions
from nnrun.expr.expression import function
from nnrun.graph import Array, Node, Shape, require
from nnrun.graph.types import FLOAT, INDEX
from nnrun.ops.base import Pointwise, TensorOperator, values
from nnrun.ops.checks import require_rank, require_type
from nnrun.records import frozen

_WORD = ("uint32",)
_PHILOX_ROUNDS = 10
_PHILOX_FACTORS = 0xD2511F53, 0xCD9E8D57
_PHILOX_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24)) * 2 + ((13, 15, 26, 6),)
_THREEFRY_PARITY = 0x1BD11BDA
_LEAST_UNIFORM = 1e-7  # Whose logarithm is taken.


def _halves(x: Expr) -> tuple[Expr, Expr]:
    """The low word, then the high one."""
    return cast(x, np.uint32), cast(x >> 32, np.uint32)


def _philox(key: Expr, position: Expr, stream: Expr) -> Sequence[Expr]:
    keys = list(_halves(key))
    a, b, c, d = *_halves(position), *_halves(stream)
    for _ in range(_PHILOX_ROUNDS):
        low_a, high_a = _halves(cast(a, np.int64) * _PHILOX_FACTORS[0])
        low_c, high_c = _halves(cast(c, np.int64) * _PHILOX_FACTORS[1])
        a, b, c, d = high_c ^ b ^ keys[0], low_c, high_a ^ d ^ keys[1], low_a
        keys = [word + step for word, step in zip(keys, _PHILOX_KEY_STEPS, strict=True)]
    return a, b, c, d


def _threefry(key: Expr, position: Expr) -> Sequence[Expr]:
    low, high = _halves(key)
    keys = low, high, low ^ high ^ _THREEFRY_PARITY
    a, b = _halves(position)
    a, b = a + low, b + high
    for number, rotations in enumerate(_THREEFRY_ROTATIONS, 1):
        for bits in rotations:
            a = a + b
            b = (b << bits | b >> (32 - bits)) ^ a
        a = a + keys[number % 3]
        b = b + keys[(number + 1) % 3] + number
    return a, b


class Generator(enum.Enum):
    """Each one's value is the number of words in its block."""

    THREEFRY = 2
    PHILOX = 4


@frozen()
class RandomWord(Pointwise):
    """One word of the block at each position. Fusion works out a block once for all of its words."""

    generator: Generator
    lane: int

    input_names = "key positions stream"

    def check(self, node: Node) -> None:
        for operand in node.inputs:
            require_type(operand, ("int64",), "state")

    def expression(self, node: Node, *inputs: Expr) -> Expr:
        return (_philox(*inputs) if self.generator is Generator.PHILOX else _threefry(*inputs[:2]))[self.lane]


@function(_WORD)
def uniform(word: Expr) -> Expr:
    """From 0 up to 1."""
    return cast(cast(word & (2**23 - 1), np.int32), np.float32) * 2.0**-23


def _polar(first: Expr, second: Expr) -> tuple[Expr, Expr]:
    """Box and Muller's point, whose coordinates are normal and independent."""
    radius = functions.sqrt(-2 * functions.log(functions.maximum(uniform(first), _LEAST_UNIFORM)))
    return radius, uniform(second) * math.tau


@function(_WORD)
def first_normal(first: Expr, second: Expr) -> Expr:
    radius, angle = _polar(first, second)
    return radius * functions.sin(angle)


@function(_WORD)
def second_normal(first: Expr, second: Expr) -> Expr:
    radius, angle = _polar(first, second)
    return radius * functions.cos(angle)


class PickClasses(TensorOperator):
    """Each pair of words picks a class by the softmax of its row. A logit that is not finite is never picked."""

    input_names = "logits words"

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], FLOAT, "logits")
        require_type(node.output, INDEX, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        logits, words = node.inputs
        require_rank(logits, 2, 2, "logits")
        require(logits.shape[1] > 0, "it has no classes to pick from")
        return [words.shape[:2]]

    def evaluate(self, node: Node) -> Sequence[Array]:
        logits, words = values(node)
        powers = logits.astype(float)
        powers[~np.isfinite(logits)] = -np.inf
        powers -= powers.max(1, keepdims=True, initial=np.finfo(np.float32).min)
        shares = ((words[..., 0] & (2**20 - 1)) * 2.0**32 + words[..., 1]) * 2.0**-52
        # Complex numbers sort by their real parts first, so one search serves every row.
        rows = np.arange(len(logits))[:, None]
        totals = np.empty(logits.shape, complex)
        totals.real = rows
        np.exp(powers, out=powers).cumsum(1, out=totals.imag)
        found = totals.ravel().searchsorted(rows + 1j * (shares * totals.imag[:, -1:]), "right")
        return [found - rows * logits.shape[1]]
