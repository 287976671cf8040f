"""Reads images as a model's input."""

import functools
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nnrun.data.formats.image.decoding import Decoder, holds_several
from nnrun.data.formats.image.layout import arranged, flat_layout, layout_of
from nnrun.data.formats.image.pixels import MODE_BY_CHANNELS, deep_grey, fitted, is_deep, levels_of
from nnrun.data.formats.image.ranges import pixel_range
from nnrun.data.source import ReadOptions, Source
from nnrun.errors import InputError
from nnrun.graph import Array, Operand


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    fitter = Fitter(source.name, like, options)
    content = source.file.read()
    if holds_several(content):
        raise InputError(
            f"{source.name} has several images, one after another. "
            "Save each as a file and give their folder, or send the frames as raw values with --input-format raw."
        )
    return fitter.fit(source.name, content)


def shown(path: str, longest: int) -> Array:
    """As a viewer shows it, in RGB, with no side longer than that."""
    image = Decoder().decode(path, Path(path).read_bytes())
    scale = min(longest / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return deep_grey(image, size, 3) if is_deep(image) else levels_of(fitted(image, size, 3))


class Fitter:
    """Fits any number of images to one input."""

    def __init__(self, first: str, like: Operand, options: ReadOptions) -> None:
        source = Source(first, io.BytesIO())
        source.refuse_columns(options)
        source.require_input(like)
        self._like = like
        self._layout = layout_of(like.open_shape)
        self._decoder = Decoder()
        self._range = functools.cache(lambda channels: pixel_range(like, channels, options))
        self._table = functools.cache(lambda channels: self._values(np.arange(256)[:, None] / 255, channels))

    def fit(self, name: str, content: bytes) -> Array:
        image = self._decoder.decode(name, content)
        layout = self._layout or flat_layout(name, image.size, self._like)
        size = layout.size_for(image.size)
        if is_deep(image):
            values = self._values(deep_grey(image, size, layout.channels), layout.channels)
        else:
            values = self._looked_up(levels_of(fitted(image, size, layout.channels)))
        return arranged(values[None], layout.axes, self._like)[0]

    def fit_all(self, names: Sequence[str], contents: Iterable[bytes]) -> Array:
        """Stacked, for an input of a fixed size. They go onto one sheet, so that they become an array together."""
        sheet = None
        apart = {}
        for position, (name, content) in enumerate(zip(names, contents, strict=True)):
            image = self._decoder.decode(name, content)
            layout = self._layout or flat_layout(name, image.size, self._like)
            width, height = layout.size_for(image.size)
            sheet = sheet or Image.new(MODE_BY_CHANNELS[layout.channels], (width, height * len(names)))
            if is_deep(image) or (width, height * len(names)) != sheet.size:
                apart[position] = self.fit(name, content)
            else:
                box = 0, height * position, width, height * (position + 1)
                sheet.paste(fitted(image, (width, height), layout.channels), box)
        assert sheet
        values = self._looked_up(levels_of(sheet))
        stacked = arranged(values.reshape(len(names), -1, *values.shape[1:]), layout.axes, self._like)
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
