"""Runs two models, or one in two runtimes, and finds the layers where they differ."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnrun.errors import InputError, NnrunError
from nnrun.graph import Array, Operand
from nnrun.jobs import stream_inputs
from nnrun.jobs.comparison.calls import calls_of
from nnrun.jobs.comparison.sides import Side, Stock, Tensors, Whole
from nnrun.jobs.comparison.tally import Comparison, Tally
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.datasets.parts import Parts
from nnrun.jobs.stream import Stream
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.model import Model, require_loaded
from nnrun.support import stock_runtimes, stock_tracing
from nnrun.support.children import Child

__all__ = ["Comparison", "compare"]


def compare(
    model: Model,
    data: Any = None,
    against: Model | str = "reference",
    *,
    stream: bool | None = None,
    feed: Mapping[str, str] | None = None,
    progress: Callable[[float], object] = float,
) -> Comparison:
    """`data` is a `DataSet`, or what makes one. `against` is a twin, "reference", "litert" or "tflm"."""
    require_loaded(model)
    with contextlib.ExitStack() as stack:
        baseline, side = _baseline(model, against, stack)
        models = [model, baseline]
        parts = Parts(models, DataSet.of(data), stream)
        clippings = [Clipping(x.engine.analysis.quantized_inside) for x in models]
        ours = _Run(model, Whole(model), feed)
        theirs = _Run(baseline, side, feed)
        tally = Tally(model, baseline)
        samples = 0
        for part in parts:
            total = part.samples * len(part.files)
            for inputs, start, end in calls_of(models, part.sides, bool(stream), clippings):
                if not stream or (part.is_fresh and not start):
                    for resettable in (ours, theirs, tally):
                        resettable.reset()
                first = min(round(start * total), total - 1)
                origins = parts.origins(part, np.arange(first, max(round(end * total), first + 1)))
                try:
                    tally.add(ours.call(inputs[0]), theirs.call(inputs[1]), ours.state, origins)
                except NnrunError as error:
                    raise parts.naming(origins.files[0], error) from None
                progress(parts.share(start))
            samples += total
    for clipping in clippings:
        clipping.warn()
    return tally.result(samples, stock_tracing.LITERT_KERNELS if against == "litert" else None)


def _baseline(model: Model, against: Model | str, stack: contextlib.ExitStack) -> tuple[Model, Side]:
    if against == "reference":
        plain = dataclasses.replace(model.settings, backend="reference", device=None, precision="float32")
        against = Model(model.network, plain, model.signature)
    if isinstance(against, Model):
        return against, Whole(against)
    if against not in stock_runtimes.RUNTIMES:
        raise InputError(f"A baseline is a model, 'reference', 'litert' or 'tflm', not {against!r}.")
    runtime = stock_runtimes.RUNTIMES[against]
    if not runtime.is_installed:
        raise InputError(f"{runtime.name} is not installed. Get it with: pip install {runtime.package}")
    return model, Stock(model, against, stack.enter_context(Child(f"{runtime.name} cannot run this model")))


class _Run:
    """One side, whose outputs feed the inputs that a stream has no frames for."""

    def __init__(self, model: Model, side: Side, feed: Mapping[str, str] | None) -> None:
        self._model = model
        self._side = side
        self._feed = feed
        self._sources: dict[str, str] | None = None
        self._fed: dict[str, Array] = {}
        self.state: list[Operand] = []

    def reset(self) -> None:
        self._side.reset()
        self._fed = {}

    def call(self, given: Mapping[str, Array]) -> Tensors:
        entry = self._model.entry
        if self._sources is None:
            has_state = len(given) < len(entry.inputs) or self._feed
            self._sources = Stream(self._model, self._feed).sources(given) if has_state else {}
            self.state = [entry.inputs[name] for name in self._sources]
        shapes = {name: array.shape for name, array in given.items()}
        for name in self._sources.keys() - self._fed.keys():
            like = entry.inputs[name]
            self._fed[name] = stream_inputs.first_state(like, stream_inputs.state_shape(like, shapes, entry.inputs))
        tensors = self._side.trace({entry.inputs[name]: x for name, x in {**given, **self._fed}.items()})
        for name, source in self._sources.items():
            value = tensors[entry.outputs[source]]
            self._fed[name] = stream_inputs.next_state(self._model, name, self._fed[name].shape, source, value)
        return tensors
