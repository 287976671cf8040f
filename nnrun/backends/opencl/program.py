"""A schedule's kernels, rendered and built for the sizes that arrive, and its constants on the device."""

import collections
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from nnrun.backends.interface import Backend, Executable, Workspace
from nnrun.backends.opencl.device import Device
from nnrun.backends.opencl.enqueuing import Launch
from nnrun.backends.opencl.executable import OpenClExecutable
from nnrun.backends.opencl.faults import Faults
from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.placement import MemoryPlan
from nnrun.backends.opencl.rounding import ceiling_power
from nnrun.backends.opencl.source import expressions, launch
from nnrun.backends.opencl.source.writer import Facts
from nnrun.backends.opencl.transfers import Transfers
from nnrun.backends.plan import Plan
from nnrun.errors import RunError
from nnrun.graph.symbols import Sizes, is_symbolic
from nnrun.schedule.arena import Arena
from nnrun.schedule.buffers import Constant
from nnrun.schedule.steps import HostCall, Parallel, Repeat, Schedule, views_of, walk
from nnrun.schedule.view import View

MOST_ELEMENTS = 2**31 - 2**20  # Kernels count in int32, and may overshoot by a tile.
SMALLEST_GROUP = 4


class _Variant(NamedTuple):
    typical: Mapping[int, int]  # The sizes that its choices rest on. It is right for any others too, only slower.
    launches: list[Launch]


def _typical(size: int, sizes: Sizes) -> int:
    """Symbolic sizes are rounded, so that few variants serve them all."""
    return ceiling_power(sizes.of(size)) if is_symbolic(size) else max(size, 1)


class OpenClProgram:
    def __init__(self, schedule: Schedule, arena: Arena, device: Device, limits: Limits, fallback: Backend) -> None:
        steps = list(walk(schedule.steps))
        self._schedule = schedule
        self._device = device
        self._limits = limits
        self._launches = [step for step in steps if isinstance(step, Parallel)]
        self._views = [view for step in walk(tuple(self._launches)) for view in views_of(step)]
        ends = [place for place in (*schedule.inputs, *schedule.outputs) if isinstance(place, View)]
        used = [view for step in steps for view in views_of(step)]
        self._uses = collections.Counter(view.buffer.number for view in ends + used)
        counts = {step.loop: step.count for step in steps if isinstance(step, Repeat)}
        self._counts = [counts.get(loop, 0) for loop in range(max(counts, default=-1) + 1)]
        self._variants: list[_Variant] = []
        transfers = Transfers(schedule)
        constants = [buffer for buffer in transfers.on_device if isinstance(buffer, Constant)]
        self._guests = [Plan(fallback, step.schedule).program for step in steps if isinstance(step, HostCall)]
        with device.explaining():
            weights = {buffer.number: device.weights(buffer.array) for buffer in constants}
        self._memory_plan = MemoryPlan(device, arena, weights, transfers, Faults(schedule.steps))

    def load(self, workspace: Workspace, sizes: Sizes) -> Executable:
        for view in self._views:
            if max(sizes.of(view.buffer.size) // view.itemsize, *sizes.of_each(view.shape), 0) > MOST_ELEMENTS:
                raise RunError(f"The OpenCL backend takes tensors of up to {MOST_ELEMENTS:,} elements. Use the CPU.")
        with self._device.explaining():
            launches = self._variant(sizes).launches
            return OpenClExecutable(self._schedule, self._memory_plan, launches, self._guests, workspace, sizes)

    def _variant(self, sizes: Sizes) -> _Variant:
        for variant in self._variants:
            if all(_typical(size, sizes) == value for size, value in variant.typical.items()):
                return variant
        limits = self._limits
        while not (built := self._build(sizes, limits)):
            if limits.group_size <= SMALLEST_GROUP:
                raise RunError(f"{self._device.name} lacks the registers or local memory for this model. Use the CPU.")
            limits = replace(limits, group_size=limits.group_size // 2)
        self._variants.append(built)
        return built

    def _build(self, sizes: Sizes, limits: Limits) -> _Variant | None:
        """None if a kernel cannot run in work-groups of that size."""
        asked: dict[int, int] = {}

        def typical(size: int) -> int:
            value = _typical(size, sizes)
            if is_symbolic(size):
                asked[size] = value
            return value

        facts = Facts(limits, self._uses, self._counts, self._memory_plan.faults, typical)
        sources = [launch.render(step, facts) for step in self._launches]
        if any(source.least_local_bytes > limits.local_bytes for source in sources):
            return None
        kernels = self._device.build(expressions.preamble(limits), [source.text for source in sources])
        if any(self._device.largest_group(*kernel) < limits.group_size for kernel in set(kernels)):
            return None
        pairs = zip(kernels, sources, strict=True)
        return _Variant(asked, [Launch(*kernel, x.parameters, x.groups, limits.group_size) for kernel, x in pairs])
