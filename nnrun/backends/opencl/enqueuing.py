"""Binds a built kernel to one session's buffers, as an action that enqueues it."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from nnrun.backends.opencl.kernels import work_of
from nnrun.backends.opencl.placement import Action, Placement
from nnrun.backends.opencl.source.text import Parameter, ParameterKind
from nnrun.graph.symbols import Sizes
from nnrun.records import frozen
from nnrun.schedule.arena import ALIGNMENT
from nnrun.schedule.steps import Parallel, Repeat, Step, blocks_of

# Both are multiply-adds for each compute unit.
MOST_WORK_UNWATCHED = 1 << 27  # A longer launch is waited for in Python, where Ctrl-C is seen.
LEAST_WORK = 1 << 11  # However little it does, a step takes the time of this many.
WATCH_SECONDS = 0.0005


class Launch(NamedTuple):
    program: cl.Program
    name: str
    parameters: Sequence[Parameter]
    groups: int
    group_size: int


@frozen(eq=False)
class Enqueuer:
    placement: Placement
    sizes: Sizes
    compute_units: int
    iterations: Mapping[int, int]  # Of the loops that the host is running. It changes during a call.
    add_time: Callable[[int], None] | None  # In a profile, it is given each launch's nanoseconds.

    def action(self, step: Parallel, launch: Launch) -> Action:
        kernel = cl.Kernel(launch.program, launch.name)
        arguments = list(map(self._argument, launch.parameters))
        for position, argument in enumerate(arguments):
            kernel.set_arg(position, argument)
        queue = self.placement.memory.queue
        items = self.sizes.of(launch.groups) * launch.group_size
        enqueue = functools.partial(cl.enqueue_nd_range_kernel, queue, kernel, (items,), (launch.group_size,))
        loops = {i: int(x.key) for i, x in enumerate(launch.parameters) if x.kind is ParameterKind.ITERATION}
        is_long = self._work_of(step) > MOST_WORK_UNWATCHED * self.compute_units
        if not (loops or is_long or self.add_time):
            return enqueue
        if loops:  # With this, setting all arguments is quicker than setting one without.
            kernel.set_scalar_arg_dtypes([np.int32 if isinstance(x, np.int32) else None for x in arguments])

        def attended() -> None:
            if loops:
                for position, loop in loops.items():
                    arguments[position] = self.iterations[loop]
                kernel.set_args(*arguments)
            event = enqueue()
            if is_long:
                queue.flush()
                while event.command_execution_status > cl.command_execution_status.COMPLETE:
                    time.sleep(WATCH_SECONDS)
            if self.add_time:
                event.wait()
                self.add_time(event.profile.end - event.profile.start)

        return attended

    def _argument(self, parameter: Parameter) -> cl.Buffer | np.int32:
        kind, key = parameter
        if isinstance(key, str):  # A symbol.
            return np.int32(self.sizes[key])
        if kind is ParameterKind.POINTER:
            return self.placement.buffers[key]
        if kind is ParameterKind.OFFSET:
            return np.int32(self.placement.offset(key) // ALIGNMENT)
        if kind is ParameterKind.ITERATION:
            return np.int32(0)
        return self.placement.arena if kind is ParameterKind.ARENA else self.placement.fault_record

    def _work_of(self, step: Step) -> int:
        blocks = blocks_of(step)
        if not blocks:
            return max(self.sizes.of(work_of(step)), LEAST_WORK * self.compute_units)
        iterations = self.sizes.of(step.count) if isinstance(step, Repeat) else 1
        return iterations * sum(self._work_of(inner) for block in blocks for inner in block)
