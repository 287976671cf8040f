"""Gives each scratch buffer an offset in one block of memory. Those that are never alive together share space."""

import bisect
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
    """In order of first use, each buffer takes the lowest gap that fits. Those of symbolic size lie behind the rest."""
    in_order = sorted(lifetimes(schedule).items(), key=lambda item: (item[1].first, item[0]))
    space = _Space()
    slots: list[_Slot] = []
    offsets = {}
    alive: list[tuple[int, int, int]] = []  # A heap of last use, start and end.
    for number, lifetime in in_order:
        size = schedule.buffers[number].size
        if is_symbolic(size):
            _take_slot(slots, number, round_up(size, ALIGNMENT), lifetime)
            continue
        while alive and alive[0][0] < lifetime.first:
            _, start, end = heapq.heappop(alive)
            space.release(start, end)
        length = round_up(max(size, 1), ALIGNMENT)
        start = offsets[number] = space.take(length)
        heapq.heappush(alive, (lifetime.last, start, start + length))
    top = space.size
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
