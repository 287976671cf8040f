"""A schedule as a list of actions for the host: it enqueues launches, and runs the other loops and branches itself."""

import functools
import time
from collections.abc import Iterator, Mapping, Sequence

import pyopencl as cl

from nnrun.backends.guests import HostValues
from nnrun.backends.interface import Program, Workspace
from nnrun.backends.opencl.enqueuing import Enqueuer, Launch
from nnrun.backends.opencl.placement import Action, MemoryPlan, Placement
from nnrun.errors import out_of_memory
from nnrun.graph import Location
from nnrun.graph.symbols import Sizes
from nnrun.ops.control import endless
from nnrun.ops.reference import failure
from nnrun.schedule.buffers import AssignedFlag, HostValue, Persistent
from nnrun.schedule.steps import Branch, HostCall, Parallel, Repeat, Schedule, Steps, Tick, While, blocks_of, views_of

ITERATIONS_AHEAD = 256  # Of a loop on the host, that may wait in the queue.


class _Profile:
    def __init__(self) -> None:
        self.ticks: dict[Location, int] = {}
        self._nanoseconds = 0  # Since the last tick.

    def add_time(self, nanoseconds: int) -> None:
        self._nanoseconds += nanoseconds

    def tick(self, location: Location | None) -> None:
        if location:
            self.ticks[location] = self.ticks.get(location, 0) + self._nanoseconds
        self._nanoseconds = 0


def _do(actions: Sequence[Action]) -> None:
    for action in actions:
        action()


class OpenClExecutable:
    def __init__(
        self,
        schedule: Schedule,
        plan: MemoryPlan,
        launches: Sequence[Launch],
        guests: Sequence[Program],
        workspace: Workspace,
        sizes: Sizes,
    ) -> None:
        """`launches` and `guests` are in the order in which `walk` meets their steps."""
        self._schedule = schedule
        self._device = plan.device
        is_profiled = any(isinstance(step, Tick) for step in schedule.steps)
        self._placement = placement = Placement(plan, workspace, sizes, is_profiled)
        self.inputs = placement.arrays(schedule.inputs)
        self.outputs = placement.arrays(schedule.outputs)
        self._has_host_values = bool(guests) or any(isinstance(place, HostValue) for place in schedule.outputs)
        self._host = _Host(placement, workspace, sizes, plan.device.limits.compute_units, is_profiled)
        self._steps = self._host.actions(schedule.steps, iter(launches), iter(guests))
        self._call = placement.with_clean_record(
            [*placement.uploads(schedule.inputs), *self._steps, *placement.downloads(schedule.outputs)]
        )

    def run(self) -> None:
        self._device.require_own_process()
        if self._has_host_values:
            self._host.values = HostValues(self._schedule.inputs, self.inputs)
        try:
            for action in self._call:
                action()
        except cl.Error as error:
            raise self._device.failure(error) from None
        except MemoryError as error:
            raise out_of_memory(error) from None
        finally:
            self._placement.memory.copies.clear()
        if self._has_host_values:
            self._host.values.deliver(self._schedule.outputs, self.outputs)

    def run_without_copies(self) -> None:
        """For timing the kernels alone."""
        _do(self._steps)
        self._placement.memory.wait()

    def ticks(self) -> Mapping[Location, int]:
        return self._host.profile.ticks


class _Host:
    """Turns steps into actions. It keeps none of them, since a cycle would hold the device's memory until collected."""

    def __init__(
        self, placement: Placement, workspace: Workspace, sizes: Sizes, compute_units: int, is_profiled: bool
    ) -> None:
        self._placement = placement
        self._state = workspace.state
        self._guest_space = workspace.for_guests()
        self._sizes = sizes
        self.values = HostValues((), ())
        self.profile = _Profile()
        self._iterations: dict[int, int] = {}  # Of the loops that it is running.
        add_time = self.profile.add_time if is_profiled else None
        self._enqueuer = Enqueuer(placement, sizes, compute_units, self._iterations, add_time)

    def actions(self, steps: Steps, launches: Iterator[Launch], guests: Iterator[Program]) -> list[Action]:
        actions: list[Action] = []
        for step in steps:
            if isinstance(step, Parallel):
                actions.append(self._enqueuer.action(step, next(launches)))
            elif isinstance(step, HostCall):
                actions += self._placement.downloads(step.inputs)
                actions.append(self._guest(step, next(guests)))
                actions += self._placement.uploads(step.outputs)
            elif isinstance(step, Tick):
                actions.append(functools.partial(self.profile.tick, step.location))
            else:
                blocks = [self.actions(block, launches, guests) for block in blocks_of(step)]
                if isinstance(step, Repeat):
                    actions.append(functools.partial(self._repeat, step, *blocks))
                elif isinstance(step, While):
                    actions.append(functools.partial(self._while, step, *blocks))
                else:
                    assert isinstance(step, Branch)
                    actions.append(functools.partial(self._branch, step, *blocks))
        return actions

    def _repeat(self, step: Repeat, body: Sequence[Action]) -> None:
        for iteration in range(self._sizes.of(step.count)):
            self._iterations[step.loop] = iteration
            _do(body)
            if iteration % ITERATIONS_AHEAD == ITERATIONS_AHEAD - 1:
                self._placement.wait_and_check()

    def _while(self, step: While, condition: Sequence[Action], body: Sequence[Action]) -> None:
        limit = self._sizes.of(step.limit)
        for iteration in range(limit + 1):
            _do(condition)
            if not self._placement.read_flag(step.flag, self._iterations):
                return
            if iteration < limit:
                _do(body)
        raise failure(step.location, endless(limit))

    def _branch(self, step: Branch, if_true: Sequence[Action], if_false: Sequence[Action]) -> None:
        _do(if_true if self._placement.read_flag(step.flag, self._iterations) else if_false)

    def _guest(self, step: HostCall, program: Program) -> Action:
        guest = program.load(self._guest_space, self._sizes)
        views = views_of(step)
        arrays = dict(zip(views, self._placement.arrays(views), strict=True))
        has_state = any(isinstance(buffer, Persistent | AssignedFlag) for buffer in step.schedule.buffers)

        def call() -> None:
            began = time.perf_counter_ns()
            if has_state:
                self._state.recall()
            self.values.call(guest, step, arrays.__getitem__)
            self.profile.add_time(time.perf_counter_ns() - began)

        return call
