"""Gives each buffer an offset, so that buffers that are never alive together share memory."""

import bisect
import heapq
from collections.abc import Sequence

from nnrun.backends.cpu.view import ALIGNMENT, Buffer


def place(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    """The offsets and the arena's size. `buffers` is in order of first use; each takes the lowest gap that fits."""
    offsets: dict[Buffer, int] = {}
    alive: list[tuple[int, int, int]] = []  # A heap of last use, start and end.
    gaps: list[tuple[int, int]] = []
    top = size = 0
    for buffer in buffers:
        while alive and alive[0][0] < buffer.first:
            _, start, end = heapq.heappop(alive)
            index = bisect.bisect(gaps, (start, end))
            if index < len(gaps) and gaps[index][0] == end:
                end = gaps.pop(index)[1]
            if index and gaps[index - 1][1] == start:
                index -= 1
                start = gaps.pop(index)[0]
            if end == top:
                top = start
            else:
                gaps.insert(index, (start, end))
        length = -(-max(buffer.size, 1) // ALIGNMENT) * ALIGNMENT
        for index, (start, end) in enumerate(gaps):
            if end - start >= length:
                gaps[index : index + 1] = [(start + length, end)] if end - start > length else []
                break
        else:
            start, top = top, top + length
            size = max(size, top)
        offsets[buffer] = start
        heapq.heappush(alive, (buffer.last, start, start + length))
    return offsets, size
