"""One step of a tile: sums[j] += x[i*group + g] * panel[(k*PANEL + j)*group + g], for every column j and each g."""

import enum
from typing import Any, NamedTuple

from nnrun.backends.cpu.kernels.language import Strided, convert, fused
from nnrun.graph import DType
from nnrun.records import frozen

PANEL = 16  # Columns in a panel of packed weights: a cache line of floats, on every CPU.


class Instruction(enum.Enum):
    PLAIN = enum.auto()  # Loops for LLVM to vectorise: the portable form of the others.
    PMADDWD = enum.auto()
    PMADDUBSW = enum.auto()
    VPDPBUSD = enum.auto()
    SDOT = enum.auto()


class Dot(NamedTuple):
    """A way in which a tile multiplies and adds."""

    instruction: Instruction
    input_type: DType  # What rows are converted to first.
    group: int = 1  # How many neighbours along the depth it sums at once. Weights are packed to match.
    lanes: int = 0  # The sums in one instruction, if that is not plain.
    input_shift: int = 0  # What converting a row adds to a signed byte.
    reads_lanes: bool = False  # Whether a tile loads four groups of a row at once.

    def __str__(self) -> str:
        return self.instruction.name.lower()


@frozen()
class VectorStep:
    """The step in vector instructions, which `compiler.dots` writes. Kernels call it as they do the plain one."""

    dot: Dot
    columns: int


def accumulator(dot: Dot, columns: int) -> Any:
    if dot.instruction is not Instruction.PLAIN:
        return VectorStep(dot, columns)
    group = dot.group

    @fused
    def accumulate(sums: Strided, x: Strided, i: int, panel: Strided, k: int) -> None:
        for g in range(group):
            value = convert(x[i * group + g], sums[0])
            for j in range(columns):
                sums[j] += value * convert(panel[(k * PANEL + j) * group + g], value)

    return accumulate
