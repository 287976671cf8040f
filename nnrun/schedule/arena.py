"""Gives each scratch buffer an offset in one block of memory. Those that are never alive together share space."""

import bisect
import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nnrun.graph import Array, Shape
from nnrun.schedule.liveness import lifetimes
from nnrun.schedule.steps import Schedule

ALIGNMENT = 64


class Arena(NamedTuple):
    offsets: Mapping[int, int]  # By the buffer's number.
    size: int


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: Shape, dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def plan_arena(schedule: Schedule) -> Arena:
    """In order of first use, each buffer takes the lowest gap that fits."""
    space = _Space()
    offsets = {}
    alive: list[tuple[int, int, int]] = []  # A heap of last use, start and end.
    for number, lifetime in sorted(lifetimes(schedule).items(), key=lambda item: (item[1].first, item[0])):
        while alive and alive[0][0] < lifetime.first:
            _, start, end = heapq.heappop(alive)
            space.release(start, end)
        length = round_up(max(schedule.buffers[number].size, 1), ALIGNMENT)
        start = offsets[number] = space.take(length)
        heapq.heappush(alive, (lifetime.last, start, start + length))
    return Arena(offsets, space.size)


class _Space:
    def __init__(self) -> None:
        self.size = 0
        self._top = 0
        self._gaps: list[tuple[int, int]] = []  # Below the top, in order, and none touches another.

    def take(self, length: int) -> int:
        for index, (start, end) in enumerate(self._gaps):
            if end - start >= length:
                self._gaps[index : index + 1] = [(start + length, end)] if end - start > length else []
                return start
        self._top += length
        self.size = max(self.size, self._top)
        return self._top - length

    def release(self, start: int, end: int) -> None:
        gaps = self._gaps
        index = bisect.bisect(gaps, (start, end))
        if index < len(gaps) and gaps[index][0] == end:
            _, end = gaps.pop(index)
        if index and gaps[index - 1][1] == start:
            index -= 1
            start, _ = gaps.pop(index)
        if end == self._top:
            self._top = start
        else:
            gaps.insert(index, (start, end))
