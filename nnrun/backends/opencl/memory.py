"""One session's queue and memory on a device."""

from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from nnrun.backends.opencl.device import Device
from nnrun.graph import Array
from nnrun.ops.state import State
from nnrun.schedule.buffers import AssignedFlag, Persistent


@dataclass(eq=False)
class Mirror:
    """A variable's array, and its copy on the device."""

    array: Array
    buffer: cl.Buffer


class Memory:
    def __init__(self, device: Device, is_profiled: bool) -> None:
        self._device = device
        properties = cl.command_queue_properties.PROFILING_ENABLE if is_profiled else 0
        self.queue = cl.CommandQueue(device.context, properties=properties)
        self.copies: list[cl.Event] = []  # Under way. Dropping one waits for it.
        self._arena = device.allocate(0)
        self._staging: Array = np.empty(0, np.uint8)
        self._mirrors: dict[tuple[type, str], Mirror] = {}
        self._current: set[Mirror] = set()  # Those whose device copy counts.

    def arena(self, size: int) -> cl.Buffer:
        """The same as before, or a larger one. Earlier executables keep theirs."""
        if size > self._arena.size:
            arena = self._device.allocate(size)
            # Drivers allocate on first use. An arena that does not fit must not stay.
            cl.enqueue_fill_buffer(self.queue, arena, np.uint8(0), 0, 1).wait()
            self._arena = arena
        return self._arena

    def staging(self, size: int) -> Array:
        """As `arena`, in host memory that the device can reach without the CPU's help."""
        if size > len(self._staging):
            buffer = self._device.allocate(size, cl.mem_flags.ALLOC_HOST_PTR)
            flags = cl.map_flags.READ | cl.map_flags.WRITE
            self._staging, _ = cl.enqueue_map_buffer(self.queue, buffer, flags, 0, (size,), np.uint8)
            self._staging[...] = 0
        return self._staging

    def upload(self, buffer: cl.Buffer, array: Array, offset: int = 0) -> None:
        self.copies.append(cl.enqueue_copy(self.queue, buffer, array, dst_offset=offset, is_blocking=False))

    def download(self, array: Array, buffer: cl.Buffer, offset: int = 0) -> None:
        self.copies.append(cl.enqueue_copy(self.queue, array, buffer, src_offset=offset, is_blocking=False))

    def wait(self) -> None:
        self.queue.finish()
        self.copies.clear()

    # State.

    def mirror(self, variable: Persistent | AssignedFlag, array: Array) -> Mirror:
        key = type(variable), variable.variable
        if key not in self._mirrors or self._mirrors[key].array is not array:
            self._mirrors[key] = Mirror(array, self._device.allocate(array.nbytes))
        return self._mirrors[key]

    def borrow(self, state: State, mirrors: list[Mirror]) -> None:
        """These variables then stay on the device, until the host looks at the state."""
        if state.borrower is not self:
            state.recall()
            self._current.clear()
            state.borrower = self
        for mirror in mirrors:
            if mirror not in self._current:
                self.upload(mirror.buffer, mirror.array)
                self._current.add(mirror)

    def write_back(self) -> None:
        with self._device.explaining():
            for mirror in self._current:
                self.download(mirror.array, mirror.buffer)
            self.wait()
