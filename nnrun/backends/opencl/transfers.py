"""Which of a schedule's buffers the host sees, and which of those must cross to or from the device."""

from typing import NamedTuple

from nnrun.backends.opencl.kernels import by_buffer, is_written
from nnrun.graph.symbols import Sizes
from nnrun.schedule.arena import ALIGNMENT, Arena, round_up
from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Branch, HostCall, Parallel, Schedule, While, views_of, walk
from nnrun.schedule.view import View, reach


class ByteRange(NamedTuple):
    """The bytes of its buffer that a view reaches."""

    start: int
    end: int

    @classmethod
    def of(cls, view: View) -> "ByteRange":
        if not view.size:
            return cls(0, 0)
        lowest, highest = reach(view.shape, view.strides)
        return cls((view.offset + lowest) * view.itemsize, (view.offset + highest + 1) * view.itemsize)


class Transfers:
    def __init__(self, schedule: Schedule) -> None:
        steps = list(walk(schedule.steps))
        accesses = by_buffer(step for step in steps if isinstance(step, Parallel))
        flags = [step.flag.buffer.number for step in steps if isinstance(step, While | Branch)]
        self.on_device = {schedule.buffers[number] for number in (*accesses, *flags)}
        self.made_on_device = {schedule.buffers[number] for number, own in accesses.items() if is_written(own)}
        exchanged = [view for step in steps if isinstance(step, HostCall) for view in views_of(step)]
        places = *schedule.inputs, *schedule.outputs, *exchanged
        self._on_host = [place for place in places if isinstance(place, View) and isinstance(place.buffer, Scratch)]

    def staging(self, sizes: Sizes) -> Arena:
        """Host memory with the part of each buffer that the host sees. An offset is where the buffer would begin."""
        ranges: dict[int, list[ByteRange]] = {}
        for view in self._on_host:
            ranges.setdefault(view.buffer.number, []).append(ByteRange.of(view.at(sizes)))
        offsets = {}
        size = 0
        for number, own in ranges.items():
            start = min(x.start for x in own) // ALIGNMENT * ALIGNMENT
            offsets[number] = size - start
            size += round_up(max(x.end for x in own) - start, ALIGNMENT)
        return Arena(offsets, size)
