"""Cuts long recordings into samples."""

import numpy as np

from nnrun.graph import Array, Operand
from nnrun.runtime.binding import as_sequences


def as_rows(recording: Array) -> Array:
    """The recording with time on axis 0. A batch of one in front of a table is dropped."""
    return np.atleast_1d(recording[0] if recording.ndim > 2 and len(recording) == 1 else recording)


def cut(rows: Array, like: Operand, window: int, hop: int) -> Array:
    """[windows, *one sample's shape], without copying. Rows that do not fill a last window are left over."""
    count = max((len(rows) - window) // hop + 1, 0)
    shape = (count, window, *rows.shape[1:])
    strides = (hop * rows.strides[0], *rows.strides)
    windows = np.lib.stride_tricks.as_strided(rows, shape, strides, writeable=False)
    if rows.ndim == 2 and rows.shape[1] > 1 and (fitted := as_sequences(windows, like)) is not None:
        return fitted
    # One channel may be written as a last axis of 1, or left out.
    wanted = like.open_shape
    if rows.ndim == 1 and wanted[-1:] == (1,) and window != 1:
        windows = windows[..., None]
    elif rows.shape[1:] == (1,) and wanted[-1:] != (1,):
        windows = windows[..., 0]
    # With too few axes, the windows could pass for the steps of one sequence.
    return np.expand_dims(windows, tuple(range(1, 1 + like.rank - windows.ndim)))


def left_over(length: int, window: int, hop: int) -> int:
    """How many rows at the end are in no window."""
    return (length - window) % hop if length >= window else length
