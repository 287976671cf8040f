"""Sums up the differences between two traces, call by call."""

import collections
import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.errors import InputError, NnrunError
from nnrun.graph import Array, Layer, Operand
from nnrun.jobs.comparison.errors import Distance, Rms, holds_reals, real, yardsticks
from nnrun.jobs.comparison.matching import matching_tensors, require_like_outputs
from nnrun.jobs.comparison.sides import Isolated, Tensors, layers_of
from nnrun.jobs.datasets.origins import Origins
from nnrun.ops.quantization import quantize
from nnrun.records import frozen
from nnrun.runtime.model import Model
from nnrun.support import precision

ROUNDING = 1e-5  # Errors below this are float32's own.
MOST_DENIED = 10


@frozen()
class LayerDifference:
    index: int
    op: str
    tensor: str
    baseline_tensor: str
    largest: float  # The largest absolute difference.
    error: float  # The RMS difference, over the size of the baseline's values.
    own_error: float | None  # The same, where the layer gets the baseline's inputs. None if it cannot run on those.
    is_output: bool


@frozen()
class Comparison:
    samples: int
    layers: tuple[LayerDifference, ...]
    first_growth: int | None  # The index of the layer where the error first grows, if it does.
    worst_layer: int | None  # That of the largest own error, unless that is rounding.
    deny_list: tuple[str, ...]  # The baseline's names for the quantised layers that err most.
    output_error: float
    worst_sample: str | None  # Where it is, if there were several.
    worst_sample_error: float
    kernels: str | None  # LiteRT's, if it is the baseline.


