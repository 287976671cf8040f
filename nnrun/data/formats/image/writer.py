"""Writes an output as an image."""

import warnings
from collections.abc import Mapping
from typing import IO

import numpy as np
from PIL import Image

from nnrun.data.formats.image.layout import as_picture
from nnrun.data.formats.image.ranges import integer_pixel_range
from nnrun.data.storage import Spool
from nnrun.errors import ClippingWarning, InputError
from nnrun.graph import format_shape


def write(file: IO[bytes], outputs: Mapping[str, Spool], suffix: str, pixel_range: tuple[float, float] | None) -> None:
    ((name, spool),) = outputs.items()
    pixels = as_picture(spool.whole()) if spool.dtype.kind in "fiub" else None
    if pixels is None or (pixels.shape[2] == 4 and suffix != ".png"):
        is_many = as_picture(np.broadcast_to(0, (1, *spool.shape[1:]))) is not None and spool.rows > 1
        raise InputError(
            f"The output {name!r} is {format_shape(spool.shape)}, which is not one {suffix} image."
            + f" For an image from each input file, write to '*{suffix}'." * is_many
        )
    black, white = pixel_range or (integer_pixel_range(pixels.dtype) if pixels.dtype.kind in "iu" else (0, 1))
    if black == white or np.isnan(pixels).any():
        raise InputError(f"The output {name!r} has NaN, or its range is empty, so it makes no image. Write it as .npy.")
    levels = np.rint((pixels.astype(float) - black) / (white - black) * 255)
    if levels.min() < -1 or levels.max() > 256:
        message = f"The output {name!r} was clipped to {black:g} to {white:g}. Give its range with --output-range."
        warnings.warn(message, ClippingWarning, stacklevel=1)
    levels = levels.clip(0, 255).astype(np.uint8)
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    image.save(file, {".png": "PNG", ".bmp": "BMP"}.get(suffix, "JPEG"), quality=95)
