"""Which option would mend an input's shape. None is named unless the data would then fit."""

import math
from collections.abc import Collection

from nnrun.data.frames import frame_shape, is_flat, may_be_sound, rows_in_frame
from nnrun.data.source import Notes
from nnrun.graph import Operand, Shape
from nnrun.jobs.stream_inputs import keeps_resource_variables
from nnrun.runtime import binding
from nnrun.runtime.model import Model, readable_metadata


def for_shape(model: Model, name: str, shape: Shape, notes: Notes, window: int | None, is_stream: bool) -> str:
    """`shape` is that of the data as it was read. The result is empty, or sentences that each follow a space."""
    like = model.entry.inputs[name]
    shape = shape[1:] if len(shape) > 2 and shape[0] == 1 else shape
    if not shape or like.is_text or notes.format == "image":
        return ""
    is_sound = notes.format == "audio"
    if is_sound and not may_be_sound(like):
        return " The input's range is that of features, not of sound. Compute those first."
    takes_sound = bool(readable_metadata(model).of(like).sample_rate)
    caveat = " That is right only if the model takes sound itself, not features." * (is_sound and not takes_sound)
    is_otherwise_explained = binding.is_transposed(shape, like.open_shape) or (
        binding.one_sample(shape, like.open_shape, dim_correction=True) is not None
    )
    if is_otherwise_explained and not window:
        return ""
    rows = rows_in_frame(shape[1:], like)
    if rows and window:
        return f" The input takes {rows} rows: use --window {rows}." * (rows != window)
    if rows and rows > 1 and shape[0] < rows:
        return f" If it is a short recording, fill it to {rows} rows with --pad.{caveat}"
    if rows and (rows > 1 or is_sound) and shape[0] > rows:
        stream = " --stream" * (not is_stream and keeps_resource_variables(model))
        return f" If it is one long recording, cut it into windows with --window {rows}{stream}.{caveat}"
    if notes.features is not None and len(shape) == 2 and 0 < (wanted := _columns(like, shape[0], window)) < shape[1]:
        return f" Pick {wanted} of its {shape[1]} columns with --columns."
    return ""


def _columns(like: Operand, rows: int, window: int | None) -> int:
    """How many a table of that many rows would need, or 0."""
    frame = frame_shape(like)
    if frame is None:
        return like.open_shape[-1] or 0
    size = math.prod(frame)
    steps = window or rows
    if not size % steps and rows_in_frame((size // steps,), like) == steps and (window or not is_flat(like)):
        return size // steps
    return 0 if window else size


def for_missing(model: Model, given: Collection[str]) -> str:
    """Inputs without a value may be state."""
    kinds = {(like.dtype, like.shape) for like in model.entry.outputs.values()}
    missing = [like for name, like in model.entry.inputs.items() if name not in given]
    is_state = set(given) < set(model.entry.inputs) and all((x.dtype, x.shape) in kinds for x in missing)
    return " If that is state, which outputs feed, add --stream." * is_state
