"""Packs buffers more tightly than `schedule.arena`, which must be quick enough for every load."""

from collections.abc import Callable, Mapping

import numpy as np

from nnrun.graph import Array
from nnrun.schedule.arena import Arena
from nnrun.schedule.liveness import Lifetime

_ORDERS: list[Callable[[Array, Array, Array], Array]] = [
    lambda sizes, firsts, lasts: -sizes,
    lambda sizes, firsts, lasts: -sizes * (lasts - firsts + 1),
    lambda sizes, firsts, lasts: firsts,
    lambda sizes, firsts, lasts: -lasts,
]


def packed(sizes: Mapping[int, int], lifetimes: Mapping[int, Lifetime]) -> Arena:
    """Each buffer takes the lowest gap that those before it leave. Of several orders, the best is kept."""
    table = np.array([(size, *lifetimes[number][:2]) for number, size in sizes.items()], np.int64).reshape(-1, 3)
    arenas = []
    for key in _ORDERS:
        order = np.argsort(key(*table.T), kind="stable")
        starts = _lowest_gaps(*table[order].T)
        numbers = np.array(list(sizes), np.int64)[order]
        size = (starts + table[order, 0]).max(initial=0)
        arenas.append(Arena(dict(zip(numbers.tolist(), starts.tolist(), strict=True)), int(size)))
    return min(arenas, key=lambda arena: arena.size)


def _lowest_gaps(sizes: Array, firsts: Array, lasts: Array) -> Array:
    starts = np.zeros_like(sizes)
    for n in range(len(sizes)):
        alive = np.flatnonzero((firsts[:n] <= lasts[n]) & (lasts[:n] >= firsts[n]))
        alive = alive[np.argsort(starts[alive])]
        tops = np.maximum.accumulate(np.concatenate([[0], starts[alive] + sizes[alive]]))
        fits = np.append(tops[:-1] + sizes[n] <= starts[alive], True)
        starts[n] = tops[fits.argmax()]
    return starts
