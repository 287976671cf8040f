"""OpenCL's side of the backend interface."""

from dataclasses import replace

from nnrun.backends.interface import Backend, Blocking, Program
from nnrun.backends.opencl import halves, refusals
from nnrun.backends.opencl.builder import OpenClBuilder
from nnrun.backends.opencl.device import Device, open_device
from nnrun.backends.opencl.launches import in_launches
from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.lowering import RULES
from nnrun.backends.opencl.program import OpenClProgram
from nnrun.graph import Graph, Node
from nnrun.passes.optimise import optimise
from nnrun.passes.specialise import Specialised
from nnrun.records import frozen
from nnrun.schedule.arena import Arena
from nnrun.schedule.context import Context
from nnrun.schedule.steps import Schedule

BLOCKING = Blocking(
    least_input_bytes=2 << 20,
    most_input_bytes=8 << 20,
    most_bytes=256 << 20,
    most_calls=1 << 20,
    most_rows_in_call=1,  # A block joins them again, and none needs padding.
    least_threads=4,  # While one block computes, others are copied. One core cannot copy as fast as the bus takes.
)
_BLOCKS_IN_LARGEST_BUFFER = 16


@frozen()
class OpenClBackend:
    device: Device
    limits: Limits
    in_halves: bool
    fallback: Backend

    name = "opencl"
    handover_cost = 1 << 20

    @classmethod
    def on(cls, choice: int | str | None, in_halves: bool, fallback: Backend) -> "OpenClBackend":
        device = open_device(choice)
        return cls(device, device.limits, in_halves, fallback)

    @property
    def blocking(self) -> Blocking:
        most_bytes = min(BLOCKING.most_bytes, self.limits.memory_bytes // _BLOCKS_IN_LARGEST_BUFFER)
        return BLOCKING._replace(most_bytes=most_bytes)

    def optimise(self, model: Specialised, samples: int) -> Graph | None:
        return optimise(model, samples, hoists_large_rows=True)

    def refusal(self, node: Node) -> str | None:
        return refusals.refusal(node, self.limits)

    def lower(self, graph: Graph, context: Context) -> Schedule:
        builder = OpenClBuilder(context, RULES, self.limits)
        schedule = builder.schedule(graph)
        if self.in_halves:
            schedule = halves.in_halves(schedule, builder.may_be_halved)
        return replace(schedule, steps=in_launches(schedule.steps, self.limits, builder.counts))

    def compile(self, schedule: Schedule, arena: Arena) -> Program:
        return OpenClProgram(schedule, arena, self.device, self.limits, self.fallback)
