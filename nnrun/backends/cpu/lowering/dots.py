"""The way of multiplying and adding that a target is best at."""

import numpy as np

from nnrun.backends.cpu.kernels.dots import Dot, Instruction
from nnrun.backends.cpu.target import Target

_FLOAT32, _INT8, _UINT8, _INT16 = map(np.dtype, (np.float32, np.int8, np.uint8, np.int16))
PORTABLE = Dot(Instruction.PLAIN, _INT16)


def for_floats(target: Target) -> Dot:
    return Dot(Instruction.PLAIN, _FLOAT32, reads_lanes=target.is_arm)


def for_words(target: Target) -> Dot:
    """16-bit rows by weights of 8 or 16 bits."""
    if target.has("avx2"):
        return Dot(Instruction.PMADDWD, _INT16, group=2, lanes=16 if target.has("avx512bw") else 8)
    return PORTABLE._replace(reads_lanes=target.is_arm)  # On Arm this becomes SMLAL.


def for_bytes(target: Target, one_row: bool, symmetric_weights: bool) -> Dot:
    """Weights are symmetric if none is -128."""
    if target.has("avx512vnni") or target.has("avxvnni"):
        return Dot(Instruction.VPDPBUSD, _UINT8, group=4, lanes=16 if target.has("avx512vnni") else 8, input_shift=128)
    if target.has("avx2") and one_row and symmetric_weights:
        # It spares widening the weights, which several rows would share.
        return Dot(Instruction.PMADDUBSW, _INT8, group=4, lanes=8)
    if target.has("i8mm") and not one_row:
        return Dot(Instruction.SMMLA, _INT8, group=8)
    if target.has("dotprod"):
        return Dot(Instruction.SDOT, _INT8, group=4, lanes=4, reads_lanes=True)
    return for_words(target)


def for_nibbles(target: Target) -> Dot:
    """Bytes by weights from -8 to 7."""
    dot = for_bytes(target, one_row=True, symmetric_weights=True)
    if dot.instruction is Instruction.PMADDUBSW:
        return Dot(Instruction.PMADDUBSW_OF_NIBBLES, _UINT8, group=4, lanes=8, input_shift=128)
    return dot._replace(reads_lanes=False)
