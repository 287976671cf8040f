"""How a kernel is called: the contract between the encoder and the compiler.

A program is an array of 64-bit words. A step is a kernel's address followed by its arguments:

    scalar   one word
    static   one word, which the kernel gets a pointer to
    view     address, then the shape, then the strides in elements

A kernel gets the address of its step and returns the distance in words to the step that runs next.
Zero hands the step to Python.
"""

import enum
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu.kernels.language import Instance, Routine
from nnrun.expr.formula import Formula
from nnrun.graph import DType

ANY_STRIDE = 2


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
    inner_stride: int = 1  # 0, 1 or ANY_STRIDE. Knowing it is what lets LLVM vectorise.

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


class Kernel(NamedTuple):
    """What is compiled: code, specialised by its arguments' types but not their sizes."""

    code: Routine[..., object] | Instance | MapKernel
    parameters: tuple[Parameter, ...] = ()
