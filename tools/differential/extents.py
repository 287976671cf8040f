"""The extents of a random graph's axes, which may follow from its batch size and its length."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from nnrun.graph import OpenShape


@dataclass(frozen=True)
class Open:
    """An extent that differs from call to call. It is known by its sizes in a few calls, the first a usual one."""

    sizes: tuple[int, ...]


Extent: TypeAlias = int | Open
Shape: TypeAlias = tuple[Extent, ...]

BATCH = Open((3, 1, 2, 1, 101, 1000, 64))
TIME = Open((8, 1, 1, 3, 1009, 63, 502))


def derived(function: Callable[..., int], *extents: Extent) -> Extent:
    columns = [x.sizes if isinstance(x, Open) else (x,) * len(BATCH.sizes) for x in extents]
    sizes = tuple(map(function, *columns))
    return sizes[0] if len(set(sizes)) == 1 else Open(sizes)


def total(*extents: Extent) -> Extent:
    return derived(lambda *sizes: sum(sizes), *extents)


def product(*extents: Extent) -> Extent:
    return derived(lambda *sizes: math.prod(sizes), *extents)


def usual_size(shape: Iterable[Extent]) -> int:
    return math.prod(x.sizes[0] if isinstance(x, Open) else x for x in shape)


def declared(shape: Shape) -> OpenShape:
    return tuple(None if isinstance(x, Open) else x for x in shape)


def stored(shape: Shape) -> tuple[int, ...]:
    """With 1 for each open axis, so it broadcasts to the shape."""
    return tuple(x or 1 for x in declared(shape))


def is_fixed(shape: Shape) -> bool:
    return None not in declared(shape)


def replaced(shape: Shape, axis: int, *extents: Extent) -> Shape:
    """With any number of axes in the place of one."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, extent: Extent) -> Shape:
    return (*shape[:axis], extent, *shape[axis:])
