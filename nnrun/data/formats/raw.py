"""Raw little-endian values of the input's own type, with no header."""

import math
import os

from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import stored_array
from nnrun.errors import InputError
from nnrun.graph import Array, Operand


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    source.refuse_columns(options)
    source.require_input(like)
    size = source.file.seek(0, os.SEEK_END)
    source.file.seek(0)
    # An open batch keeps its stored size. Any other open axis takes its length from the file.
    open_axes = [axis for axis in like.open_axes if axis > 0]
    if len(open_axes) > 1:
        raise InputError(f"{source.name} is raw data, so it cannot give the open sizes of the input {like}. Use .npy.")
    shape = [1 if axis in open_axes else extent for axis, extent in enumerate(like.shape)]
    unit = math.prod(shape) * like.dtype.itemsize
    if not unit or size % unit:
        raise InputError(
            f"{source.name} has {size} bytes, but the input {like} needs a multiple of {unit}. "
            f"A raw file must hold little-endian {like.dtype} values and no header."
        )
    if open_axes:
        shape[open_axes[0]] = size // unit
    elif size > unit:
        shape.insert(0, size // unit)
    return stored_array(source.file, like.dtype.newbyteorder("<"), tuple(shape))
