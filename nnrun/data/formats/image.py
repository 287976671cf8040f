"""PNG, JPEG and BMP, through Pillow, fitted to the model's input."""

import functools
import io
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from nnrun.data.formats.image_decoding import Decoder
from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import Spool
from nnrun.errors import ClippingWarning, InputError
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import Array, OpenShape, Operand, Shape, format_shape
from nnrun.ops.quantization import real_range
from nnrun.records import frozen

MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
FEWEST_STEPS = 32  # From black to white.
LIGHT = 160  # A grey level.


@frozen()
class Layout:
    axes: str  # The input's axes in order, as letters of "NHWC". Empty for a flat input.
    height: int | None
    width: int | None
    channels: int


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    return Fitter(source.name, like, options).fit(source.name, source.file.read())


class Fitter:
    """Fits any number of images to one input."""

    def __init__(self, first: str, like: Operand, options: ReadOptions) -> None:
        source = Source(first, io.BytesIO())
        source.refuse_columns(options)
        source.require_input(like)
        self._like = like
        self._layout = layout_of(like.open_shape)
        self._decoder = Decoder()
        self._range = functools.cache(lambda channels: _pixel_range(like, channels, options))
        self._table = functools.cache(lambda channels: self._values(np.arange(256)[:, None] / 255, channels))

    def fit(self, name: str, content: bytes) -> Array:
        image = self._decoder.decode(name, content)
        layout = self._layout or _flat_layout(name, image, self._like)
        size = (layout.width or image.width, layout.height or image.height)
        if image.mode.startswith("I"):
            values = self._values(_deep_grey(image, size, layout.channels), layout.channels)
        else:
            values = self._looked_up(_levels(_fitted(image, size, layout.channels)))
        return _arranged(values[None], layout.axes, self._like)[0]

    def fit_all(self, names: Sequence[str], contents: Iterable[bytes]) -> Array:
        """Stacked, for an input of a fixed size. They go onto one sheet, so that they become an array together."""
        sheet = None
        apart = {}
        for position, (name, content) in enumerate(zip(names, contents, strict=True)):
            image = self._decoder.decode(name, content)
            layout = self._layout or _flat_layout(name, image, self._like)
            width, height = size = (layout.width or image.width, layout.height or image.height)
            sheet = sheet or Image.new(MODE_BY_CHANNELS[layout.channels], (width, height * len(names)))
            if image.mode.startswith("I") or (width, height * len(names)) != sheet.size:
                apart[position] = self.fit(name, content)
            else:
                sheet.paste(
                    _fitted(image, size, layout.channels), (0, height * position, width, height * (position + 1))
                )
        assert sheet
        values = self._looked_up(_levels(sheet))
        stacked = _arranged(values.reshape(len(names), -1, *values.shape[1:]), layout.axes, self._like)
        for position, single in apart.items():
            stacked[position] = single
        return stacked

    def _looked_up(self, levels: Array) -> Array:
        channels = levels.shape[-1]
        table = self._table(channels)
        return table.take(levels) if table.shape[1] == 1 else table[levels, np.arange(channels)]

    def _values(self, pixels: Array, channels: int) -> Array:
        """Of pixels from 0 to 1."""
        black, white = self._range(channels)
        values = black + pixels * (white - black)
        takes_integers = self._like.dtype.kind in "iu" and not self._like.is_quantized
        return np.rint(values).astype(np.int64) if takes_integers else values.astype(np.float32)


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


def layout_of(shape: OpenShape) -> Layout | None:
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


def _deep_grey(image: Image.Image, size: tuple[int, int], channels: int) -> Array:
    """[height, width, channels] from 0 to 1, of 16-bit grey, which Pillow's conversions would clip at 255."""
    levels = np.asarray(image, np.float32)
    on_white = Image.fromarray(np.where(levels == image.info.get("transparency"), np.float32(65535), levels))
    grey = np.asarray(on_white.resize(size, Image.Resampling.BILINEAR), np.float64) / 65535
    return np.dstack([grey, grey, grey, np.ones_like(grey)][:channels])


