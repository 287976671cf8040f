"""Times a model: its load, its latency, each of its layers, and LiteRT beside it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun import formats
from nnrun.backends.plan import SizedPlan
from nnrun.errors import InputError
from nnrun.graph import Array, Shape
from nnrun.jobs import gates, litert
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.datasets.parts import only_sample
from nnrun.jobs.gates import Check
from nnrun.jobs.profiling import LayerTime, OperatorTime, layer_times, operator_times
from nnrun.records import frozen
from nnrun.runtime import binding
from nnrun.runtime.fixed_shapes import fixed_shapes
from nnrun.runtime.model import Model, load
from nnrun.schedule.steps import HostCall, walk
from nnrun.text import duration

ROUNDS = 20
PERCENTILES = (50, 90, 99)
LITERT_KERNELS = {"XNNPACK": "AUTO", "built-in": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}  # Each with its OpResolverType.
Call = Callable[[], object]


@frozen()
class Peer:
    kernels: str  # The faster of LiteRT's two sets.
    seconds: float
    ratio: float  # LiteRT's time over nnrun's.


@frozen()
class Benchmark:
    """Times are in seconds. A call is setting the inputs, running, and copying the outputs."""

    shapes: Mapping[str, Shape]  # Of the inputs that were timed.
    load_seconds: float
    first_call_seconds: float  # Planning and packing, and compiling if the cache lacks a kernel.
    calls: int
    latency: Mapping[str, float]
    calls_per_second: float
    arena_bytes: int  # These three are nnrun's own, on the backend that ran.
    weight_bytes: int
    state_bytes: int
    profile: Sequence[LayerTime] | None
    operators: Sequence[OperatorTime] | None
    litert: Peer | None

    def checks(self, max_latency: float | None = None, max_memory: float | None = None) -> list[Check]:
        """The limits are in seconds and bytes."""
        memory = self.arena_bytes + self.weight_bytes + self.state_bytes
        gated = [
            ("median latency", self.latency["p50"], max_latency, duration),
            ("memory", memory, max_memory, "{:,.0f} bytes".format),
        ]
        return [gates.at_most(name, value, limit, shown) for name, value, limit, shown in gated if limit is not None]


def bench(
    source: formats.ModelSource,
    data: Any = None,
    seconds: float = 1,
    profile: bool = False,
    against_litert: bool = False,
    shapes: Mapping[str, Sequence[int]] | None = None,
    **settings: Any,
) -> Benchmark:
    """`data` is one sample, as a `DataSet` or what makes one; or else `shapes` fixes the open axes of a random one.

    The `settings` are those of `load`.
    """
    if profile and settings.get("backend") == "reference":
        raise InputError("The reference backend has no profile. Choose another, or leave out --profile and --plot.")
    began = time.perf_counter()
    model = load(source, **settings)
    load_seconds = time.perf_counter() - began
    given = _sample(model, DataSet.of(data), shapes)
    session = model.session()
    began = time.perf_counter()
    arrays = session.fit(binding.by_name(list(model.entry.inputs), [given], {}))
    session.call(arrays)
    first_call_seconds = time.perf_counter() - began

    def call() -> object:
        return [output.copy() for output in session.call(arrays)]

    peers = {name: _litert_call(model, arrays, kind) for name, kind in LITERT_KERNELS.items()} if against_litert else {}
    ours, *theirs = _in_turns([call, *peers.values()], seconds)
    median = float(np.median(ours))
    medians = {kernels: float(np.median(times)) for kernels, times in zip(peers, theirs, strict=True)}
    fastest = min(medians, key=medians.__getitem__, default=None)
    timed_shapes = tuple(array.shape for array in arrays)
    plan = model.engine.plan(timed_shapes)
    layers = layer_times(model, arrays, seconds / 2, median) if profile else None
    return Benchmark(
        shapes=dict(zip(model.entry.inputs, timed_shapes, strict=True)),
        load_seconds=load_seconds,
        first_call_seconds=first_call_seconds,
        calls=len(ours),
        latency={"min": float(ours.min())} | {f"p{share}": float(np.percentile(ours, share)) for share in PERCENTILES},
        calls_per_second=1 / float(ours.mean()),
        arena_bytes=max(plan.arena_bytes, _traced_bytes(model, arrays) if _allocates(model, plan) else 0),
        weight_bytes=plan.plan.constant_bytes,
        state_bytes=sum(value.nbytes for value in session.state.values().values()),
        profile=layers,
        operators=None if layers is None else operator_times(layers),
        litert=Peer(fastest, medians[fastest], medians[fastest] / median) if fastest else None,
    )


def _sample(model: Model, data: DataSet, shapes: Mapping[str, Sequence[int]] | None) -> Mapping[str, Array]:
    is_random = isinstance(data.inputs, tuple) and not data.inputs
    if shapes and not is_random:
        raise InputError("Give either a sample with -i, or its sizes with --shape.")
    if shapes:
        return model.random_inputs(shapes=fixed_shapes(model, shapes))
    if is_random and any(axis for like in model.entry.inputs.values() for axis in like.open_axes):
        data.remark("An input has an open length, which time and memory depend on. Give yours with --shape or -i.")
    return only_sample(model, data)


def _allocates(model: Model, plan: SizedPlan) -> bool:
    """Whether layers take memory outside the arena: NumPy's do, and those after a shape that depends on data."""
    return model.settings.backend == "reference" or any(isinstance(x, HostCall) for x in walk(plan.schedule.steps))


def _traced_bytes(model: Model, arrays: Sequence[Array]) -> int:
    """The most that a new session and its call allocate. The plans and their weights are there already."""
    import tracemalloc

    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        model.session().call(arrays)
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()


def _in_turns(calls: Sequence[Call], seconds: float) -> list[Array]:
    """The times of each. They take turns, so that a change in the machine's speed meets them alike."""
    rounds = [[_time(call, seconds / ROUNDS) for call in calls] for _ in range(ROUNDS)]
    return [np.concatenate(times) for times in zip(*rounds, strict=True)]


def _time(call: Call, seconds: float) -> list[float]:
    call()
    stamps = [time.perf_counter()]
    while len(stamps) < 2 or stamps[-1] - stamps[0] < seconds:
        call()
        stamps.append(time.perf_counter())
    return np.diff(stamps).tolist()


def _litert_call(model: Model, arrays: Sequence[Array], kernels: str) -> Call:
    if model.entry.subgraph:
        raise InputError("Only the first signature can be timed against LiteRT.")
    inputs = dict(zip(model.entry.inputs.values(), arrays, strict=True))
    return litert.start(model.network, kernels, inputs, model.settings.threads)
