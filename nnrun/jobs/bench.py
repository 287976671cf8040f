"""Times a model: its load, its latency, each of its layers, and LiteRT beside it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnrun import formats
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs import gates, litert
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.datasets.parts import only_sample
from nnrun.jobs.gates import Check
from nnrun.jobs.profiling import LayerTime, OperatorTime, layer_times, operator_times
from nnrun.runtime import binding
from nnrun.runtime.model import Model, load
from nnrun.text import duration

ROUNDS = 20
PERCENTILES = (50, 90, 99)
Call = Callable[[], object]


@dataclass(frozen=True)
class Peer:
    kernels: str  # The faster of LiteRT's two sets.
    seconds: float
    ratio: float  # LiteRT's time over nnrun's.


@dataclass(frozen=True)
class Benchmark:
    """Times are in seconds. A call is setting the inputs, running, and copying the outputs."""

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
    **settings: Any,
) -> Benchmark:
    """`data` is one sample, as a `DataSet` or what makes one. The `settings` are those of `load`."""
    if profile and settings.get("backend") == "reference":
        raise InputError("The reference backend has no profile. Choose another, or leave out --profile and --plot.")
    began = time.perf_counter()
    model = load(source, **settings)
    load_seconds = time.perf_counter() - began
    given = only_sample(model, DataSet.of(data))
    session = model.session()
    began = time.perf_counter()
    arrays = session.fit(binding.by_name(list(model.entry.inputs), [given], {}))
    if arrays is None:
        session.run(given)  # It says why they are not one sample.
    assert arrays is not None
    session.call(arrays)
    first_call_seconds = time.perf_counter() - began

    def call() -> object:
        return [output.copy() for output in session.call(arrays)]

    peers = {
        name: _litert_call(model, arrays, name)
        for name in ("AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
        if against_litert
    }
    # The runtimes take turns, so that a change in the machine's speed meets them alike.
    ours, *theirs = (
        np.concatenate(times)
        for times in zip(
            *([_time(x, seconds / ROUNDS) for x in (call, *peers.values())] for _ in range(ROUNDS)), strict=True
        )
    )
    median = float(np.median(ours))
    peer = None
    if theirs:
        fastest, kernels = min(zip((float(np.median(times)) for times in theirs), ("XNNPACK", "built-in"), strict=True))
        peer = Peer(kernels, fastest, fastest / median)
    plan = model.engine.plan(tuple(array.shape for array in arrays))
    layers = layer_times(model, arrays, seconds / 2, median) if profile else None
    return Benchmark(
        load_seconds,
        first_call_seconds,
        len(ours),
        {"min": float(ours.min())} | {f"p{share}": float(np.percentile(ours, share)) for share in PERCENTILES},
        1 / float(ours.mean()),
        plan.arena_bytes,
        plan.plan.constant_bytes,
        sum(value.nbytes for value in session.state.values().values()),
        layers,
        None if layers is None else operator_times(layers),
        peer,
    )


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
