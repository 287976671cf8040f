"""A graph or a subgraph while it grows."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from nnrun.graph import Array
from tools.builder import Operand, Operation, Quantization, Tensor, constant, op
from tools.builder.loops import extent
from tools.differential.extents import BATCH, TIME, Extent, Open, Shape, declared, is_fixed, size_of, stored

MOST_AXES = 4
MOST_ELEMENTS = 6000
LARGEST_INTEGER = 9
# Around the widths of vectors and tiles.
_EXTENTS = 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17, 24, 32, 35


@dataclass(frozen=True, eq=False)
class Value:
    tensor: Tensor
    shape: Shape

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self.tensor.quantization

    @property
    def rank(self) -> int:
        return len(self.shape)

    def like(self, shape: Shape | None = None) -> "Value":
        """A new value of this type, which nothing produces."""
        shape = self.shape if shape is None else shape
        return Value(Tensor(declared(shape), self.dtype, self.quantization), shape)


Step: TypeAlias = Callable[["Scope", Value], Value | None]


def random_array(generator: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    if dtype == "float32":
        return generator.uniform(-2, 2, shape).astype(dtype)
    largest = 127 if dtype == "int8" else LARGEST_INTEGER
    return generator.integers(-largest - 1, largest, shape, endpoint=True).astype(dtype)


def apply(operator: str, *operands: Value | Operand, shape: Shape | None = None, **options: Any) -> Value:
    """The result is like the first value, unless `shape`, `dtype` or `quantization` is given."""
    first = next(x for x in operands if isinstance(x, Value))
    shape = first.shape if shape is None else shape
    if "dtype" not in options:
        options = {"dtype": first.dtype, "quantization": first.quantization} | options
    tensors = (x.tensor if isinstance(x, Value) else x for x in operands)
    return Value(op(operator, *tensors, shape=declared(shape), **options), shape)


def requantized(x: Value, like: Value) -> Value:
    return x if x.quantization == like.quantization else apply("QUANTIZE", x, quantization=like.quantization)


@dataclass
class Scope:
    rng: random.Random
    steps: Mapping[Step, float]  # With how often each is tried.
    has_hybrids: bool = False
    depth: int = 0  # Of subgraphs.
    values: list[Value] = field(default_factory=list)
    counter: Value | None = None  # Of the loop whose body this is.
    effects: list[Operation] = field(default_factory=list)
    # All scopes of a graph share these.
    inputs: list[Value] = field(default_factory=list)
    shapes: set[Shape] = field(default_factory=set)  # Of the steps' results.
    variables: dict[str, Tensor] = field(default_factory=dict)  # Their first values.

    def inner(self, values: Sequence[Value], counter: Value | None = None) -> "Scope":
        return replace(self, depth=self.depth + 1, values=list(values), counter=counter, effects=[])

    def grow(self, x: Value, count: int) -> Value:
        """The end of a chain of that many steps."""
        while count:
            (step,) = self.rng.choices(list(self.steps), list(self.steps.values()))
            y = step(self, x)
            if y and 0 < y.rank <= MOST_AXES and size_of(y.shape) <= MOST_ELEMENTS:
                self.values.append(y)
                self.shapes.add(y.shape)
                x = y
                count -= 1
        return x

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def extent(self) -> int:
        return self.rng.choice(_EXTENTS)

    def axis(self, x: Value) -> int:
        return self.rng.randrange(x.rank)

    def seed(self) -> int:
        return self.rng.getrandbits(32)

    def quantization(self, dtype: str) -> Quantization | None:
        """For a new tensor of this type."""
        return Quantization(self.rng.uniform(0.012, 0.03), self.rng.randint(-30, 30)) if dtype == "int8" else None

    def constant(self, like: Value, shape: Shape) -> Value:
        """With 1 for each open axis."""
        array = random_array(np.random.default_rng(self.seed()), stored(shape), like.dtype)
        return Value(constant(array, quantization=like.quantization), stored(shape))

    def input(self, dtype: str, shape: Shape) -> Value:
        x = Value(Tensor(declared(shape), dtype, self.quantization(dtype), f"x{len(self.inputs)}"), shape)
        self.inputs.append(x)
        self.values.append(x)
        return x

    def operand(self, like: Value, shape: Shape) -> Value:
        """An earlier value, an input or a constant, of this shape and of that value's type."""
        earlier = [x for x in self.values if (x.dtype, x.shape) == (like.dtype, shape)]
        if earlier and self.chance(0.5 if earlier == [like] else 0.85):
            return self.rng.choice(earlier)
        can_be_given = not self.depth and all(x in (BATCH, TIME) for x in shape if isinstance(x, Open))
        if can_be_given and shape and self.chance(0.4):
            return self.input(like.dtype, shape)
        return self.filled(like, shape)

    def filled(self, like: Value, shape: Shape) -> Value:
        """Constants, repeated along the open axes."""
        part = self.constant(like, shape)
        return part if is_fixed(shape) else apply("BROADCAST_TO", part, self.sizes(shape), shape=shape)

    def size(self, wanted: Extent) -> Value:
        """A scalar. An open extent is read from a value that has it."""
        if isinstance(wanted, int):
            return Value(constant(wanted), ())
        x = self.rng.choice([x for x in self.values if wanted in x.shape])
        return Value(extent(x.tensor, x.shape.index(wanted)), ())

    def sizes(self, shape: Shape) -> Operand:
        if is_fixed(shape):
            return np.array(shape, np.int32)
        return apply("PACK", *map(self.size, shape), shape=(len(shape),), values_count=len(shape)).tensor
