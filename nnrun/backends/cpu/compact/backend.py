"""The CPU backend, less all that spends memory for speed."""

from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.chaining import chained_where
from nnrun.backends.cpu.compact import bands, lstm
from nnrun.backends.cpu.compact.builder import CompactBuilder
from nnrun.backends.cpu.compact.passes import saves_memory, without_spreading
from nnrun.backends.cpu.lowering import RULES
from nnrun.graph import Dispatch, Graph
from nnrun.passes.affine_sums import with_affine_sums
from nnrun.passes.in_place import update_in_place
from nnrun.passes.optimise import step_by_step
from nnrun.passes.specialise import Specialised
from nnrun.schedule.context import Context
from nnrun.schedule.steps import Schedule

_RULES = Dispatch[CompactBuilder, None](RULES.handlers, bands.RULES.handlers, lstm.RULES.handlers)


class CompactBackend(CpuBackend):
    """It takes fixed sizes only, and one sample at a time."""

    def optimise(self, model: Specialised, samples: int) -> Graph | None:
        return None if samples else step_by_step(model, passes=[with_affine_sums, without_spreading])

    def lower(self, graph: Graph, context: Context) -> Schedule:
        graph = chained_where(saves_memory, update_in_place(graph), self.target)
        return CompactBuilder(context, _RULES, self.target).schedule(graph)
