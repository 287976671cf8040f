"""PNG, JPEG and BMP, through Pillow, fitted to the model's input."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from nnrun.data.source import ReadOptions, Source
from nnrun.errors import InputError
from nnrun.graph import Array, Operand

MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Layout:
    axes: str  # The input's axes in order, as letters of "NHWC".
    height: int | None
    width: int | None
    channels: int


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    source.refuse_columns(options)
    source.require_input(like)
    image = _decode(source)
    if layout := _layout(like):
        pixels = _arranged(_pixels(image, layout), layout.axes)
    else:
        pixels = _flattened(source, image, like)
    takes_integers = like.dtype.kind in "iu" and not like.is_quantized
    if not options.pixel_range:
        source.require_fine_steps(like, "Say what the model was trained on, such as --pixel-range 0 255.")
    black, white = options.pixel_range or ((0, 255) if takes_integers else (0, 1))
    values = black + pixels * (white - black)
    return np.rint(values).astype(np.int64) if takes_integers else values.astype(np.float32, order="C")


def _decode(source: Source) -> Image.Image:
    try:
        image = Image.open(source.file, formats=("PNG", "JPEG", "BMP"))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise InputError(f"{source.name} has too many pixels to decode safely. Scale it down first.") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{source.name} is not a whole PNG, JPEG or BMP image. Export it again.") from None
    return image


def _layout(like: Operand) -> Layout | None:
    shape = like.open_shape
    match shape:
        case (_, _, _, 1 | 3):
            axes = "NHWC"
        case (_, 1 | 3, _, _):
            axes = "NCHW"
        case (_, _, _, 4):
            axes = "NHWC"
        case (rows, _, 1 | 3) if rows != 1 and (rows is not None or shape[1] is None):
            axes = "HWC"
        case (3, _, _):
            axes = "CHW"
        case (_, _, _):
            axes = "NHW"
        case (rows, _) if rows not in (1, None):
            axes = "HW"
        case _:
            return None
    extents = dict(zip(axes, shape, strict=True))
    if 1 in (extents["H"], extents["W"]):  # A vector: squeezing a picture into it would be nonsense.
        return None
    return Layout(axes, extents["H"], extents["W"], extents.get("C") or 1)


def _pixels(image: Image.Image, layout: Layout) -> Array:
    """[height, width, channels], from 0 to 1."""
    size = (layout.width or image.width, layout.height or image.height)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversions would clip at 255.
        levels = np.asarray(image, np.float32)
        on_white = Image.fromarray(np.where(levels == image.info.get("transparency"), np.float32(65535), levels))
        grey = np.asarray(on_white.resize(size, Image.Resampling.BILINEAR), np.float64) / 65535
        return np.dstack([grey, grey, grey, np.ones_like(grey)][: layout.channels])
    if image.has_transparency_data and layout.channels != 4:
        image = _on_background(image.convert("RGBA"))
    fitted = image.convert(MODE_BY_CHANNELS[layout.channels]).resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(fitted)) / 255


def _on_background(image: Image.Image) -> Image.Image:
    """On white, as viewers show it, unless it is a white drawing that would vanish there."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white).min() < 255:
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def _arranged(pixels: Array, axes: str) -> Array:
    if "C" not in axes:
        pixels = pixels[..., 0]
    elif not axes.endswith("C"):
        pixels = pixels.transpose(2, 0, 1)
    return pixels[np.newaxis] if "N" in axes else pixels


def _flattened(source: Source, image: Image.Image, like: Operand) -> Array:
    """A flat input does not say what size of picture it wants, so only an exact fit will do."""
    shape = (1, *like.shape[1:]) if like.rank > 1 else like.shape
    for channels in (1, 3):
        if image.width * image.height * channels == math.prod(shape):
            return _pixels(image, Layout("HWC", None, None, channels)).reshape(shape)
    raise InputError(
        f"{source.name} is an image of {image.width}x{image.height} pixels, but the input {like} is not shaped like "
        "an image. Prepare the array yourself and give it as .npy."
    )
