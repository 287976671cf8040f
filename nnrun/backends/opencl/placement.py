"""Where a schedule's buffers lie for one session, and the copies and waits between the host and the device."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from nnrun.backends.interface import Workspace, arrays_at, outside_array
from nnrun.backends.opencl.device import Device, Weights
from nnrun.backends.opencl.faults import Faults
from nnrun.backends.opencl.memory import Memory, Mirror
from nnrun.backends.opencl.transfers import ByteRange, Transfers
from nnrun.graph import Array
from nnrun.graph.symbols import Sizes
from nnrun.schedule.arena import ALIGNMENT, Arena
from nnrun.schedule.buffers import Buffer, Constant, Grid, Numbers, Scratch
from nnrun.schedule.steps import Place
from nnrun.schedule.view import View

Action = Callable[[], object]


class MemoryPlan(NamedTuple):
    """What is the same for every session of a program, and at every size."""

    device: Device
    arena: Arena
    weights: Mapping[int, Weights]  # By the buffer's number.
    transfers: Transfers
    faults: Faults


class Placement:
    def __init__(self, plan: MemoryPlan, workspace: Workspace, sizes: Sizes, is_profiled: bool) -> None:
        self._plan = plan
        self._sizes = sizes
        self._state = workspace.state
        self.memory = workspace.shared(Memory, plan.device, is_profiled)
        size = sizes.of(plan.arena.size)
        self.arena = self.memory.arena(size if plan.transfers.on_device else 0)
        workspace.capacity = max(workspace.capacity, size)
        self._layout = plan.transfers.staging(sizes)
        self._staging = self.memory.staging(self._layout.size + ALIGNMENT)
        spare = self._staging[self._layout.size :]
        self._has_fault = spare[:4].view(np.int32)
        self._flag = spare[4:5]
        self.fault_record: cl.Buffer | None = None
        if plan.faults.checks:
            zeros = np.zeros(sizes.of(plan.faults.size), np.uint8)
            self.fault_record = plan.device.holding(zeros, cl.mem_flags.READ_WRITE)
        self._is_call_unfinished = False
        self._mirrors: list[Mirror] = []
        self.buffers = {buffer.number: self._place(buffer) for buffer in plan.transfers.on_device}

    def _place(self, buffer: Buffer) -> cl.Buffer:
        if isinstance(buffer, Scratch):
            return self.arena
        if isinstance(buffer, Constant):
            return self._plan.weights[buffer.number].buffer
        array = outside_array(buffer, self._state, self._sizes)
        if isinstance(buffer, Numbers | Grid):
            return self._plan.device.holding(array)
        self._mirrors.append(self.memory.mirror(buffer, array))
        return self._mirrors[-1].buffer

    def offset(self, number: int) -> int:
        """Of a buffer within its entry of `buffers`, in bytes."""
        return self._sizes.of(self._plan.arena.offsets.get(number, 0))

    def arrays(self, places: Iterable[Place]) -> list[Array]:
        """As the host sees them."""
        return arrays_at(places, self._layout, self._staging, self._sizes)

    # Copies.

    def _staged(self, places: Iterable[Place], wanted: set[Buffer]) -> Iterator[tuple[Array, int]]:
        """The host's bytes of those that are wanted, each with its offset in the arena."""
        views = [x.at(self._sizes) for x in places if isinstance(x, View) and x.buffer in wanted]
        ranges = dict.fromkeys((view.buffer.number, ByteRange.of(view)) for view in views if view.size)
        for number, (start, end) in ranges:
            staged = self._layout.offsets[number]
            yield self._staging[staged + start : staged + end], self.offset(number) + start

    def uploads(self, places: Iterable[Place]) -> Iterator[Action]:
        """What the device needs from the host before it goes on."""
        for array, offset in self._staged(places, self._plan.transfers.on_device):
            yield functools.partial(self.memory.upload, self.arena, array, offset)
        if self._mirrors:
            yield functools.partial(self.memory.borrow, self._state, self._mirrors)

    def downloads(self, places: Iterable[Place]) -> Iterator[Action]:
        """What the host needs from the device before it goes on."""
        for array, offset in self._staged(places, self._plan.transfers.made_on_device):
            yield functools.partial(self.memory.download, array, self.arena, offset)
        if self._plan.transfers.on_device:
            yield self.wait_and_check if self.fault_record else self.memory.wait

    def read_flag(self, flag: View, iterations: Mapping[int, int]) -> bool:
        """Of a loop or a branch. `iterations` are those that the loops around it have reached."""
        number = flag.buffer.number
        moves = sum(iterations[loop] * self._sizes.of(stride) for loop, stride in flag.loop_strides)
        offset = self.offset(number) + self._sizes.of(flag.offset) + moves
        self.memory.download(self._flag, self.buffers[number], offset)
        self.wait_and_check()
        return bool(self._flag[0])

    # Failed checks.

    def with_clean_record(self, call: list[Action]) -> list[Action]:
        """A call that failed or was interrupted may have left faults behind, so the next one clears them."""
        return [self._begin_call, *call, self._finish_call] if self.fault_record else call

    def _begin_call(self) -> None:
        if self.fault_record and self._is_call_unfinished:
            cl.enqueue_fill_buffer(self.memory.queue, self.fault_record, np.int32(0), 0, self.fault_record.size)
        self._is_call_unfinished = True

    def _finish_call(self) -> None:
        self._is_call_unfinished = False

    def wait_and_check(self) -> None:
        memory = self.memory
        if not self.fault_record:
            memory.wait()
            return
        memory.download(self._has_fault, self.fault_record)
        memory.wait()
        if self._has_fault[0]:
            record = np.empty(self.fault_record.size // 4, np.int32)
            memory.download(record, self.fault_record)
            memory.wait()
            raise self._plan.faults.explain(record, self._sizes)