def _fitted(image: Image.Image, size: tuple[int, int], channels: int) -> Image.Image:
    if channels != 4 and image.has_transparency_data:
        image = _on_background(image.convert("RGBA"))
    if image.mode != MODE_BY_CHANNELS[channels]:
        image = image.convert(MODE_BY_CHANNELS[channels])
    return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)


def _levels(image: Image.Image) -> Array:
    """[height, width, channels] of bytes."""
    return np.atleast_3d(np.asarray(image))


def shown(path: str, longest: int) -> Array:
    """As a viewer shows it, in RGB, with no side longer than that."""
    image = Decoder().decode(path, Path(path).read_bytes())
    scale = min(longest / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return _deep_grey(image, size, 3) if image.mode.startswith("I") else _levels(_fitted(image, size, 3))


def _on_background(image: Image.Image) -> Image.Image:
    """On white, as viewers show it, unless it is a light drawing that would fade there."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    darkest = int(np.asarray(on_white.convert("L")).min())
    lightest = int(np.asarray(on_black.convert("L")).max())
    return on_black if darkest > LIGHT and lightest > LIGHT else on_white


def _arranged(pixels: Array, axes: str, like: Operand) -> Array:
    """From [images, height, width, channels] to [images, *the input's shape]."""
    if not axes:
        return pixels.reshape(len(pixels), *_flat_shape(like))
    if "C" not in axes:
        pixels = pixels[..., 0]
    elif not axes.endswith("C"):
        pixels = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
    return pixels[:, np.newaxis] if "N" in axes else pixels


def _flat_shape(like: Operand) -> Shape:
    return (1, *like.shape[1:]) if like.rank > 1 else like.shape


def _flat_layout(name: str, image: Image.Image, like: Operand) -> Layout:
    """A flat input does not say what size of picture it wants, so only an exact fit will do."""
    for channels in (1, 3):
        if image.width * image.height * channels == math.prod(_flat_shape(like)):
            return Layout("", None, None, channels)
    raise InputError(
        f"{name} is an image of {image.width}x{image.height} pixels, but the input {like} is not shaped like "
        "an image. Prepare the array yourself and give it as .npy."
    )


def as_picture(output: Array) -> Array | None:
    """[height, width, channels], if an output is shaped like one image."""
    layout = layout_of(output.shape)
    if layout is None or ("N" in layout.axes and len(output) != 1):
        return None
    pixels = output[0] if "N" in layout.axes else output
    return np.atleast_3d(pixels.transpose(1, 2, 0) if "CH" in layout.axes else pixels)


def write(file: IO[bytes], outputs: Mapping[str, Spool], suffix: str, pixel_range: tuple[float, float] | None) -> None:
    ((name, spool),) = outputs.items()
    pixels = as_picture(spool.whole()) if spool.dtype.kind in "fiub" else None
    if pixels is None or (pixels.shape[2] == 4 and suffix != ".png"):
        is_many = as_picture(np.broadcast_to(0, (1, *spool.shape[1:]))) is not None and spool.rows > 1
        raise InputError(
            f"The output {name!r} is {format_shape(spool.shape)}, which is not one {suffix} image."
            + f" For an image from each input file, write to '*{suffix}'." * is_many
        )
    black, white = pixel_range or (
        (-128, 127) if pixels.dtype == np.int8 else (0, 255 if pixels.dtype.kind in "iu" else 1)
    )
    if black == white or np.isnan(pixels).any():
        raise InputError(f"The output {name!r} has NaN, or its range is empty, so it makes no image. Write it as .npy.")
    levels = np.rint((pixels.astype(float) - black) / (white - black) * 255)
    if levels.min() < -1 or levels.max() > 256:
        message = f"The output {name!r} was clipped to {black:g} to {white:g}. Give its range with --output-range."
        warnings.warn(message, ClippingWarning, stacklevel=1)
    levels = levels.clip(0, 255).astype(np.uint8)
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    image.save(file, {".png": "PNG", ".bmp": "BMP"}.get(suffix, "JPEG"), quality=95)
