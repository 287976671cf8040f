"""The terms in which rearrangements are written: NumPy's indexing, transposing, reshaping and broadcasting.

On arrays that is the reference, on a schedule's views it costs no instruction, and on `Labelled` it derives shapes
and shows where each axis goes.
"""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Protocol, Self, TypeVar

import numpy as np

from nnrun.graph import Array, Shape
from nnrun.graph.shape import position_on, sliced
from nnrun.graph.symbols import alike

Index = int | slice | EllipsisType | None


class Arrangeable(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def ndim(self) -> int: ...

    def transpose(self, axes: Sequence[int], /) -> Self: ...

    def __getitem__(self, index: tuple[Index, ...], /) -> Self: ...


X = TypeVar("X", bound=Arrangeable)


class Arranger(Protocol[X]):
    """What may take a copy, and so is no method of the tensor."""

    def reshape(self, x: X, shape: Sequence[int], /) -> X: ...

    def broadcast_to(self, x: X, shape: Sequence[int], /) -> X: ...


class ArrayArranger:
    def reshape(self, x: Array, shape: Sequence[int], /) -> Array:
        return x.reshape(shape)

    def broadcast_to(self, x: Array, shape: Sequence[int], /) -> Array:
        return np.broadcast_to(x, shape)


def along(axis: int, index: Index) -> tuple[Index, ...]:
    return (*[slice(None)] * axis, index)


class Labelled:
    """Stands for a tensor. An axis keeps its label while it is taken whole, in a way that holds for any extent."""

    def __init__(self, shape: Iterable[int], labels: Iterable[int | None]) -> None:
        self.shape = tuple(shape)
        self.ndim = len(self.shape)
        self.labels = tuple(labels)

    def transpose(self, axes: Sequence[int], /) -> Self:
        return type(self)([self.shape[axis] for axis in axes], [self.labels[axis] for axis in axes])

    def __getitem__(self, index: tuple[Index, ...], /) -> Self:
        named = sum(part is not None and part is not ... for part in index)
        gaps = [position for position, part in enumerate(index) if part is ...]
        if named > self.ndim or len(gaps) > 1:
            raise IndexError("it has too many indices")
        parts = list(index)
        gap = gaps[0] if gaps else len(parts)
        parts[gap : gap + 1] = [slice(None)] * (self.ndim - named)
        shape = []
        labels = []
        axes = zip(self.shape, self.labels, strict=True)
        for part in parts:
            extent, label = (1, None) if part is None else next(axes)
            if part is None:
                part = slice(None)
            if isinstance(part, slice):
                is_whole = (part.start is None or alike(part.start, 0)) and part.stop is None and part.step in (None, 1)
                shape.append(extent if is_whole else sliced(extent, part)[1])
                labels.append(label if is_whole else None)
            elif part is not ...:
                position_on(extent, part)
        return type(self)(shape, labels)


class LabelArranger:
    """A new shape is made of numbers, so no label survives it."""

    def reshape(self, x: Labelled, shape: Sequence[int], /) -> Labelled:
        return Labelled(shape, [None] * len(shape))

    broadcast_to = reshape
