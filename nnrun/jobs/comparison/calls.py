"""Divides a part of a data set into single calls, alike for a model and its twin."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs import stream_inputs
from nnrun.runtime import batches
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.model import Model
from nnrun.runtime.samples import Samples


def calls_of(
    models: Sequence[Model], sides: Sequence[Mapping[str, Array]], is_stream: bool, clippings: Sequence[Clipping]
) -> Iterator[tuple[list[dict[str, Array]], float, float]]:
    """Each model's stored inputs, and the shares of the part at which they start and end."""
    if not models[0].entry.inputs:
        yield [{} for _ in models], 0, 1
        return
    divided = [_divided(model, side, is_stream) for model, side in zip(models, sides, strict=True)]
    finest = max(divided, key=_calls)
    divided = [
        x if _calls(x) == _calls(finest) else _like(model, x, finest) for model, x in zip(models, divided, strict=True)
    ]
    blocks = (
        x.blocks(model.entry.inputs, 1, clipping) for model, x, clipping in zip(models, divided, clippings, strict=True)
    )
    for call, each in enumerate(zip(*blocks, strict=True)):
        pairs = zip(divided, each, strict=True)
        inputs = [{name: x[0, ...] for name, x in zip(side.arrays, block.arrays, strict=True)} for side, block in pairs]
        yield inputs, call * finest.group / finest.count, min((call + 1) * finest.group / finest.count, 1)


def _calls(samples: Samples) -> int:
    return math.ceil(samples.count / samples.group)


def _divided(model: Model, arrays: Mapping[str, Array], is_stream: bool) -> Samples:
    if is_stream:
        return stream_inputs.divide_frames(model, stream_inputs.framed(model, arrays))
    samples, shapes = model.divided(arrays)
    whole = zip(model.entry.inputs, shapes, strict=True)
    return samples or Samples({name: np.reshape(arrays[name], (1, *shape)) for name, shape in whole}, shapes)


def _like(model: Model, samples: Samples, other: Samples) -> Samples:
    """A float model often has an open batch where its quantised twin has a fixed one."""
    rows = other.shapes[0][0] if other.shapes[0] else 0
    if rows and batches.open_rows(model.engine.analysis, samples.shapes):
        pairs = zip(samples.arrays.items(), samples.shapes, strict=True)
        arrays = {name: array.reshape(-1, *shape[1:]) for (name, array), shape in pairs}
        samples = Samples(arrays, batches.with_rows(samples.shapes, rows), rows)
    if _calls(samples) != _calls(other):
        raise InputError("The two models take batches of different sizes. Fix one with `nnrun convert --shape`.")
    return samples
