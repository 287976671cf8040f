"""How a recording's rows make the frames of a model's input."""

import math

import numpy as np

from nnrun.graph import Array, Operand, Shape
from nnrun.ops.quantization import real_range
from nnrun.runtime.binding import as_sequences, fits

COARSEST_SOUND = 1 / 64  # The largest scale of a quantised input that may still be sound.


def as_rows(recording: Array) -> Array:
    """The recording with time on axis 0. A batch of one in front of a table is dropped."""
    return np.atleast_1d(recording[0] if recording.ndim > 2 and len(recording) == 1 else recording)


def frame_shape(like: Operand) -> Shape | None:
    """With an open batch as 1. None if a frame may have any length."""
    if like.open_axes not in ((), (0,)) or like.open_shape == (None,):
        return None
    return tuple(extent or 1 for extent in like.open_shape)


def is_flat(like: Operand) -> bool:
    shape = frame_shape(like)
    return shape is not None and shape[-1:] == (math.prod(shape),)


def may_be_sound(like: Operand) -> bool:
    """Sound swings about zero. A quantised input that cannot takes features, such as a spectrum."""
    return not like.is_quantized or (like.scale <= COARSEST_SOUND and real_range(like)[0] < 0)


def cut(rows: Array, like: Operand, window: int, hop: int) -> Array:
    """[windows, *one sample's shape], without copying. Rows that do not fill a last window are left over."""
    count = max((len(rows) - window) // hop + 1, 0)
    shape = (count, window, *rows.shape[1:])
    strides = (hop * rows.strides[0], *rows.strides)
    windows = np.lib.stride_tricks.as_strided(rows, shape, strides, writeable=False)
    frame = frame_shape(like)
    if frame is not None and math.prod(frame) == math.prod(shape[1:]):
        is_row_by_row = rows.ndim <= 2 and (window == 1 or is_flat(like))
        if is_row_by_row or _without_ones(frame) == _without_ones(shape[1:]):
            return windows.reshape(count, *frame)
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


def _without_ones(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def rows_in_frame(row_shape: Shape, like: Operand) -> int | None:
    """How many such rows fill the input exactly, if any number does."""
    frame = frame_shape(like)
    width = math.prod(row_shape)
    if frame is None or not width or math.prod(frame) % width or not (rows := math.prod(frame) // width):
        return None
    if is_flat(like) and width > 1 and rows > 1:  # Rows of the wrong width would often fit by chance.
        return None
    return rows if fits(cut(np.empty((0, *row_shape)), like, rows, rows).shape[1:], like.open_shape) else None
