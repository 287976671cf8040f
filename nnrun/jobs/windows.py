"""Cuts recordings into windows, also where they come a piece at a time."""

import numbers
from collections.abc import Mapping

import numpy as np

from nnrun.data.frames import as_rows, cut
from nnrun.errors import InputError
from nnrun.graph import Array, Operand, format_shape
from nnrun.runtime import binding


def require_window(window: int | None, hop: int | None) -> None:
    for name, rows in ("window", window), ("hop", hop):
        if rows is not None and not (isinstance(rows, numbers.Integral) and rows > 0):
            raise InputError(f"The {name} is a whole number of rows, 1 or more, not {rows!r}.")
    if hop and not window:
        raise InputError("A hop needs a window.")


class Cutter:
    def __init__(self, likes: Mapping[str, Operand]) -> None:
        self._likes = likes
        self.unused_rows: dict[str, Array] = {}  # Of each recording: those that the next window starts with.
        self.skip = 0  # Rows to pass over before the next window, when the hop is longer than the window.

    def reset(self) -> None:
        self.unused_rows = {}
        self.skip = 0

    def rows_waiting(self, name: str) -> int:
        """How many rows of earlier recordings the next window starts with. Negative for rows that it passes over."""
        return len(self.unused_rows.get(name, ())) - self.skip

    def cut(self, recordings: Mapping[str, Array], window: int, hop: int) -> dict[str, Array]:
        """Each recording has time on axis 0."""
        frames = {}
        skip = self.skip
        for name, rows in recordings.items():
            if len(earlier := self.unused_rows.get(name, rows[:0])):
                if earlier.shape[1:] != rows.shape[1:]:
                    raise InputError(
                        f"The rows for {name!r} were {format_shape(earlier.shape[1:])}, "
                        f"and are now {format_shape(rows.shape[1:])}."
                    )
                rows = np.concatenate([earlier, rows])
            frames[name] = cut(rows[skip:], self._likes[name], window, hop)
            start = skip + len(frames[name]) * hop
            self.unused_rows[name] = np.array(rows[start:])
            self.skip = max(start - len(rows), 0)
        return frames


def recorded_rows(recordings: Mapping[str, Array], may_have_batch: bool = True) -> dict[str, Array]:
    stored = {name: binding.encoded(name, x) if binding.is_text(x) else x for name, x in recordings.items()}
    return {name: as_rows(x) for name, x in stored.items()} if may_have_batch else stored


def left_over(length: int, window: int, hop: int) -> int:
    """How many rows at the end are in no window."""
    return (length - window) % hop if length >= window else length


def silence(count: int, rows: Array, like: Operand) -> Array:
    """That many rows like these, of a real zero."""
    zero = like.zero_point if rows.dtype == like.dtype else 0
    return np.full((count, *rows.shape[1:]), b"" if rows.dtype == object else zero, rows.dtype)
