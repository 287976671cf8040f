"""Shapes and dimension correction."""

from collections.abc import Iterable

from nnrun.graph.symbols import alike, is_symbolic

Shape = tuple[int, ...]
OpenShape = tuple[int | None, ...]  # None is an axis whose size the caller chooses.


def correct_dimensions(shape: Shape, least_rank: int = 0) -> Shape:
    """Drop leading 1s, down to `least_rank`. The elements and their order are unchanged."""
    dropped = 0
    while len(shape) - dropped > least_rank and alike(shape[dropped], 1):
        dropped += 1
    return shape[dropped:]


def sliced(extent: int, part: slice) -> tuple[int, int, int]:
    """The first index, the number of indices and the step, by Python's rules."""
    if not is_symbolic(extent, part.start, part.stop):
        picked = range(extent)[part]
        return picked.start if picked else 0, len(picked), picked.step
    step = part.step or 1
    lowest, highest = (0, extent) if step > 0 else (-1, extent - 1)

    def resolved(index: int | None, default: int) -> int:
        if index is None:
            return default
        return min(index, highest) if index >= 0 else max(index + extent, lowest)

    start = resolved(part.start, lowest if step > 0 else highest)
    stop = resolved(part.stop, highest if step > 0 else lowest)
    length = -((start - stop) // step)
    return (start, length, step) if length >= 0 else (0, 0, step)


def position_on(extent: int, index: int) -> int:
    """An index that may count from the end."""
    if not -extent <= index < extent:
        raise IndexError(f"index {index} lies outside an axis of {extent}")
    return index if index >= 0 else index + extent


def format_shape(shape: Iterable[int | None]) -> str:
    return "[" + ",".join("?" if extent is None else str(extent) for extent in shape) + "]"