class Tally:
    def __init__(self, model: Model, baseline: Model) -> None:
        self._model = model
        self._baseline = baseline
        self._is_twin = baseline.network is not model.network
        self._outputs = set(model.entry.outputs.values())
        self._pairs: dict[Operand, Operand] = {}
        self._handed: dict[Operand, Operand] = {}  # The pairs whose values an isolated layer gets.
        self._isolated: list[Isolated] = []  # The model, and then its twin if it has one.
        self._sizes = collections.defaultdict[Operand, Rms](Rms)
        self._total: dict[Operand, Distance] = {}
        self._own: dict[Operand, Distance] = {}
        self._worst_error = -1.0  # Of one sample.
        self._worst_place = ""

    def reset(self) -> None:
        for isolated in self._isolated:
            isolated.reset()

    def _start(self, ours: Tensors, theirs: Tensors, state: Sequence[Operand]) -> None:
        model = self._model
        baseline = self._baseline
        self._pairs = matching_tensors(model, ours, baseline, theirs)
        self._total = {a: Distance(a, b, a in self._outputs) for a, b in self._pairs.items()}
        self._own = {a: Distance(a, b, a in self._outputs) for a, b in self._pairs.items()}
        fed = {like: baseline.entry.inputs[name] for name, like in model.entry.inputs.items() if like in state}
        inner = {a: b for a, b in self._pairs.items() if a not in model.entry.inputs.values()}
        self._handed = {a: b for a, b in (inner | fed).items() if holds_reals(a) and holds_reals(b)}
        self._isolated = [Isolated(model, self._handed)]
        if self._is_twin:
            self._isolated.append(Isolated(baseline, self._handed.values()))

    def add(self, ours: Tensors, theirs: Tensors, state: Sequence[Operand], origins: Origins) -> None:
        """One call, which may hold several samples."""
        if not self._isolated:
            self._start(ours, theirs, state)
        require_like_outputs(self._model, ours, self._baseline, theirs, self._pairs)
        for twin, value in theirs.items():
            if not twin.is_text:
                self._sizes[twin].add(real(value, twin))
        self._measure(self._total, ours, theirs)
        with contextlib.suppress(NnrunError):  # Where shapes depend on data, the baseline's may not fit.
            self._measure(self._own, *self._in_isolation(ours, theirs))
        for tensor in self._outputs:
            error, sample = self._worst_sample(tensor, ours[tensor], theirs[self._pairs[tensor]], len(origins.files))
            if error > self._worst_error:
                self._worst_error = error
                self._worst_place = origins.place(sample, len(origins.files))

    def _measure(self, distances: Mapping[Operand, Distance], ours: Tensors, theirs: Tensors) -> None:
        for tensor, twin in self._pairs.items():
            if ours[tensor].shape == theirs[twin].shape:
                distances[tensor].add(ours[tensor], theirs[twin])

    def _in_isolation(self, ours: Tensors, theirs: Tensors) -> tuple[Tensors, Tensors]:
        """Both layers of a pair get the baseline's values as the model can hold them. So what a tensor's range clips
        counts against the layer that makes it, and not again against those that read it."""
        handed = {a: _as_stored(theirs[b], b, a) for a, b in self._handed.items()}
        alone = self._isolated[0].trace({x: ours[x] for x in self._model.entry.inputs.values()} | handed)
        if not self._is_twin:
            return alone, theirs
        returned = {b: _as_stored(handed[a], a, b) for a, b in self._handed.items()}
        return alone, self._isolated[1].trace({x: theirs[x] for x in self._baseline.entry.inputs.values()} | returned)

    def _worst_sample(self, tensor: Operand, ours: Array, theirs: Array, samples: int) -> tuple[float, int]:
        """Its error, and its position."""
        twin = self._pairs[tensor]
        if samples > 1 and ours.ndim and not len(ours) % samples:
            pairs = enumerate(zip(np.split(ours, samples), np.split(theirs, samples), strict=True))
            return max(((self._worst_sample(tensor, *pair, 1)[0], n) for n, pair in pairs), key=lambda found: found[0])
        distance = Distance(tensor, twin, is_output=True)
        distance.add(ours, theirs)
        size = Rms()
        if not twin.is_text:
            size.add(real(theirs, twin))
        return distance.error(size.value), 0

    def result(self, samples: int, kernels: str | None) -> Comparison:
        if not samples:
            raise InputError("The inputs hold no sample.")
        sizes = yardsticks(layers_of(self._baseline), list(self._baseline.entry.outputs.values()), self._sizes)
        totals = {x: self._total[x].error(sizes.get(twin, 0)) for x, twin in self._pairs.items()}
        errors: dict[Operand, float] = {}
        rows = []
        growing = []
        for layer in layers_of(self._model):
            before = max((errors.get(tensor, 0) for tensor in layer.inputs), default=0)
            errors |= {tensor: totals.get(tensor, before) for tensor in layer.outputs}
            for tensor in filter(self._pairs.__contains__, layer.outputs):
                row = self._row(layer, tensor, sizes.get(self._pairs[tensor], 0))
                rows.append(row)
                if row.error > max(2 * before, ROUNDING):
                    growing.append(row)
        if not rows:
            raise InputError("The two models have no layer in common.")
        largest = max(row.error for row in rows)
        blamed = sorted((row for row in rows if (row.own_error or 0) > ROUNDING), key=lambda row: -(row.own_error or 0))
        deniable = _quantised(layers_of(self._model)) if self._is_twin else set()
        return Comparison(
            samples=samples,
            layers=tuple(rows),
            first_growth=next((row.index for row in growing if row.error >= largest / 10), None),
            worst_layer=blamed[0].index if blamed else None,
            deny_list=_deny_list([row for row in blamed if row.index in deniable]),
            output_error=max((totals[tensor] for tensor in self._outputs), default=0),
            worst_sample=self._worst_place if samples > 1 and self._worst_error else None,
            worst_sample_error=self._worst_error,
            kernels=kernels,
        )

    def _row(self, layer: Layer, tensor: Operand, size: float) -> LayerDifference:
        total = self._total[tensor]
        own = self._own[tensor]
        return LayerDifference(
            index=layer.index,
            op=layer.name,
            tensor=tensor.name,
            baseline_tensor=self._pairs[tensor].name,
            largest=total.largest,
            error=total.error(size),
            own_error=own.error(size) if own.count or not total.count else None,
            is_output=tensor in self._outputs,
        )


def _quantised(layers: Sequence[Layer]) -> set[int]:
    """The indices of those that have scales, or read weights that another layer has dequantised."""
    found = set()
    dequantised = set[Operand]()
    for layer in layers:
        if precision.scales(layer) or not dequantised.isdisjoint(layer.inputs):
            found.add(layer.index)
            if all(x.data is not None or x in dequantised for x in layer.inputs):
                dequantised.update(layer.outputs)
    return found


def _deny_list(blamed: Sequence[LayerDifference]) -> tuple[str, ...]:
    """Those that err at least half as much as the first."""
    names = (row.baseline_tensor for row in blamed if 2 * (row.own_error or 0) >= (blamed[0].own_error or 0))
    return tuple(filter(None, dict.fromkeys(names)))[:MOST_DENIED]


def _as_stored(value: Array, source: Operand, target: Operand) -> Array:
    if (source.dtype, source.quantization) == (target.dtype, target.quantization):
        return value
    values = real(value, source)
    with np.errstate(all="ignore"):
        return np.asarray(quantize(np.nan_to_num(values), target) if target.is_quantized else values, target.dtype)
