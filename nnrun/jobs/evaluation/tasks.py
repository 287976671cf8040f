"""Which output is scored, and whether it tells a class or a quantity."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.data.formats.delimited.numbers import numbers_in
from nnrun.data.source import Cells
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs.evaluation.answers import finite_numbers
from nnrun.jobs.evaluation.classes import Classes
from nnrun.jobs.ranking import Ranking
from nnrun.jobs.stream import Stream
from nnrun.runtime.model import Model

CLASSIFICATION = "classification"
REGRESSION = "regression"
TASKS = CLASSIFICATION, REGRESSION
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
    """With `fires`, all that counts is whether that one class's score passes the threshold."""

    def __init__(
        self, model: Model, name: str, width: int, ranking: Ranking, threshold: float | None, fires: str | None
    ) -> None:
        self._model = model
        self._name = name
        self._like = model.entry.outputs[name]
        self._threshold = threshold
        self._is_said_to_classify = bool(ranking.given_labels or fires) or threshold is not None
        self.width = width
        is_integer = self._like.dtype.kind in "iub" and not self._like.is_quantized
        self._is_number = width == 1 and is_integer and threshold is None
        count = (len(ranking.given_labels) or None) if self._is_number else max(width, 2)
        self.classes = Classes(ranking.class_names(name, count) if count else [], count)
        self._firing = self.classes.index(fires, "--fires") if fires else None
        if width == 1 and fires:
            raise InputError(f"The output {name!r} has one score, so leave out --fires.")
        if width > 1 and threshold is not None and not fires:
            raise InputError(f"The output {name!r} has {width} scores. Say whose --threshold that is, with --fires.")

    def task_for(self, truth: Cells) -> str:
        if self._is_number or self._is_said_to_classify or (self.width > 1 and len(truth.columns) == 1):
            return CLASSIFICATION
        is_sigmoid = self._last_layer() == "LOGISTIC"
        try:
            values = numbers_in(truth)
        except InputError:  # The task that fits the output says best what is wrong with a cell.
            has_labels = self.width == 1 and (is_sigmoid or all(self.classes.matches(str(x)) for x in truth.columns[0]))
            return CLASSIFICATION if has_labels else REGRESSION
        if values.shape[1] != self.width or (values != np.round(values)).any():
            return REGRESSION
        if self.width == 1:
            return CLASSIFICATION if is_sigmoid or np.isin(values, (0, 1)).all() else REGRESSION
        if not _are_shares(values).all():
            raise InputError(
                f"{truth.source} has {self.width} columns of whole numbers that are not one-hot. "
                "Pick the labels with --truth-column, or for quantities give --task regression."
            )
        return CLASSIFICATION

    def scored_classes(self) -> Classes:
        if self._firing is None:
            return self.classes
        name = self.classes.name(self._firing)
        return Classes([f"not {name}", name], 2)

    def scored(self, scores: Array) -> Array:
        return scores if self._firing is None else scores[:, [self._firing]]

    def true_classes(self, cells: Cells) -> Array:
        """Among those that are scored."""
        found = self.classes.indices(cells) if len(cells.columns) == 1 else self._hottest(cells)
        return found if self._firing is None else (found == self._firing).astype(np.int64)

    def _hottest(self, cells: Cells) -> Array:
        advice = "Pick the labels with --truth-column."
        if len(cells.columns) != self.classes.count:
            raise InputError(
                f"{cells.source} has {len(cells.columns)} columns for {self.classes.count} classes. {advice}"
            )
        values = finite_numbers(cells)
        is_clear = _are_shares(values) & (np.count_nonzero(values == values.max(1, keepdims=True), axis=1) == 1)
        if not is_clear.all():
            raise InputError(f"{cells.place(int(is_clear.argmin()))}: the row is not one-hot. {advice}")
        return np.array(self.classes.of_columns(cells))[values.argmax(1)]

    def threshold(self) -> float | None:
        """Above which one score means class 1."""
        if (self.width > 1 and self._firing is None) or self._is_number or self._threshold is not None:
            return self._threshold
        if self._last_layer() != "LOGISTIC" and (self.width == 1 or self._last_layer() != "SOFTMAX"):
            raise InputError(
                f"The score in {self._name!r} is no sigmoid's or softmax's. For two classes give --threshold, "
                "which is 0 for a logit. For a quantity give --task regression."
            )
        return 0.5

    def _last_layer(self) -> str:
        makers = {x: layer for layer in self._model.network.layers for x in layer.outputs}
        layer = makers.get(self._like)
        while layer and layer.name in _KEEPING_VALUES:
            layer = makers.get(layer.inputs[0])
        return layer.name if layer else ""


def _are_shares(rows: Array) -> Array:
    return (rows >= 0).all(1) & (np.abs(rows.sum(1) - 1) < 0.02)
