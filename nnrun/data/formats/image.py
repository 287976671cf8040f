"""PNG, JPEG and BMP, through Pillow, fitted to the model's input."""

import math
import struct
import warnings
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from nnrun.data.source import ReadOptions, Source
from nnrun.errors import InputError
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import Array, Operand, Shape
from nnrun.ops.quantization import real_range
from nnrun.records import frozen

MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
TURN_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
FEWEST_STEPS = 32  # From black to white.
LIGHT = 160  # A grey level.


@frozen()
class Layout:
    axes: str  # The input's axes in order, as letters of "NHWC". Empty for a flat input.
    height: int | None
    width: int | None
    channels: int


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    source.refuse_columns(options)
    source.require_input(like)
    image = _decode(source)
    layout = _layout(like) or _flat_layout(source, image, like)
    black, white = _pixel_range(like, layout.channels, options)
    values = _arranged(black + _pixels(image, layout) * (white - black), layout.axes, like)
    takes_integers = like.dtype.kind in "iu" and not like.is_quantized
    return np.rint(values).astype(np.int64) if takes_integers else values.astype(np.float32, order="C")


def _pixel_range(like: Operand, channels: int, options: ReadOptions) -> tuple[Any, Any]:
    """The values of black and of white, for all channels or for each."""
    if options.pixel_range:
        return options.pixel_range
    if like.dtype.kind in "iu" and not like.is_quantized:
        return (-128, 127) if like.dtype == np.int8 else (0, 255)
    declared = _declared_range(like, channels, options.declared())
    if stored := like if like.is_quantized else options.quantized_as:
        return _quantized_range(like.name, stored, declared, options)
    if declared is None:
        options.remark(
            f"The model does not say what pixels {like.name!r} takes, so black to white is 0 to 1. "
            "If it was trained on another range, such as -1 1 or 0 255, name it with --pixel-range."
        )
    return declared or (0, 1)


def _quantized_range(
    name: str, stored: Operand, declared: tuple[Array, Array] | None, options: ReadOptions
) -> tuple[Any, Any]:
    low, high = real_range(stored)
    own = f"so black to white is its own range, {low:.4g} to {high:.4g}. Choose another with --pixel-range."
    if declared is not None:
        clipped = np.clip(declared, low, high)
        span, kept = (np.abs(white - black) for black, white in (declared, clipped))
        if np.all((kept > span / 2) & (kept > FEWEST_STEPS * stored.scale)):
            # A range such as -1 to 1 ends a step beyond what 8 bits hold. That is rounding, not clipping.
            black, white = np.where(np.abs(clipped - declared) < 1.5 * stored.scale, clipped, declared)
            return black, white
        options.remark(f"The metadata's mean and deviation do not suit the input {name!r}, {own}")
    elif stored.dtype == np.int16:
        options.remark(f"The input {name!r} has 16 bits, whose range is symmetric whatever it was trained on, {own}")
    return low, high


def _declared_range(like: Operand, channels: int, declared: TensorMetadata) -> tuple[Array, Array] | None:
    if not declared.mean and not declared.deviation:
        return None
    mean = np.array(declared.mean or [0.0])
    deviation = np.array(declared.deviation or [1.0])
    if not {len(mean), len(deviation)} <= {1, channels} or not deviation.all():
        raise InputError(
            f"The metadata's mean and deviation cannot apply to the {channels} channels of the input {like.name!r}. "
            "Name the values of black and white with --pixel-range."
        )
    return -mean / deviation, (255 - mean) / deviation


def _decode(source: Source) -> Image.Image:
    try:
        # Pillow warns of each odd tag that it passes over.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            image = Image.open(source.file, formats=("PNG", "JPEG", "BMP"))
            image.load()
            turn = _turn(image)
    except Image.DecompressionBombError:
        raise InputError(f"{source.name} has too many pixels to decode safely. Scale it down first.") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{source.name} is not a whole PNG, JPEG or BMP image. Export it again.") from None
    return image if turn is None else image.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """As viewers do, this reads one tag and minds no damage to others. Pillow's own helper writes them all again."""
    try:
        return TURN_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None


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
    """On white, as viewers show it, unless it is a light drawing that would fade there."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    darkest = int(np.asarray(on_white.convert("L")).min())
    lightest = int(np.asarray(on_black.convert("L")).max())
    return on_black if darkest > LIGHT and lightest > LIGHT else on_white


def _arranged(pixels: Array, axes: str, like: Operand) -> Array:
    if not axes:
        return pixels.reshape(_flat_shape(like))
    if "C" not in axes:
        pixels = pixels[..., 0]
    elif not axes.endswith("C"):
        pixels = pixels.transpose(2, 0, 1)
    return pixels[np.newaxis] if "N" in axes else pixels


def _flat_shape(like: Operand) -> Shape:
    return (1, *like.shape[1:]) if like.rank > 1 else like.shape


def _flat_layout(source: Source, image: Image.Image, like: Operand) -> Layout:
    """A flat input does not say what size of picture it wants, so only an exact fit will do."""
    for channels in (1, 3):
        if image.width * image.height * channels == math.prod(_flat_shape(like)):
            return Layout("", None, None, channels)
    raise InputError(
        f"{source.name} is an image of {image.width}x{image.height} pixels, but the input {like} is not shaped like "
        "an image. Prepare the array yourself and give it as .npy."
    )
