"""A schedule with what follows from it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from nnrun.backends.interface import Backend, Executable, Program, Workspace
from nnrun.graph import Array
from nnrun.graph.symbols import Sizes
from nnrun.schedule.arena import plan_arena
from nnrun.schedule.buffers import Constant
from nnrun.schedule.steps import HostCall, Schedule, walk


class Plan:
    def __init__(self, backend: Backend, schedule: Schedule) -> None:
        self.backend = backend
        self.schedule = schedule
        self.arena = plan_arena(schedule)

    @functools.cached_property
    def program(self) -> Program:
        """This is where missing kernels are compiled."""
        return self.backend.compile(self.schedule, self.arena)

    @property
    def constant_bytes(self) -> int:
        """Of weights and tables, in the form that the kernels read."""
        return sum({array.ctypes.data: array.nbytes for array in _constants(self.schedule)}.values())


class SizedPlan(NamedTuple):
    """A plan, and the values of its symbols."""

    plan: Plan
    sizes: Sizes

    @property
    def schedule(self) -> Schedule:
        return self.plan.schedule

    @property
    def arena_bytes(self) -> int:
        return self.sizes.of(self.plan.arena.size)

    def load(self, workspace: Workspace) -> Executable:
        return self.plan.program.load(workspace, self.sizes)


def _constants(schedule: Schedule) -> Iterator[Array]:
    yield from (buffer.array for buffer in schedule.buffers if isinstance(buffer, Constant))
    for step in walk(schedule.steps):
        if isinstance(step, HostCall):
            yield from _constants(step.schedule)
