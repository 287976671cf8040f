"""The ways of storing a tensor that no type of nnrun's has: few bits, bfloat16, and a scale for each block."""

from typing import NamedTuple

import numpy as np

from nnrun.graph import Array, Operand, Shape, format_shape, require
from nnrun.graph.network import Content
from nnrun.graph.types import SMALL_INTEGER, integer_range
from nnrun.mapping import MappedFile, SideFile, release
from nnrun.records import frozen


class Packing(NamedTuple):
    """Several integers to a byte, the first in the lowest bits."""

    dtype: str  # That holds each once it is unpacked.
    bits: int

    @property
    def range(self) -> tuple[int, ...]:
        return tuple(limit >> 8 - self.bits for limit in integer_range(np.dtype(self.dtype)))

    def unpack(self, packed: Array) -> Array:
        elements = np.empty((len(packed), 8 // self.bits), np.uint8)
        for position, column in enumerate(elements.T, 1):
            np.left_shift(packed, 8 - position * self.bits, out=column)
        extended = elements.reshape(-1).view(self.dtype)
        extended >>= 8 - self.bits
        return extended


PACKINGS = {"int2": Packing("int8", 2), "int4": Packing("int8", 4), "uint4": Packing("uint8", 4)}
_MOST_GROWTH = 4
HELD_AS = {name: packing.dtype for name, packing in PACKINGS.items()} | {"bfloat16": "float32"}


class Blocks(NamedTuple):
    """real = scale * (stored - zero point). On each axis, there is one of these for every block or one for all."""

    shape: Shape  # Of one block.
    scales: Operand
    zero_points: Operand


@frozen(slots=True, eq=False)
class Encoded(Operand):
    """One of the file's own tensors, held in a type that has all its values. What is made from it is plain."""

    element: str = ""  # The file's type.
    blocks: Blocks | None = None


def element_of(x: Operand) -> str:
    """The type in which the file has it."""
    return x.element if isinstance(x, Encoded) else x.type.name


def blocks_of(x: Operand) -> Blocks | None:
    return x.blocks if isinstance(x, Encoded) else None


def encoding_of(x: Operand) -> str:
    """Such as "int4 in blocks of [1,32]"."""
    blocks = blocks_of(x)
    return element_of(x) + (f" in blocks of {format_shape(blocks.shape)}" if blocks else "")


def stored_bytes(x: Operand) -> int:
    """Of a constant's elements in the file, without its scales and as if it were dense."""
    element = element_of(x)
    bits = PACKINGS[element].bits if element in PACKINGS else 16 if element == "bfloat16" else 8 * x.dtype.itemsize
    return -(-x.size * bits // 8)


def widened(stored: Array, element: str, count: int) -> Array:
    """The bytes of at most `count` elements, in the type that holds them."""
    if packing := PACKINGS.get(element):
        return packing.unpack(stored[: -(-count * packing.bits // 8)]).view(np.uint8)
    if element == "bfloat16":
        return (stored[: 2 * min(count, len(stored) // 2)].view(np.uint16).astype(np.uint32) << 16).view(np.uint8)
    return stored


class Widener:
    """Widens each buffer of a file once, however many tensors lie in it."""

    def __init__(self, content: Content) -> None:
        self._side_file = SideFile(_MOST_GROWTH * len(content)) if isinstance(content, MappedFile) else None
        self._done: dict[tuple[int, int, str, int], tuple[Array, Array]] = {}

    def __call__(self, stored: Array, element: str, count: int) -> Array:
        if element not in HELD_AS or not len(stored):
            return stored
        key = stored.ctypes.data, len(stored), element, count
        if key not in self._done:
            wide = widened(stored, element, count)
            self._done[key] = stored, self._side_file.keep(wide) if self._side_file else wide
            release(stored)
        return self._done[key][1]


def in_blocks(x: Operand, block: Shape, scales: Operand, zero_points: Operand) -> Encoded:
    """A refusal goes on from "its tensor"."""
    require(x.dtype.name in SMALL_INTEGER, f"has blockwise scales, but is {element_of(x)}")
    require(
        len(block) == x.rank > 0 and all(size > 0 and n % size == 0 for n, size in zip(x.shape, block, strict=True)),
        f"has blockwise scales, but does not divide into blocks of {format_shape(block)}",
    )
    grid = tuple(n // size for n, size in zip(x.shape, block, strict=True))

    def on_grid(given: Operand, role: str, kinds: str) -> Operand:
        require(given.data is not None and given.dtype.kind in kinds, f"has no usable constant for its {role}")
        if given.rank == x.rank and all(n in (1, count) for n, count in zip(given.shape, grid, strict=True)):
            return given
        require(given.size == np.prod(grid), f"has {given.size} {role} for {format_shape(grid)} blocks")
        return given.holding(given.value.reshape(grid))

    scales = on_grid(scales, "blockwise scales", "f")
    zero_points = on_grid(zero_points, "blockwise zero points", "fiu")
    return Encoded(x.type, x.data, x.name, element=element_of(x), blocks=Blocks(block, scales, zero_points))
