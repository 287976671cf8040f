"""Functions for formulas that go between floats, float16 and fixed point."""

from typing import Any

from numpy import float32, int32, int64, rint

from nnrun.backends.cpu.kernels.language import bits_of, exact, float_from_bits, int32_instruction
from nnrun.backends.cpu.kernels.scalar import HALF, clamp

_shl, _ashr = int32_instruction("shl"), int32_instruction("ashr")
_HALF_REBIAS = float32(2.0**-112)  # The exponents' biases are 15 and 127.


@exact
def widen_half(bits: Any) -> Any:
    """A float16, given as its bits. Its denormals are normal in float32, so none may be flushed."""
    magnitude = int32(bits & 0x7FFF)
    value = float_from_bits(int32((magnitude << 13) + (224 << 23)))
    value = value if magnitude >= 0x7C00 else value * _HALF_REBIAS
    value = float32(magnitude) * float32(2.0**-24) if magnitude < 0x400 else value
    return -value if bits & 0x8000 else value


@exact
def narrow_to_half(x: Any) -> Any:
    """The bits of the nearest float16; ties go to even."""
    magnitude = int32(bits_of(x) & 0x7FFFFFFF)
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    tiny = bits_of(float_from_bits(magnitude) + HALF) - bits_of(HALF)  # The sum rounds at a denormal's last place.
    bits = tiny if magnitude < (113 << 23) else clamp(normal, 0, 0x7C00)
    return (0x7E00 if x != x else bits) | ((bits_of(x) >> 16) & 0x8000)


@exact
def round_away(x: Any, low: Any, high: Any) -> Any:
    """The nearest int32 within whole bounds, with ties away from zero. NaN gives zero."""
    x = clamp(x, low, high) if x == x else float32(0)
    # Just under a half, so that the sum's own rounding cannot carry the float before a tie across.
    return int32(x + float_from_bits(int32(bits_of(x) & -(2**31) | 0x3EFFFFFF)))


@exact
def round_to_even(x: Any) -> Any:
    return int32(rint(x))


@exact
def shift_right(x: Any, bits: Any) -> Any:
    """Rounds ties away from zero."""
    mask = int32(_shl(int32(1), bits) - 1)
    return int32(_ashr(x, bits) + (int32(x & mask) > int32((mask >> 1) + (x < 0))))


@exact
def _high_product(x: Any, multiplier: Any, left: Any) -> Any:
    return int32((int64(_shl(x, left)) * multiplier + 2**30) >> 31)


@exact
def rescale(x: Any, multiplier: Any, left: Any, right: Any) -> Any:
    return shift_right(_high_product(x, multiplier, left), right)


@exact
def rescale_ties_up(x: Any, multiplier: Any, left: Any, right: Any) -> Any:
    return (_high_product(x, multiplier, left) + (1 << right >> 1)) >> right


@exact
def halve(x: Any) -> Any:
    return x - (x >> 1)
