"""Plans a graph on a backend, once for each set of input shapes."""

import functools
from collections.abc import Mapping
from dataclasses import replace

from nnrun import limits, workers
from nnrun.backends import BACKENDS
from nnrun.backends.interface import Backend
from nnrun.backends.partition import Fallback, lower_in_partitions
from nnrun.backends.plan import Plan
from nnrun.errors import UnsupportedError, explains_memory
from nnrun.graph import Graph, Layer, Network
from nnrun.passes.specialise import Specialised
from nnrun.runtime.analysis import Analysis, Shapes
from nnrun.runtime.settings import Settings
from nnrun.schedule.context import Context, WeightStore

PLANS_KEPT = 256


class Engine:
    """Immutable, so any number of threads may share it."""

    def __init__(
        self, network: Network, graph: Graph, settings: Settings, backend: Backend | None = None, profile: bool = False
    ) -> None:
        """The backend is by default the one that the settings name, on this machine."""
        self.network = network
        self.graph = graph
        self.settings = settings
        self.analysis = Analysis(network, graph)
        self.backend = backend or BACKENDS[settings.backend]()
        self.threads = min(settings.threads, workers.cores())
        self._context = Context(network.variables, WeightStore(), self.threads, settings.dim_correction, profile)
        self.plan = functools.lru_cache(PLANS_KEPT)(self._plan)
        self.plan_for_samples = functools.lru_cache(PLANS_KEPT)(self._plan_for_samples)

    def _plan(self, shapes: Shapes) -> Plan:
        return self.lower(self.analysis.checked(shapes))[0]

    @explains_memory
    def _plan_for_samples(self, shapes: Shapes, samples: int) -> Plan | None:
        """One that makes that many calls from fresh state, along a new leading axis, if the backend has one.

        It has one thread, because blocks of samples run side by side.
        """
        graph = self.backend.optimise(self.analysis.checked(shapes), samples)
        return self._lower(graph, replace(self._context, threads=1))[0] if graph else None

    @explains_memory
    def lower(self, model: Specialised) -> tuple[Plan, Mapping[Layer, Fallback]]:
        """The plan for one call, and the layers that the backend leaves to others."""
        graph = self.backend.optimise(model, 0)
        assert graph
        return self._lower(graph, self._context)

    def _lower(self, graph: Graph, context: Context) -> tuple[Plan, Mapping[Layer, Fallback]]:
        fallbacks: dict[Layer, Fallback] = {}
        plan = Plan(self.backend, lower_in_partitions(self.backend, graph, context, fallbacks))
        if plan.arena.size > limits.MOST_ARENA_BYTES:
            raise UnsupportedError(
                f"The model needs {plan.arena.size:,} bytes to work in, and the limit is {limits.MOST_ARENA_BYTES:,}."
            )
        return plan, fallbacks
