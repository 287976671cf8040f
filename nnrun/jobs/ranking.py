"""The highest scores of a classifier's outputs, by label."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnrun import data
from nnrun.errors import InputError, ModelError
from nnrun.formats.tflite.packed import WHY_ABSENT
from nnrun.graph import Array
from nnrun.jobs.calibration import Sigmoids
from nnrun.runtime.model import Model, readable_metadata


class Ranked(NamedTuple):
    label: str  # The class's number, where there are no labels.
    score: float


class Ranking:
    """A label file names every output of its length. Other labels, and calibration, come from the model's metadata."""

    def __init__(
        self,
        model: Model,
        count: int,
        labels: Path | str | None = None,
        locale: str | None = None,
        remark: Callable[[str], object] = str,
    ) -> None:
        self._model = model
        self._count = count
        self._locale = locale
        self._remark = remark
        self._file = labels
        self.given_labels = data.read_labels(labels) if labels else []
        metadata = readable_metadata(model, remark) if labels else model.metadata
        self._declared = {name: metadata.of(like) for name, like in model.entry.outputs.items()}
        self._labels = functools.cache(self._find_labels)
        self._sigmoids = functools.cache(self._find_sigmoids)
        locales = {x.locale for tensor in self._declared.values() for x in tensor.files if x.role == "labels"}
        if locale and locale not in locales:
            raise InputError(
                f"The model has no labels for {locale!r}. It has {', '.join(sorted(locales - {''})) or 'no locales'}."
            )

    def rank(self, outputs: Mapping[str, Array], samples: int) -> dict[str, list[list[Ranked]]]:
        """For each output, the best classes of each row of scores."""
        rows = {
            name: _rows(array, samples) for name, array in outputs.items() if array.size and array.dtype.kind != "T"
        }
        if not rows and any(array.size for array in outputs.values()):
            raise InputError("The model gives strings, not scores. Leave out --top and --labels.")
        self._require_fit(sorted({array.shape[1] for array in rows.values()}))
        return {name: self._best(name, scores) for name, scores in rows.items()}

    def _require_fit(self, widths: Sequence[int]) -> None:
        if self._file and len(self.given_labels) not in widths:
            counts = " or ".join(map(str, widths))
            raise InputError(f"{self._file} has {len(self.given_labels)} labels, but there are {counts} classes.")

    def scores(self, name: str, output: Array, samples: int) -> Array:
        """[rows, classes], calibrated."""
        return self._calibrated(name, _rows(output, samples))

    def class_names(self, name: str, count: int, strict: bool = True) -> Sequence[str]:
        """Empty if the classes have only numbers. Unless it is `strict`, a label file may be another output's."""
        if strict:
            self._require_fit([count])
        labels = self._labels(name, count)
        return [] if isinstance(labels, range) else list(map(str, labels))

    def _calibrated(self, name: str, scores: Array) -> Array:
        sigmoids = self._sigmoids(name, scores.shape[1])
        return sigmoids.apply(scores) if sigmoids else scores

    def _best(self, name: str, scores: Array) -> list[list[Ranked]]:
        labels = self._labels(name, scores.shape[1])
        scores = self._calibrated(name, scores)
        # NaN comes first, so that a broken row does not pass for a confident one.
        order = np.argsort(np.where(np.isnan(scores), -np.inf, -scores), kind="stable")[:, : self._count]
        pairs = zip(order.tolist(), np.take_along_axis(scores, order, 1).tolist(), strict=True)
        return [[Ranked(str(labels[index]), score) for index, score in zip(*pair, strict=True)] for pair in pairs]

    def packed_file(self, name: str, role: str) -> tuple[str, list[str]]:
        """The name and the lines of an output's file, or empty ones."""
        files = [file for file in self._declared[name].files if file.role == role]
        if not files:
            return "", []
        chosen = next((file for file in files if file.locale == self._locale), files[0]).name
        return chosen, data.packed_files(self._model.network.content, chosen.__eq__).get(chosen, [])

    def _find_labels(self, name: str, width: int) -> Sequence[object]:
        if len(self.given_labels) == width:
            return self.given_labels
        file, labels = self.packed_file(name, "labels")
        # A file's name is a guide only where the file cannot be another output's.
        if not file and (len(self._declared) == 1 or not any(tensor.files for tensor in self._declared.values())):
            fitting = [x for x in data.packed_labels(self._model.network.content).values() if len(x) == width]
            labels = fitting[0] if len(fitting) == 1 else []
        if file and not labels:
            self._remark(f"{name!r} has numbers, because the model's {file} {WHY_ABSENT}.")
        elif file and len(labels) != width:
            self._remark(f"The model's {file} has {len(labels)} labels for {width} classes, so {name!r} has numbers.")
        return labels if len(labels) == width else range(width)

    def _find_sigmoids(self, name: str, width: int) -> Sigmoids | None:
        declared = self._declared[name].calibration
        like = self._model.entry.outputs[name]
        if not declared or (self._model.raw and like.is_quantized):
            return None
        if any(x.role == "value labels" for tensor in self._declared.values() for x in tensor.files):
            return None  # A detector's lines go by the class in another output, not by position.
        file, lines = self.packed_file(name, "score calibration")
        if not 0 < len(lines) <= width:
            raise ModelError(f"The model calibrates {name!r} with {len(lines)} lines, but it has {width} classes.")
        return Sigmoids(declared, file, lines, width)


def _rows(scores: Array, samples: int) -> Array:
    """[rows, classes]. The classes lie along the last axis, or along the channels of a 1 by 1 image."""
    if scores.ndim < 2:
        return scores.reshape(1 if scores.size % samples else samples, -1).astype(float)
    return scores.reshape(-1, scores.shape[1 if scores.shape[2:] == (1, 1) else -1]).astype(float)
