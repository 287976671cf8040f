"""Brings a decoded image to a size and a number of channels."""

import numpy as np
from PIL import Image

from nnrun.data.formats.image.layout import Size
from nnrun.graph import Array

MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
LIGHT = 160  # A grey level.


def is_deep(image: Image.Image) -> bool:
    """Whether it is 16-bit grey, which Pillow's conversions would clip at 255."""
    return image.mode.startswith("I")


def deep_grey(image: Image.Image, size: Size, channels: int) -> Array:
    """[height, width, channels] from 0 to 1."""
    levels = np.asarray(image, np.float32)
    on_white = Image.fromarray(np.where(levels == image.info.get("transparency"), np.float32(65535), levels))
    grey = np.asarray(on_white.resize(size, Image.Resampling.BILINEAR), np.float64) / 65535
    return np.dstack([grey, grey, grey, np.ones_like(grey)][:channels])


def fitted(image: Image.Image, size: Size, channels: int) -> Image.Image:
    if channels != 4 and image.has_transparency_data:
        image = _on_background(image.convert("RGBA"))
    if image.mode != MODE_BY_CHANNELS[channels]:
        image = image.convert(MODE_BY_CHANNELS[channels])
    return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)


def levels_of(image: Image.Image) -> Array:
    """[height, width, channels] of bytes."""
    return np.atleast_3d(np.asarray(image))


def _on_background(image: Image.Image) -> Image.Image:
    """On white, as viewers show it, unless it is a light drawing that would fade there."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    darkest = int(np.asarray(on_white.convert("L")).min())
    lightest = int(np.asarray(on_black.convert("L")).max())
    return on_black if darkest > LIGHT and lightest > LIGHT else on_white
