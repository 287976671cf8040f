"""How a kernel is called: the contract between the encoder and the compiler.

A program is an array of 64-bit words. A step is a kernel's address followed by its arguments:

    scalar   one word
    static   one word, which the kernel gets a pointer to
    view     address, then the shape, then the strides in elements

A kernel gets the address of its step and returns the distance in words to the step that runs next.
Zero hands the step to Python.
"""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu.kernels.language import Instance, Routine
from nnrun.expr.formula import Formula
from nnrun.graph import DType
from nnrun.graph.symbols import alike, bounds, minimum

ANY_STRIDE = 2


def inner_stride(stride: int) -> int:
    """What a kernel's type knows of a view's innermost stride."""
    return stride if alike(stride, 0) or alike(stride, 1) or alike(stride, -1) else ANY_STRIDE


class Passing(enum.IntEnum):
    ABSENT = enum.auto()  # An optional argument that is left out.
    SCALAR = enum.auto()
    STATIC = enum.auto()
    VIEW = enum.auto()


class Parameter(NamedTuple):
    name: str
    passing: Passing
    dtype: DType = np.dtype(np.int64)
    rank: int = 0
    inner_stride: int = 1  # -1, 0, 1 or ANY_STRIDE. Knowing it is what lets LLVM vectorise.

    @property
    def words(self) -> int:
        return 0 if self.passing is Passing.ABSENT else 1 + 2 * self.rank


class MapKernel(NamedTuple):
    """Loops around a formula. Its parameters are the formula's inputs and targets, by position."""

    formula: Formula
    targets: tuple[int, ...]

    @property
    def name(self) -> str:
        return "map"


class Choice(NamedTuple):
    """Kernels that take the same arguments. A symbolic size picks one before the run."""

    position: int
    options: tuple[Instance, ...]

    def __str__(self) -> str:
        return f"({' | '.join(map(str, self.options))})[{self.position}]"


def choose(case: int, most: int, kernel_for: Callable[[int], Instance]) -> Instance | Choice:
    """`case` may be symbolic, and lies from 0 to `most`, though its own bounds may not show that."""
    low, high = bounds(case)
    first = max(low, 0)
    last = min(high, most)
    options = tuple(map(kernel_for, range(first, last + 1)))
    return options[0] if len(set(options)) == 1 else Choice(case - first, options)


def choose_by_size(size: int, least: int, for_less: Instance, for_enough: Instance) -> Instance | Choice:
    """For a kernel that needs a size of at least `least`, and one that stands in for it. The size may be symbolic."""
    return choose(minimum(size // least, 1), 1, (for_less, for_enough).__getitem__)


class Kernel(NamedTuple):
    """What is compiled: code, specialised by its arguments' types but not their sizes."""

    code: Routine[..., object] | Instance | MapKernel
    parameters: tuple[Parameter, ...] = ()


class Compiled(NamedTuple):
    code: bytes  # An object file.
    outside_symbols: list[str]
