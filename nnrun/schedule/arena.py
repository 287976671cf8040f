"""Gives each scratch buffer an offset in one block of memory. Those that are never alive together share space."""

import bisect
import collections
import functools
import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nnrun.graph import Array, Shape
from nnrun.graph.symbols import alike, estimate, is_symbolic, maximum
from nnrun.schedule.liveness import Lifetime, lifetimes
from nnrun.schedule.steps import Schedule

ALIGNMENT = 64


class Arena(NamedTuple):
    offsets: Mapping[int, int]  # By the buffer's number.
    size: int


def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


def aligned_zeros(shape: Shape, dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def plan_arena(schedule: Schedule) -> Arena:
    """In order of first use, each buffer takes the lowest gap that fits.

    What only one thread uses lies in a space of that thread's, and so stays in its cache. Buffers of symbolic size lie
    behind the rest.
    """
    in_order = sorted(lifetimes(schedule).items(), key=lambda item: (item[1].first, item[0]))
    spaces: dict[int | None, _Space] = collections.defaultdict(_Space)
    slots: list[_Slot] = []
    for number, lifetime in in_order:
        size = schedule.buffers[number].size
        if is_symbolic(size):
            _take_slot(slots, number, round_up(size, ALIGNMENT), lifetime)
        else:
            spaces[lifetime.thread].place(number, round_up(max(size, 1), ALIGNMENT), lifetime)
    offsets: dict[int, int] = {}
    top = 0
    for space in spaces.values():
        offsets |= {number: top + start for number, start in space.starts.items()}
        top += space.size
    for slot in slots:
        offsets |= dict.fromkeys(slot.buffers, top)
        top += functools.reduce(maximum, slot.sizes)
    return Arena(offsets, top)


@dataclass
class _Slot:
    """Room for buffers that take turns. It is as large as the largest, whichever that is at the call."""

    buffers: list[int]
    sizes: list[int]
    last_use: int


def _take_slot(slots: list[_Slot], number: int, size: int, lifetime: Lifetime) -> None:
    free = [slot for slot in slots if slot.last_use < lifetime.first]
    if not free:
        slots.append(_Slot([number], [size], lifetime.last))
        return
    slot = min(free, key=lambda slot: abs(max(map(estimate, slot.sizes)) - estimate(size)))
    slot.buffers.append(number)
    if not any(alike(size, other) for other in slot.sizes):
        slot.sizes.append(size)
    slot.last_use = lifetime.last


class _Space:
    def __init__(self) -> None:
        self.size = 0
        self._top = 0
        self._gaps: list[tuple[int, int]] = []  # Below the top, in order, and none touches another.
        self._alive: list[tuple[int, int, int]] = []  # A heap of last use, start and end.
        self.starts: dict[int, int] = {}  # By the buffer's number.

    def place(self, number: int, length: int, lifetime: Lifetime) -> None:
        while self._alive and self._alive[0][0] < lifetime.first:
            _, start, end = heapq.heappop(self._alive)
            self._release(start, end)
        start = self.starts[number] = self._take(length)
        heapq.heappush(self._alive, (lifetime.last, start, start + length))

    def _take(self, length: int) -> int:
        for index, (start, end) in enumerate(self._gaps):
            if end - start >= length:
                if end - start == length:
                    del self._gaps[index]
                else:
                    self._gaps[index] = start + length, end
                return start
        self._top += length
        self.size = max(self.size, self._top)
        return self._top - length

    def _release(self, start: int, end: int) -> None:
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
