"""Times a model: its load, its latency, each of its layers, and LiteRT beside it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnrun import formats
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs import litert
from nnrun.runtime import binding
from nnrun.runtime.engine import Engine
from nnrun.runtime.model import Model, load
from nnrun.runtime.session import Session

ROUNDS = 20
PERCENTILES = (50, 90, 99)
Call = Callable[[], object]


@dataclass(frozen=True)
class LayerTime:
    subgraph: int
    index: int
    op: str
    seconds: float
    share: float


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
    arena_bytes: int
    weight_bytes: int
    profile: Sequence[LayerTime] | None
    litert: Peer | None


def bench(
    source: formats.ModelSource,
    inputs: Callable[[Model], Mapping[str, Any]] = Model.random_inputs,
    seconds: float = 1,
    profile: bool = False,
    against_litert: bool = False,
    **settings: Any,
) -> Benchmark:
    began = time.perf_counter()
    model = load(source, **settings)
    load_seconds = time.perf_counter() - began
    given = inputs(model)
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
    return Benchmark(
        load_seconds,
        first_call_seconds,
        len(ours),
        {"min": float(ours.min())} | {f"p{share}": float(np.percentile(ours, share)) for share in PERCENTILES},
        1 / float(ours.mean()),
        plan.arena_bytes,
        plan.plan.constant_bytes,
        _profile(model, arrays, seconds, median) if profile else None,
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
    _, call = litert.start(model.network, kernels, inputs, None, num_threads=model.settings.threads)
    return call


def _profile(model: Model, arrays: Sequence[Array], seconds: float, latency: float) -> list[LayerTime]:
    """Each layer's share of the ticks, in a program that reads the clock after every operation.

    A fused chain counts under its first layer, and a layer that costs no step is left out.
    """
    engine = Engine(model.network, model.engine.graph, model.settings, profile=True)
    session = Session(engine, model.entry.inputs, model.entry.outputs, raw=True)
    _time(lambda: session.call(arrays), seconds / 2)
    ticks = session.executor.executable(tuple(array.shape for array in arrays)).ticks()
    total = sum(ticks.values())
    return [
        LayerTime(*location, count / total * latency, count / total)
        for location, count in sorted(ticks.items())
        if count
    ]
