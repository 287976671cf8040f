"""When each scratch buffer holds something that is still needed."""

from collections.abc import Iterable
from typing import NamedTuple

from nnrun.graph.symbols import is_symbolic
from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Parallel, Place, Repeat, Schedule, Steps, While, blocks_of, views_of
from nnrun.schedule.view import View


class Lifetime(NamedTuple):
    """Moments count the starts and ends of steps. Both of these belong to it."""

    first: int
    last: int
    thread: int | None = None  # The only one that uses it, within one parallel step.


def lifetimes(schedule: Schedule) -> dict[int, Lifetime]:
    """By the buffer's number. Inputs last from call to call, and outputs until the next."""
    uses = _Uses()
    uses.note(schedule.inputs)
    uses.walk(schedule.steps)
    uses.note(schedule.inputs + schedule.outputs)
    first = uses.first
    last = uses.last
    threads = {
        number: thread
        for start, end, thread, buffers in uses.tasks
        for number in buffers
        if start < first[number] and last[number] <= end and not is_symbolic(schedule.buffers[number].size)
    }
    for start, end, buffers, is_parallel in uses.regions:
        shared = buffers - threads.keys() if is_parallel else buffers
        for number in shared:
            # What crosses a loop's edge must survive every iteration. Tasks run at once, so they share nothing.
            if is_parallel or first[number] < start or last[number] > end:
                first[number] = min(first[number], start)
                last[number] = max(last[number], end)
    return {number: Lifetime(first[number], last[number], threads.get(number)) for number in first}


class _Region(NamedTuple):
    """A loop or a parallel step."""

    start: int
    end: int
    buffers: set[int]
    is_parallel: bool


class _Task(NamedTuple):
    start: int
    end: int
    thread: int
    buffers: set[int]


class _Uses:
    def __init__(self) -> None:
        self.first: dict[int, int] = {}
        self.last: dict[int, int] = {}
        self.regions: list[_Region] = []  # Inner ones come first.
        self.tasks: list[_Task] = []  # Those on threads.
        self._now = 0

    def note(self, places: Iterable[Place]) -> set[int]:
        self._now += 1
        numbers = {x.buffer.number for x in places if isinstance(x, View) and isinstance(x.buffer, Scratch)}
        for number in numbers:
            self.first.setdefault(number, self._now)
            self.last[number] = self._now
        return numbers

    def walk(self, steps: Steps) -> set[int]:
        used: set[int] = set()
        for step in steps:
            own = self.note(views_of(step))
            start = self._now
            for position, block in enumerate(blocks_of(step)):
                before = self._now
                inside = self.walk(block)
                own |= inside
                if isinstance(step, Parallel) and step.on_threads:
                    self.tasks.append(_Task(before, self._now, position, inside))
            if isinstance(step, Repeat | While | Parallel):
                self.note(views_of(step))  # A loop reads its flag after its condition's steps.
                self.regions.append(_Region(start, self._now, own, isinstance(step, Parallel)))
            used |= own
        return used
