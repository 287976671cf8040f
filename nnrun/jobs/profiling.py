"""Where a call's time goes."""

import collections
import time
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Location
from nnrun.records import frozen
from nnrun.runtime.engine import Engine
from nnrun.runtime.model import Model
from nnrun.runtime.session import Session

FEWEST_CALLS = 10
MOST_CALLS = 2000
QUIET_SHARE = 0.1  # Of a layer's calls, the fastest count. Other programs only ever add to a time.


@frozen()
class LayerTime:
    subgraph: int
    index: int
    op: str
    seconds: float
    share: float


@frozen()
class OperatorTime:
    op: str
    layers: int
    seconds: float
    share: float


def layer_times(model: Model, arrays: Sequence[Array], seconds: float, latency: float) -> list[LayerTime]:
    """The slowest first, from a program that reads the clock after every operation.

    A fused chain counts under its first layer, and a layer that costs no step is left out.
    """
    engine = Engine(model.network, model.engine.graph, model.settings, profile=True)
    session = Session(engine, model.entry.inputs, model.entry.outputs, raw=True)
    shapes = tuple(array.shape for array in arrays)

    def after_a_call() -> dict[Location, int]:
        session.call(arrays)
        return dict(session.executor.executable(shapes).ticks())

    readings = [after_a_call()]
    end = time.perf_counter() + seconds
    while len(readings) <= FEWEST_CALLS or (time.perf_counter() < end and len(readings) < MOST_CALLS):
        readings.append(after_a_call())
    locations = sorted(readings[-1])
    ticks = quiet_ticks(np.array([[reading.get(x, 0) for x in locations] for reading in readings]))
    rows = [
        LayerTime(*location, share * latency, share)
        for location, share in zip(locations, (ticks / (ticks.sum() or 1)).tolist(), strict=True)
        if share
    ]
    return sorted(rows, key=lambda row: -row.share)


def quiet_ticks(readings: Array) -> Array:
    """Of one call, from [calls, layers] of running totals."""
    calls = np.sort(np.diff(readings, axis=0), axis=0)
    return calls[: max(round(len(calls) * QUIET_SHARE), 1)].mean(0)


def operator_times(layers: Sequence[LayerTime]) -> list[OperatorTime]:
    groups = collections.defaultdict[str, list[LayerTime]](list)
    for layer in layers:
        groups[layer.op].append(layer)
    totals = (
        OperatorTime(op, len(group), sum(x.seconds for x in group), sum(x.share for x in group))
        for op, group in groups.items()
    )
    return sorted(totals, key=lambda total: -total.share)
