"""Which axes of a tensor are an image's height, width and channels."""

import math

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, OpenShape, Operand, Shape
from nnrun.records import frozen

Size = tuple[int, int]  # The width and the height, as Pillow has them.


@frozen()
class Layout:
    axes: str  # The input's axes in order, as letters of "NHWC". Empty for a flat input.
    height: int | None
    width: int | None
    channels: int

    def size_for(self, own: Size) -> Size:
        """Along an open axis, an image keeps its own."""
        return self.width or own[0], self.height or own[1]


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


def flat_layout(name: str, size: Size, like: Operand) -> Layout:
    """A flat input does not say what size of picture it wants, so only an exact fit will do."""
    width, height = size
    for channels in (1, 3):
        if width * height * channels == math.prod(_flat_shape(like)):
            return Layout("", None, None, channels)
    raise InputError(
        f"{name} is an image of {width}x{height} pixels, but the input {like} is not shaped like "
        "an image. Prepare the array yourself and give it as .npy."
    )


def arranged(pixels: Array, axes: str, like: Operand) -> Array:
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


def as_picture(output: Array) -> Array | None:
    """[height, width, channels], if an output is shaped like one image."""
    layout = layout_of(output.shape)
    if layout is None or ("N" in layout.axes and len(output) != 1):
        return None
    pixels = output[0] if "N" in layout.axes else output
    return np.atleast_3d(pixels.transpose(1, 2, 0) if "CH" in layout.axes else pixels)
