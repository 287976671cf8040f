"""Some samples that a model runs together, and how those of several files are joined."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.data.source import Cells
from nnrun.errors import InputError
from nnrun.graph import Array, Shape
from nnrun.jobs import stream_inputs
from nnrun.jobs.datasets import advice
from nnrun.runtime import batches, binding
from nnrun.runtime.model import Model

Arrays = dict[str, Array]
Sides = Sequence[Arrays]  # For the model, and then for its twin if it has one.


class Part(NamedTuple):
    """Samples from one file, or as many from each of several."""

    sides: Sides
    files: list[str]
    samples: int = 0  # Of each file.
    first_row: int = 0
    hop: int = 1  # Rows from one sample to the next.
    window: int = 0  # Rows in a sample, if they were cut from a recording.
    rate: int = 0  # Rows a second, if that is known.
    truth: Cells | None = None
    is_fresh: bool = True  # Whether a stream starts anew with it.

    @property
    def framing(self) -> tuple[object, ...]:
        """All but its arrays and its files. Parts that are joined must agree in it."""
        return self.samples, self.first_row, self.hop, self.window, self.rate, self.truth, self.is_fresh

    def singly(self) -> Iterator["Part"]:
        for position, file in enumerate(self.files):
            sides = [{k: np.split(x, len(self.files))[position] for k, x in side.items()} for side in self.sides]
            yield self._replace(sides=sides, files=[file])


def joined(parts: Sequence[Part]) -> Part:
    """Of single files that are alike."""
    first = parts[0]
    sides = [
        {name: np.concatenate([part.sides[position][name] for part in parts]) for name in side}
        for position, side in enumerate(first.sides)
    ]
    return first._replace(sides=sides, files=[part.files[0] for part in parts])


class Division(NamedTuple):
    samples: int  # With each row on axis 0 of a call as one.
    calls: int
    # The shapes in which several files' arrays can be joined on axis 0, and still give what each gives alone.
    joinable: Mapping[str, Shape] | None = None


def into_frames(model: Model, arrays: Arrays) -> Division:
    divided = stream_inputs.divide_frames(model, stream_inputs.framed(model, arrays))
    frames = divided.count // divided.group
    return Division(frames, frames)


def into_calls(model: Model, given: Arrays) -> Division:
    try:
        arrays = binding.by_name(list(model.entry.inputs), [given], {})
    except InputError as error:
        raise InputError(f"{error}{advice.for_missing(model, given)}") from None
    divided, shapes = model.divided(arrays)
    by_name = dict(zip(arrays, shapes, strict=True))
    count, group = (divided.count, divided.group) if divided else (1, 1)
    if group == 1:
        rows = shapes[0][0] if shapes and len(shapes[0]) > 1 else 1
        return Division(count * max(rows, 1), count, {name: (count, *shape) for name, shape in by_name.items()})
    analysis = model.engine.analysis
    whole = Division(count, math.ceil(count / group))
    if batches.open_rows(analysis, shapes) or (count % group and not batches.rows_are_samples(analysis, shapes)):
        return whole
    return whole._replace(joinable={name: (count, *shape[1:]) for name, shape in by_name.items()})
