"""When each scratch buffer holds something that is still needed."""

from collections.abc import Iterable
from typing import NamedTuple

from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Parallel, Place, Repeat, Schedule, Steps, While, blocks_of, views_of
from nnrun.schedule.view import View


class Lifetime(NamedTuple):
    """Moments count the starts and ends of steps. Both of these belong to it."""

    first: int
    last: int


def lifetimes(schedule: Schedule) -> dict[int, Lifetime]:
    """By the buffer's number. Inputs last from call to call, and outputs until the next."""
    uses = _Uses()
    uses.note(schedule.inputs)
    uses.walk(schedule.steps)
    uses.note(schedule.inputs + schedule.outputs)
    first = uses.first
    last = uses.last
    for start, end, buffers, is_parallel in uses.regions:
        for number in buffers:
            # What crosses a loop's edge must survive every iteration. Tasks run at once, so they share nothing.
            if is_parallel or first[number] < start or last[number] > end:
                first[number] = min(first[number], start)
                last[number] = max(last[number], end)
    return {number: Lifetime(first[number], last[number]) for number in first}


class _Uses:
    def __init__(self) -> None:
        self.first: dict[int, int] = {}
        self.last: dict[int, int] = {}
        self.regions: list[tuple[int, int, set[int], bool]] = []  # Inner ones come first.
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
            for block in blocks_of(step):
                own |= self.walk(block)
            if isinstance(step, Repeat | While | Parallel):
                self.note(views_of(step))  # A loop reads its flag after its condition's steps.
                self.regions.append((start, self._now, own, isinstance(step, Parallel)))
            used |= own
        return used
