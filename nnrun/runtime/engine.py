"""Plans a graph on a backend, once for all sizes of its open axes where it can."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import replace

from nnrun import limits, workers
from nnrun.backends.interface import Backend
from nnrun.backends.partition import Fallback, lower_in_partitions
from nnrun.backends.plan import Plan, SizedPlan
from nnrun.backends.reference import ReferenceBackend
from nnrun.backends.segments import EarlierSegments, in_segments
from nnrun.errors import UnsupportedError, explains_memory
from nnrun.graph import Graph, Layer, Network
from nnrun.passes.rewriter import FoldedWeights
from nnrun.passes.specialise import Specialised
from nnrun.runtime import caches
from nnrun.runtime.analysis import Analysis
from nnrun.runtime.by_shapes import ByShapes, NeedsNumbers, Shapes, has_symbols
from nnrun.runtime.scaling import Scaling, scaled
from nnrun.runtime.settings import Settings
from nnrun.schedule.context import Context, weight_store_of

SEGMENTS_KEPT = 64


class Engine:
    """Immutable, so any number of threads may share it."""

    def __init__(
        self, network: Network, graph: Graph, settings: Settings, backend: Backend | None = None, profile: bool = False
    ) -> None:
        """The backend is by default the one that the settings name, on this machine."""
        self.network = network
        self.settings = settings
        self.backend = backend or settings.open_backend()
        self.threads = min(settings.threads, workers.cores())
        self.block_threads = max(self.threads, self.backend.blocking.least_threads)
        self._context = Context(
            network.variables, weight_store_of(network), self.threads, settings.dim_correction, profile
        )
        self._take(graph, FoldedWeights(network))
        self._start_variants()

    def _start_variants(self) -> None:
        """Engines for graphs that derive from this one. Those of segments and of scalings share these caches."""
        self.for_segment = functools.lru_cache(SEGMENTS_KEPT)(self._sharing_weights)
        self.with_scaling = functools.cache(self._with_scaling)
        self.with_caches_inside = functools.cache(self._with_caches_inside)

    def _take(self, graph: Graph, weights: FoldedWeights) -> None:
        self.graph = graph
        self._segments: EarlierSegments = {}
        self.analysis = Analysis(self.network, graph, weights)
        self._plans = ByShapes(self.analysis.open_axes, self._plan)
        self._plans_for_samples = ByShapes([*self.analysis.open_axes, (0,)], self._plan_for_samples)

    def _with_scaling(self, scaling: Scaling) -> "Engine":
        if scaling == Scaling():
            return self
        return self._sharing_weights(scaled(self.graph, scaling, bool(self.network.variables)))

    def _with_caches_inside(self, inside: caches.Caches) -> "Engine":
        if not inside:
            return self
        engine = copy.copy(self)
        variables = {**self.network.variables, **caches.cache_variables(self.graph, inside)}
        engine.network = replace(self.network, variables=variables)
        engine._context = replace(self._context, variables=variables)
        engine._take(caches.with_caches_inside(self.graph, inside), self.analysis.weights)
        engine._start_variants()
        return engine

    def _sharing_weights(self, graph: Graph) -> "Engine":
        engine = copy.copy(self)
        engine._take(graph, self.analysis.weights)
        return engine

    def plan(self, shapes: Shapes) -> SizedPlan:
        return SizedPlan(*self._plans.get(shapes))

    def plan_for_samples(self, shapes: Shapes, samples: int) -> SizedPlan | None:
        """One that makes that many calls from fresh state, along a new leading axis, if the backend has one.

        It has one thread, because blocks of samples run side by side.
        """
        plan, sizes = self._plans_for_samples.get((*shapes, (samples,)))
        return SizedPlan(plan, sizes) if plan else None

    def _plan(self, shapes: Shapes) -> Plan:
        return _unless_numbers_help(shapes, *self.lower(self.analysis.checked(shapes)))

    @explains_memory
    def _plan_for_samples(self, shapes: Shapes) -> Plan | None:
        """The last shape holds the number of samples."""
        graph = self.backend.optimise(self.analysis.checked(shapes[:-1]), *shapes[-1])
        if not graph and has_symbols(shapes[:-1]):
            raise NeedsNumbers
        return _unless_numbers_help(shapes, *self._lower(graph, replace(self._context, threads=1))) if graph else None

    @explains_memory
    def lower(self, model: Specialised) -> tuple[Plan, Mapping[Layer, Fallback]]:
        """The plan for one call, and the layers that the backend leaves to others."""
        graph = self.backend.optimise(model, 0)
        assert graph
        return self._lower(graph, self._context)

    def _lower(self, graph: Graph, context: Context) -> tuple[Plan, Mapping[Layer, Fallback]]:
        fallbacks: dict[Layer, Fallback] = {}
        if self.backend.fallback:
            graph = in_segments(graph, {} if has_symbols(tuple(x.shape for x in graph.inputs)) else self._segments)
        plan = Plan(self.backend, lower_in_partitions(self.backend, graph, context, fallbacks))
        if plan.arena.size > limits.MOST_ARENA_BYTES:
            raise UnsupportedError(
                f"The model needs {plan.arena.size:,} bytes to work in, and the limit is {limits.MOST_ARENA_BYTES:,}."
            )
        return plan, fallbacks


def _unless_numbers_help(shapes: Shapes, plan: Plan, fallbacks: Mapping[Layer, Fallback]) -> Plan:
    is_interpreted = any(fallback.backend == ReferenceBackend.name for fallback in fallbacks.values())
    if is_interpreted and has_symbols(shapes):  # With numbers, a kernel may take those layers.
        raise NeedsNumbers
    return plan
