"""Raw little-endian values of the input's own type, with no header."""

import math
import os
from collections.abc import Iterator

import numpy as np

from nnrun.data.arriving import whole_units
from nnrun.data.frames import frame_shape
from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import stored_array
from nnrun.errors import InputError
from nnrun.graph import Array, Operand, Shape


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    source.refuse_columns(options)
    source.require_input(like)
    size = source.file.seek(0, os.SEEK_END)
    source.file.seek(0)
    dtype = like.dtype.newbyteorder("<")
    if options.window and (row := _row_shape(like, options)) is not None:
        return stored_array(source.file, dtype, (_count(source, size, row, like), *row))
    # An open batch keeps its stored size. Any other open axis takes its length from the file.
    open_axes = [axis for axis in like.open_axes if axis > 0]
    if len(open_axes) > 1:
        raise InputError(f"{source.name} is raw data, so it cannot give the open sizes of the input {like}. Use .npy.")
    shape = [1 if axis in open_axes else extent for axis, extent in enumerate(like.shape)]
    count = _count(source, size, tuple(shape), like)
    if open_axes:
        shape[open_axes[0]] = count
    elif count > 1:
        shape.insert(0, count)
    return stored_array(source.file, dtype, tuple(shape))


def _count(source: Source, size: int, shape: Shape, like: Operand) -> int:
    unit = math.prod(shape) * like.dtype.itemsize
    if not unit or size % unit:
        raise InputError(
            f"{source.name} has {size} bytes, but the input {like} needs a multiple of {unit}. "
            f"A raw file must hold little-endian {like.dtype} values and no header."
        )
    return size // unit


def _row_shape(like: Operand, options: ReadOptions) -> Shape | None:
    """The values of one time step; without a window, those of a frame."""
    if (frame := frame_shape(like)) is None:
        steps = [extent for extent in like.open_shape if extent is not None]
        return (math.prod(steps),) if options.window and set(like.open_axes) <= {0, 1} else None
    width, rest = divmod(math.prod(frame), options.window or 1)
    return None if rest or not width else (width,)


def divides(start: bytes, like: Operand, options: ReadOptions) -> bool:
    return not like.is_text and _row_shape(like, options) is not None


def arrivals(source: Source, like: Operand, options: ReadOptions) -> Iterator[Array]:
    source.refuse_columns(options)
    row = _row_shape(like, options)
    assert row
    if not options.input_format and like.dtype != np.int16:
        options.remark(
            f"What comes from {source.name} is taken as raw {like.dtype} values. "
            "Confirm that with --input-format raw, or for 16-bit sound give --input-format pcm."
        )
    size = 0
    for chunk in whole_units(source, row[0] * like.dtype.itemsize):
        size += len(chunk)
        _count(source, size, row, like)
        yield np.frombuffer(chunk, like.dtype.newbyteorder("<")).reshape(-1, *row)
