"""One step of a tile: sums[j] += x[i*group + g] * panel[(k*width + j)*group + g], for every column j and each g."""

import enum
import functools
from typing import Any, NamedTuple

from nnrun.backends.cpu.kernels.language import Strided, convert, fused
from nnrun.backends.cpu.kernels.scalars import from_half_bits
from nnrun.graph import DType
from nnrun.records import frozen

PANEL = 16  # Columns in a panel of packed weights: a cache line of floats. Only compact targets take fewer.


class Instruction(enum.Enum):
    PLAIN = enum.auto()  # Loops for LLVM to vectorise: the portable form of the others.
    PMADDWD = enum.auto()
    PMADDUBSW = enum.auto()
    PMADDUBSW_OF_NIBBLES = enum.auto()  # Each sum is two of 16 bits, which hold 32 products with 4-bit weights.
    VPDPBUSD = enum.auto()
    SDOT = enum.auto()
    SMMLA = enum.auto()  # It takes two rows, so the tile calls it itself.
    SMLAD = enum.auto()  # Of a Cortex-M's DSP extension.
    VMLADAV = enum.auto()  # Helium's. Like SMLAD, it adds a whole group to one scalar sum.


class Dot(NamedTuple):
    """A way in which a tile multiplies and adds."""

    instruction: Instruction
    input_type: DType  # What rows are converted to first.
    group: int = 1  # How many neighbours along the depth it sums at once. Weights are packed to match.
    lanes: int = 0  # The sums in one instruction, if that is not plain.
    input_shift: int = 0  # What converting a row adds to a signed byte.
    reads_lanes: bool = False  # Whether a tile loads a whole register of a row at once.
    reads_halves: bool = False  # Whether the weights are the bits of float16.
    panel: int = PANEL  # The columns in a panel.

    @property
    def groups_at_once(self) -> int:
        """How many groups of a row a tile loads at once. A register has 16 bytes."""
        return 16 // (self.group * self.input_type.itemsize) if self.reads_lanes else 1

    def __str__(self) -> str:
        return self.instruction.name.lower()


@frozen()
class VectorStep:
    """The step in vector instructions, which `compiler.dots` writes. Kernels call it as they do the plain one."""

    dot: Dot
    columns: int


@functools.cache
def accumulator(dot: Dot, columns: int) -> Any:
    if dot.instruction not in (Instruction.PLAIN, Instruction.SMMLA):
        return VectorStep(dot, columns)
    group = dot.group
    reads_halves = dot.reads_halves
    width = dot.panel

    @fused
    def accumulate(sums: Strided, x: Strided, i: int, panel: Strided, k: int) -> None:
        for g in range(group):
            value = convert(x[i * group + g], sums[0])
            for j in range(columns):
                weight = panel[(k * width + j) * group + g]
                if reads_halves:
                    sums[j] += value * from_half_bits(weight)
                else:
                    sums[j] += value * convert(weight, value)

    return accumulate
