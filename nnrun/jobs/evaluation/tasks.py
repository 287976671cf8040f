"""Which output is scored, and whether it tells a class or a quantity."""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.data.formats.delimited.numbers import numbers_in
from nnrun.data.source import Cells
from nnrun.errors import InputError
from nnrun.jobs.evaluation.classes import Classes
from nnrun.jobs.ranking import Ranking
from nnrun.jobs.stream import Stream
from nnrun.runtime.model import Model

TASKS = "classification", "regression"
_KEEPING_VALUES = "QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "STRIDED_SLICE"


def chosen_output(
    model: Model, asked: str | None, with_frames: Sequence[str], is_stream: bool | None, feed: Mapping[str, str] | None
) -> str:
    """In a stream, an output that feeds an input is state."""
    names = list(model.entry.outputs)
    if asked in names:
        return str(asked)
    if is_stream and all(with_frames):
        state = Stream(model, feed).sources(with_frames).values()
        names = [name for name in names if name not in state] or names
    if len(names) == 1 and asked is None:
        return names[0]
    problem = f"has no output {asked!r}" if asked else "has several outputs"
    raise InputError(f"The model {problem}. Choose one of {', '.join(map(repr, model.entry.outputs))} with --score.")


class Output:
    def __init__(self, model: Model, name: str, width: int, ranking: Ranking, threshold: float | None) -> None:
        self._model = model
        self._name = name
        self._like = model.entry.outputs[name]
        self._threshold = threshold
        self._has_label_file = bool(ranking.given_labels)
        self.width = width
        if threshold is not None and width > 1:
            raise InputError(f"--threshold is for an output of one score, and {name!r} has {width}.")
        is_integer = self._like.dtype.kind in "iub" and not self._like.is_quantized
        self._is_number = width == 1 and is_integer and threshold is None
        count = (len(ranking.given_labels) or None) if self._is_number else max(width, 2)
        self.classes = Classes(ranking.class_names(name, count) if count else [], count)

    def task_for(self, truth: Cells) -> str:
        if self._is_number or self._threshold is not None or self._has_label_file:
            return "classification"
        if self.width > 1 and len(truth.columns) == 1:
            return "classification"
        with contextlib.suppress(InputError):
            values = numbers_in(truth)
            is_choice = np.isin(values, (0, 1)).all() and values.shape[1] == self.width
            return TASKS[not (is_choice and (self.width == 1 or (values.sum(1) == 1).all()))]
        return TASKS[
            not all(self.classes.matches(str(cell)) for cell in truth.columns[0]) and not self._is_probability()
        ]

    def threshold(self) -> float | None:
        """Above which one score means class 1."""
        if self.width > 1 or self._is_number or self._threshold is not None:
            return self._threshold
        if not self._is_probability():
            raise InputError(
                f"The output {self._name!r} is one value, and no sigmoid's. For two classes give --threshold, "
                "which is 0 for a logit. For a quantity give --task regression."
            )
        return 0.5

    def _is_probability(self) -> bool:
        makers = {x: layer for layer in self._model.network.layers for x in layer.outputs}
        layer = makers.get(self._like)
        while layer and layer.name in _KEEPING_VALUES:
            layer = makers.get(layer.inputs[0])
        return layer is not None and layer.name == "LOGISTIC"
