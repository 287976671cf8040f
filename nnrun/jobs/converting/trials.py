"""Holds a converted model against the original, over several calls with state carried."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.errors import UnsupportedError
from nnrun.graph import Array, Graph, Network, Operand, applies, format_shape
from nnrun.graph.types import integer_range
from nnrun.jobs.trying import are_finite, first_finite, for_few_calls, likely_inputs
from nnrun.ops.control import nested_operations
from nnrun.ops.variables import ReadVariable
from nnrun.passes.drift import Drift, drifts_of, tolerance
from nnrun.runtime import binding, entry, samples
from nnrun.runtime.by_shapes import Shapes
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.support import stock_runtimes
from nnrun.support.mending.probes import shapes_that_run
from nnrun.support.stock_runtimes import Calls

CALLS = 3
MOST_GIVEN_CALLS = 32
_OTHER_SIZES = 3, 37  # Of an open batch, and about that of any other open axis.
_NUDGES_ALLOWED = 3
_ADVICE = "Nothing is written. If the inputs do not suit the model, give real ones with -i."
_MOST_FLIPPED = 0.1  # The share of integers that may differ, where floats that have drifted decide them.


def check(
    original: Network,
    converted: Network,
    is_changed: bool,
    target: str,
    signature: str | None,
    inputs: Mapping[str, Any] | None,
) -> list[str]:
    """Says what was checked. Raises if a check fails."""
    runtime = stock_runtimes.RUNTIMES[target]
    trials = list(_trials(original, converted, signature, inputs))
    if is_changed:
        for trial in trials:
            _require_agreement("nnrun", trial.difference_in_nnrun())
    stock_trials = [trial for trial in trials if runtime.is_installed and not trial.resizes_state]
    differences = [trial.difference_in(target) for trial in stock_trials]  # Each raises if the runtime stops.
    difference = next(filter(None, differences), None)
    if is_changed:
        _require_agreement(runtime.name, difference)

    def agreement(places: str, agreed: Sequence[_Trial]) -> str:
        calls = sum(len(trial.series) for trial in agreed)
        source = "seeded" if inputs is None else "your"
        return f"In {places}, it agrees with the original over {calls} calls on {source} inputs"

    lines = []
    if difference:
        lines.append(f"{runtime.name} runs it, but not as nnrun does: its {difference}")
    elif stock_trials:
        lines.append(agreement(f"nnrun and in {runtime.name}" if is_changed else runtime.name, stock_trials))
    elif is_changed:
        lines.append(agreement("nnrun", trials))
    if not runtime.is_installed:
        lines.append(f"It was not run in {runtime.name}; pip install {runtime.package} for that")
    elif len(stock_trials) < len(trials):
        lines.append(f"{runtime.name} cannot resize a layer's state, so it takes only the stored batch size")
    return lines


def _require_agreement(place: str, difference: str | None) -> None:
    if difference:
        raise UnsupportedError(f"In {place}, the converted model's {difference}. {_ADVICE}")


def _trials(
    original: Network, converted: Network, signature: str | None, inputs: Mapping[str, Any] | None
) -> Iterator["_Trial"]:
    """Given inputs are for one signature. The others get seeded ones."""
    chosen = entry.given_or_first(converted, signature)
    for key in entry.entry_points(converted):
        old, new = (Model(network, Settings("reference"), key, raw=True) for network in (original, converted))
        if inputs is not None and key == chosen:
            yield _on_given(old, new, inputs)
        else:
            yield from _on_seeded(old, new)


def _on_given(old: Model, new: Model, inputs: Mapping[str, Any]) -> "_Trial":
    likes = new.entry.inputs
    divided = samples.divide(binding.by_name(list(likes), [inputs], {}), likes, dim_correction=True)
    block = next(divided.blocks(likes, MOST_GIVEN_CALLS, Clipping({})))
    series = list(block.calls())
    return _Trial(old, new, series * math.ceil(CALLS / len(series)))


def _on_seeded(old: Model, new: Model) -> Iterator["_Trial"]:
    """At the stored shapes, and at sizes that mending has not looked at."""

    def trial_at(shapes: Shapes) -> _Trial | None:
        each_call = [likely_inputs(old.random_inputs(seed, shapes).values()) for seed in range(CALLS)]
        return first_finite(functools.partial(_Trial, old, new), zip(*each_call, strict=True))

    stored, *others = shapes_that_run(new.engine.analysis, [_OTHER_SIZES])
    if (trial := trial_at(stored)) is None:
        raise UnsupportedError("The model fails on seeded inputs, so nothing can be checked. Give one with -i.")
    yield trial
    # That sizes do not go together may show only when a loop or a branch runs.
    yield from itertools.islice(filter(None, map(trial_at, others)), 1)


class _Trial:
    """Some calls of one shape, and what the original makes of them."""

    def __init__(self, old: Model, new: Model, series: Calls) -> None:
        self.series = series
        self._shapes = tuple(x.shape for x in series[0])
        self._old = for_few_calls(old, self._shapes)
        self._new = new
        self._wanted = self._results(old, series)
        self.is_finite = all(map(are_finite, self._wanted))
        graphs = [model.engine.analysis.checked(self._shapes).graph for model in (old, new)]
        self._drifts = list(map(max, _drifts_over_calls(old, graphs[0]), _drifts_over_calls(new, graphs[1])))
        reads = (node for node in nested_operations(graphs[1:]) if applies(node, ReadVariable))
        self.resizes_state = any(node.operator.is_resized(node) for node in reads)
        self._is_quantized = any(x.is_quantized for node in nested_operations(graphs) for x in node.outputs)

    def difference_in_nnrun(self) -> str | None:
        return self._first_difference(self._results(self._new, self.series), Drift.NONE)

    def difference_in(self, target: str) -> str | None:
        """Other runtimes round integer layers in their own ways."""
        found = stock_runtimes.run_apart(target, self._new, self.series)
        return self._first_difference(found, Drift.STEPS if self._is_quantized else Drift.NONE)

    def _results(self, model: Model, series: Calls) -> Calls:
        session = Model(model.network, self._old.settings, model.signature, raw=True).session()
        return [[x.copy() for x in session.call(inputs)] for inputs in series]

    @functools.cached_property
    def _nudged(self) -> Calls:
        """The original's outputs when its inputs move by one step of 8 bits, as each rounding inside it may."""
        generator = np.random.default_rng(0)

        def nudged(x: Array, like: Operand) -> Array:
            signs = generator.choice([-1, 1], x.shape)
            if like.is_quantized:
                return np.asarray((x + signs).clip(*integer_range(x.dtype)), x.dtype)
            return np.asarray(x * (1 + signs / 256), x.dtype) if x.dtype.kind == "f" else x

        likes = self._old.entry.inputs.values()
        return self._results(self._old, [list(map(nudged, inputs, likes)) for inputs in self.series])

    def _first_difference(self, found: Calls, least: Drift) -> str | None:
        for slot, (name, like) in enumerate(self._old.entry.outputs.items()):
            if problem := self._difference(found, slot, like, max(self._drifts[slot], least)):
                return f"output {name!r} {problem}, on inputs of {', '.join(map(format_shape, self._shapes))}"
        return None

    def _difference(self, found: Calls, slot: int, like: Operand, drift: Drift) -> str | None:
        for ours, theirs in zip(found, self._wanted, strict=True):
            if ours[slot].shape != theirs[slot].shape and (ours[slot].size or theirs[slot].size):
                return f"is {format_shape(ours[slot].shape)}, not {format_shape(theirs[slot].shape)}"
        if drift is Drift.ANY:
            return None
        got, wanted = (_joined(calls, slot) for calls in (found, self._wanted))
        if wanted.dtype.kind not in "fc" and not like.is_quantized:
            flipped = np.count_nonzero(got.astype(wanted.dtype) != wanted)
            most = wanted.size * _MOST_FLIPPED if drift is Drift.STEPS else 0
            return None if flipped <= most else f"has {flipped} of {wanted.size} values wrong"
        error = _largest_difference(got, wanted)
        allowed = tolerance(wanted, drift)
        if error > allowed and drift is Drift.STEPS and (moved := _joined(self._nudged, slot)).size == wanted.size:
            allowed = max(allowed, _NUDGES_ALLOWED * np.nan_to_num(_largest_difference(moved, wanted), posinf=0))
        return f"is off by {error:.3g}, where {allowed:.3g} is allowed" if error > allowed else None


def _drifts_over_calls(model: Model, graph: Graph) -> list[Drift]:
    """A second call starts from what the first has left in the variables."""
    unseeded = {name for name, variable in model.network.variables.items() if variable.is_unseeded}
    return drifts_of(graph, min(drifts_of(graph, unseeded=unseeded)[-1], Drift.STEPS), unseeded)


def _joined(calls: Calls, slot: int) -> Array:
    return np.concatenate([outputs[slot].ravel() for outputs in calls])


@np.errstate(invalid="ignore")
def _largest_difference(got: Array, wanted: Array) -> float:
    """NaN is infinitely far from a number."""
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    distances = np.abs(got[differs].astype(complex) - wanted[differs])
    return float(np.nan_to_num(distances, nan=np.inf, posinf=np.inf).max(initial=0))
