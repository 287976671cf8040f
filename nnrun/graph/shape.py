"""Shapes and dimension correction."""

from collections.abc import Iterable

Shape = tuple[int, ...]
OpenShape = tuple[int | None, ...]  # None is an axis whose size the caller chooses.


def correct_dimensions(shape: Shape, least_rank: int = 0) -> Shape:
    """Drop leading 1s, down to `least_rank`. The elements and their order are unchanged."""
    dropped = 0
    while len(shape) - dropped > least_rank and shape[dropped] == 1:
        dropped += 1
    return shape[dropped:]


def format_shape(shape: Iterable[int | None]) -> str:
    return "[" + ",".join("?" if extent is None else str(extent) for extent in shape) + "]"
