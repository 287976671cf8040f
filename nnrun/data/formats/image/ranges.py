"""The values that a model's input takes for black and for white."""

from typing import Any

import numpy as np

from nnrun.data.source import ReadOptions
from nnrun.errors import InputError
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import Array, DType, Operand
from nnrun.ops.quantization import real_range

FEWEST_STEPS = 32  # From black to white.


def integer_pixel_range(dtype: DType) -> tuple[int, int]:
    return (-128, 127) if dtype == np.int8 else (0, 255)


def pixel_range(like: Operand, channels: int, options: ReadOptions) -> tuple[Any, Any]:
    """The values of black and of white, for all channels or for each."""
    if options.pixel_range:
        return options.pixel_range
    if like.dtype.kind in "iu" and not like.is_quantized:
        return integer_pixel_range(like.dtype)
    declared = _declared_range(like, channels, options.declared())
    stored = like if like.is_quantized else options.quantized_as
    if stored:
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
