"""How a kernel is named and called: the contract between lowering and the compiler.

A program is an array of 64-bit words. A step is a kernel's address followed by its arguments:

    scalar   one word
    view     address, then the shape, then the strides in elements

A kernel gets the address of its step and returns the distance in words to the step that runs next.
Zero stops the program and hands the step to Python.
"""

import os
from collections.abc import Hashable
from typing import NamedTuple

CHECK_BOUNDS = bool(os.environ.get("NNRUN_CHECK_BOUNDS"))
WORD = 8
MAILBOX_WORDS = 16  # Two cache lines, since some CPUs fetch them in pairs.
ANY_STRIDE = 2
NEVER_PAUSE = -1  # A counted loop pauses on the trips whose number has none of its mask's bits.


class Parameter(NamedTuple):
    name: str
    dtype: str = ""  # Empty for an optional argument that is left out.
    rank: int = 0  # 0 for a scalar.
    inner_stride: int = 1  # 0, 1 or ANY_STRIDE. Knowing it is what lets LLVM vectorise.

    @property
    def words(self) -> int:
        return 1 + 2 * self.rank if self.dtype else 0


class Kernel(NamedTuple):
    """A function of `nnrun.backends.cpu.kernels`, specialised by its arguments' types but not their sizes."""

    name: str  # "module.function"
    parameters: tuple[Parameter, ...] = ()
    # If there are settings, the function is a factory that makes the kernel from them.
    settings: tuple[Hashable, ...] = ()
