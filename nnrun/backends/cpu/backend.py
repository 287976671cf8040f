"""The CPU's side of the backend interface."""

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.chaining import with_chains
from nnrun.backends.cpu.lowering import REFUSALS, RULES
from nnrun.backends.cpu.program import CpuProgram
from nnrun.backends.cpu.target import Target
from nnrun.backends.interface import Backend, Blocking, Program
from nnrun.graph import Graph, Node
from nnrun.passes.affine_sums import with_affine_sums
from nnrun.passes.attention import fuse_attention
from nnrun.passes.in_place import update_in_place
from nnrun.passes.optimise import optimise
from nnrun.passes.specialise import Specialised
from nnrun.passes.tables import with_tables
from nnrun.records import frozen
from nnrun.schedule.arena import Arena
from nnrun.schedule.builder import needs_no_work, obstacle
from nnrun.schedule.context import Context
from nnrun.schedule.steps import Schedule


@frozen()
class CpuBackend:
    target: Target
    fallback: Backend

    name = "native"
    blocking = Blocking()
    handover_cost = 0

    def optimise(self, model: Specialised, samples: int) -> Graph | None:
        return optimise(model, samples, passes=(fuse_attention, with_tables, with_affine_sums))

    def refusal(self, node: Node) -> str | None:
        if (reason := obstacle(node, RULES)) or needs_no_work(node):
            return reason
        limit = REFUSALS.find(node.operator)
        return limit(self.target, node) if limit else None

    def lower(self, graph: Graph, context: Context) -> Schedule:
        graph = update_in_place(graph)
        if not context.profile:  # That needs each layer by itself.
            graph = with_chains(graph, self.target, context.threads)
        return CpuBuilder(context, RULES, self.target).schedule(graph)

    def compile(self, schedule: Schedule, arena: Arena) -> Program:
        return CpuProgram(schedule, arena, self.target, self.fallback)
