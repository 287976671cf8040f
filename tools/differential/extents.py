"""The extents of a random graph's axes, which may follow from its batch size and its length."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from nnrun.graph import OpenShape


@dataclass(frozen=True)
class Open:
    """An extent that differs from call to call. It is known by its sizes in a few calls."""

    sizes: tuple[int, ...]


Extent: TypeAlias = int | Open
Shape: TypeAlias = tuple[Extent, ...]

# The first call is a usual one. The second has a batch that `Model.run` divides, if it can prove that to be right.
USUAL_CALL = 0
LONG_CALL = 1
BATCH = Open((3, 391, 1, 2, 1, 101, 1000, 64))
TIME = Open((8, 2, 1, 1, 3, 1009, 63, 502))


def derived(function: Callable[..., int], *extents: Extent) -> Extent:
    columns = [x.sizes if isinstance(x, Open) else (x,) * len(BATCH.sizes) for x in extents]
    sizes = tuple(map(function, *columns))
    return sizes[0] if len(set(sizes)) == 1 else Open(sizes)


def total(*extents: Extent) -> Extent:
    return derived(lambda *sizes: sum(sizes), *extents)


def product(*extents: Extent) -> Extent:
    return derived(lambda *sizes: math.prod(sizes), *extents)


def size_of(shape: Iterable[Extent], call: int = USUAL_CALL) -> int:
    return math.prod(x.sizes[call] if isinstance(x, Open) else x for x in shape)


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
