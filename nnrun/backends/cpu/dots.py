"""The ways in which a tile can multiply and add, and which this CPU is best at."""

from typing import NamedTuple

from nnrun.backends.cpu import cpu


class Dot(NamedTuple):
    instruction: str  # A function of `kernels.dots`.
    group: int  # How many neighbours along the depth it sums at once. Weights are packed to match.
    input_type: str  # What rows are converted to first.
    input_shift: int = 0  # What that adds to a signed byte.

    @property
    def reads_lanes(self) -> bool:
        """Whether a tile loads four groups of a row at once."""
        return cpu.host().is_arm and self.input_type in ("float32", "int8")


FLOATS = Dot("plain", 1, "float32")
PORTABLE = Dot("plain", 1, "int16")  # On Cortex-A53 and A72 this becomes SMLAL.
PAIRS = Dot("pmaddwd", 2, "int16")
BYTE_PAIRS = Dot("pmaddubsw", 4, "int8")
SIGNED_QUADS = Dot("sdot", 4, "int8")
UNSIGNED_QUADS = Dot("vpdpbusd", 4, "uint8", 128)


def for_words() -> Dot:
    """16-bit rows by 8-bit weights."""
    return PAIRS if cpu.host().has("avx2") else PORTABLE


def for_bytes(one_row: bool, symmetric_weights: bool) -> Dot:
    """Weights are symmetric if none is -128."""
    host = cpu.host()
    if host.has("avx512vnni") or host.has("avxvnni"):
        return UNSIGNED_QUADS
    if host.has("avx2") and one_row and symmetric_weights:
        return BYTE_PAIRS  # It spares widening the weights, which several rows would share.
    return SIGNED_QUADS if host.has("dotprod") else for_words()
