"""Holds a converted model against the original, over several calls with state carried."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.errors import RunError, UnsupportedError
from nnrun.graph import Array, Network, Operand, Shape, format_shape
from nnrun.jobs import stock_runtimes
from nnrun.jobs.stock_runtimes import Calls
from nnrun.jobs.trying import for_few_calls, likely_inputs
from nnrun.ops.control import nested_operations
from nnrun.passes.drift import Drift, drifts_of, tolerance
from nnrun.runtime import binding, entry, samples
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.support.mending.facts import probe_shapes

CALLS = 3
MOST_GIVEN_CALLS = 32
_MOST_FLIPPED = 0.1  # The share of integers that may differ, where floats that have drifted decide them.


def check(
    original: Network, converted: Network, target: str, signature: str | None, inputs: Mapping[str, Any] | None
) -> list[str]:
    """Says what was checked. Raises if a check fails."""
    runtime = stock_runtimes.RUNTIMES[target]
    chosen = next(iter(converted.signatures), None) if signature is None else signature
    calls = 0
    for key in entry.entry_points(converted):
        old, new = (Model(network, Settings("reference"), key, raw=True) for network in (original, converted))
        given = inputs is not None and key == chosen
        for series, wanted in [_on_given(old, new, inputs or {})] if given else _on_seeded(old, new):
            calls += len(series)
            judge = _Judge(old, new, series, wanted)
            if converted.content != original.content:
                judge.require(_results(new, series), "nnrun")
            if runtime.is_installed:
                judge.require(stock_runtimes.run_apart(target, new, series), runtime.name, rounds_otherwise=True)
    places = " and in ".join(
        ["nnrun"] * (converted.content != original.content) + [runtime.name] * runtime.is_installed
    )
    source = "seeded" if inputs is None else "your"
    said = [f"In {places}, it agrees with the original over {calls} calls on {source} inputs"] * bool(places)
    return said + [f"It was not run in {runtime.name}; pip install {runtime.package} for that"] * (
        not runtime.is_installed
    )


def _results(model: Model, series: Calls) -> Calls:
    session = for_few_calls(model, tuple(x.shape for x in series[0])).session()
    return [[x.copy() for x in session.call(inputs)] for inputs in series]


def _on_given(old: Model, new: Model, inputs: Mapping[str, Any]) -> tuple[Calls, Calls]:
    likes = new.entry.inputs
    divided = samples.divide(binding.by_name(list(likes), [inputs], {}), likes, dim_correction=True)
    block = next(divided.blocks(likes, MOST_GIVEN_CALLS, Clipping({})))
    series = [list(map(np.asarray, call)) for call in zip(*block.arrays, strict=True)]
    return series, _results(old, series)


def _on_seeded(old: Model, new: Model) -> Iterator[tuple[Calls, Calls]]:
    for shapes in _trial_shapes(new):
        kinds = zip(*(likely_inputs(old.random_inputs(seed, shapes).values()) for seed in range(CALLS)), strict=True)
        tried: list[tuple[Calls, Calls]] = []
        for series in kinds:
            with contextlib.suppress(RunError):
                tried.append((series, _results(old, series)))
                if all(np.isfinite(x).all() for call in tried[-1][1] for x in call if x.dtype.kind == "f"):
                    del tried[:-1]
                    break
        if not tried:
            raise UnsupportedError("The model fails on seeded inputs, so nothing can be checked. Give one with -i.")
        yield tried[0]


def _trial_shapes(model: Model) -> list[tuple[Shape, ...]]:
    """The stored ones, and sizes that mending has not looked at."""
    return probe_shapes(model.engine.analysis, [(3, 37)])[:2]


class _Judge:
    def __init__(self, old: Model, new: Model, series: Calls, wanted: Calls) -> None:
        shapes = tuple(x.shape for x in series[0])
        graphs = [model.engine.analysis.checked(shapes).graph for model in (old, new)]
        self._outputs = old.entry.outputs
        self._wanted = wanted
        self._shapes = shapes
        # A second call starts from what the first has left in the variables.
        self._drifts = list(map(max, *(drifts_of(graph, drifts_of(graph)[-1]) for graph in graphs)))
        self._is_quantized = any(x.is_quantized for node in nested_operations(graphs) for x in node.outputs)
        self._is_random = any(variable.is_unseeded for variable in old.network.variables.values())

    def require(self, found: Calls, place: str, rounds_otherwise: bool = False) -> None:
        """Other runtimes round integer layers in their own ways."""
        least = Drift.STEPS if rounds_otherwise and self._is_quantized else Drift.NONE
        for slot, ((name, like), drift) in enumerate(zip(self._outputs.items(), self._drifts, strict=False)):
            pairs = [(ours[slot], theirs[slot]) for ours, theirs in zip(found, self._wanted, strict=True)]
            if problem := self._difference(pairs, like, max(drift, least)):
                raise UnsupportedError(
                    f"In {place}, the converted model differs from the original: its output {name!r} {problem}, on "
                    f"inputs of {', '.join(map(format_shape, self._shapes))}. If seeded ones do not suit it, use -i."
                )

    def _difference(self, pairs: Sequence[tuple[Array, Array]], like: Operand, drift: Drift) -> str | None:
        for got, wanted in pairs:
            if got.shape != wanted.shape and (got.size or wanted.size):
                return f"is {format_shape(got.shape)}, not {format_shape(wanted.shape)}"
        if self._is_random:
            return None
        got, wanted = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
        if wanted.dtype.kind not in "fc" and not like.is_quantized:
            flipped = np.count_nonzero(got.astype(wanted.dtype) != wanted)
            is_right = flipped <= wanted.size * _MOST_FLIPPED * (drift is Drift.STEPS)
            return None if is_right else f"has {flipped} of {wanted.size} values wrong"
        allowed = tolerance(wanted, drift)
        wrong = ~np.isclose(got.astype(complex), wanted.astype(complex), rtol=0, atol=allowed, equal_nan=True)
        if not wrong.any():
            return None
        return (
            f"is off by {np.abs(got[wrong].astype(complex) - wanted[wrong]).max():.3g}, where {allowed:.3g} is allowed"
        )
