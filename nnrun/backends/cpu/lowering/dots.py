"""The way of multiplying and adding that a target is best at."""

import numpy as np

from nnrun.backends.cpu.kernels.dots import Dot, Instruction
from nnrun.backends.cpu.target import Target
from nnrun.graph import DType

_FLOAT32, _INT8, _UINT8, _INT16 = map(np.dtype, (np.float32, np.int8, np.uint8, np.int16))
_PORTABLE = Dot(Instruction.PLAIN, _INT16)
# A compact target's panel is as wide as a row of sums that stays in its registers.
_COMPACT_FLOATS = 8
_COMPACT_INTEGERS = 4
_COMPACT_WIDE_INTEGERS = 2


def for_any_integers(target: Target) -> Dot:
    """Their sums may have 64 bits."""
    return _PORTABLE._replace(panel=_COMPACT_WIDE_INTEGERS) if target.compact else _PORTABLE


def _compact(target: Target, input_type: DType) -> Dot:
    if target.has("mve"):
        return Dot(Instruction.VMLADAV, input_type, group=16 // input_type.itemsize, panel=_COMPACT_INTEGERS)
    return Dot(Instruction.SMLAD if target.has("dsp") else Instruction.PLAIN, input_type, 4, panel=_COMPACT_INTEGERS)


def for_floats(target: Target) -> Dot:
    if target.compact:
        return Dot(Instruction.PLAIN, _FLOAT32, panel=_COMPACT_FLOATS)
    return Dot(Instruction.PLAIN, _FLOAT32, reads_lanes=target.is_aarch64)


def for_words(target: Target) -> Dot:
    """16-bit rows by weights of 8 or 16 bits."""
    if target.compact:
        return _compact(target, _INT16)
    if target.has("avx2"):
        return Dot(Instruction.PMADDWD, _INT16, group=2, lanes=16 if target.has("avx512bw") else 8)
    return _PORTABLE._replace(reads_lanes=target.is_aarch64)  # On Arm this becomes SMLAL.


def for_bytes(target: Target, one_row: bool, symmetric_weights: bool) -> Dot:
    """Weights are symmetric if none is -128."""
    if target.compact:
        return _compact(target, _INT8)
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
    if target.compact:
        return Dot(Instruction.PLAIN, _INT8)
    dot = for_bytes(target, one_row=True, symmetric_weights=True)
    if dot.instruction is Instruction.PMADDUBSW:
        return Dot(Instruction.PMADDUBSW_OF_NIBBLES, _UINT8, group=4, lanes=8, input_shift=128)
    return dot._replace(reads_lanes=False)
