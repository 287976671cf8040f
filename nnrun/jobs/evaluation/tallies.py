"""Counts how a model's results stand to the truth, a block at a time."""

import collections
import math
from collections.abc import Callable

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.evaluation.classes import Classes
from nnrun.jobs.evaluation.scores import Classification, ClassScore, Mistake, Regression

MISTAKES_KEPT = 10
MOST_CLASSES_LISTED = 2000  # Past this, only those that occur are listed, and past this again there is no matrix.
EXAMPLES_KEPT = 2000


class _Worst:
    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []

    def consider(
        self, errors: Array, origins: Origins, values: Callable[[int], tuple[str | float, str | float]]
    ) -> None:
        """`errors` is negative for a row that is right. Of equals, the first is kept."""
        least = self.mistakes[-1].error if len(self.mistakes) == MISTAKES_KEPT else -0.5
        (rows,) = np.nonzero(errors > least)
        for row in rows[np.argsort(-errors[rows], kind="stable")[:MISTAKES_KEPT]].tolist():
            self.mistakes.append(Mistake(*origins.of_result(row, len(errors)), *values(row), float(errors[row])))
        self.mistakes.sort(key=lambda mistake: -mistake.error)
        del self.mistakes[MISTAKES_KEPT:]


class ClassTally:
    """An output is a score for each class, or one score that a `threshold` parts, or else a class's number."""

    def __init__(self, classes: Classes, top: int, threshold: float | None) -> None:
        self._classes = classes
        self._top = top
        self._threshold = threshold
        self._pairs = collections.Counter[tuple[int, int]]()
        self._in_top: int | None = None
        self._worst = _Worst()

    def add(self, scores: Array, truth: Array, origins: Origins) -> Array:
        """Returns the predictions."""
        if scores.shape[1] > 1:
            predicted = scores.argmax(1)
            true_scores = np.take_along_axis(scores, truth[:, None], 1)
            with np.errstate(invalid="ignore"):
                margins = np.nan_to_num(scores.max(1) - true_scores[:, 0])
            self._rank(scores, truth, true_scores)
        elif self._threshold is not None:
            predicted = (scores[:, 0] > self._threshold).astype(np.int64)
            margins = np.nan_to_num(np.abs(scores[:, 0] - self._threshold))
        else:
            predicted = self._numbers(scores[:, 0])
            margins = np.ones(len(scores))
        codes, counts = np.unique(truth << 32 | predicted, return_counts=True)
        self._pairs.update({divmod(code, 1 << 32): n for code, n in zip(codes.tolist(), counts.tolist(), strict=True)})
        name = self._classes.name
        errors = np.where(predicted == truth, -1, margins)
        self._worst.consider(errors, origins, lambda row: (name(truth[row]), name(predicted[row])))
        return predicted

    def _rank(self, scores: Array, truth: Array, true_scores: Array) -> None:
        """Of equal scores the first ranks higher, as for the prediction."""
        if 1 < self._top < scores.shape[1]:
            is_earlier = np.arange(scores.shape[1]) < truth[:, None]
            above = np.count_nonzero((scores > true_scores) | ((scores == true_scores) & is_earlier), axis=1)
            self._in_top = (self._in_top or 0) + int(np.count_nonzero(above < self._top))

    def _numbers(self, values: Array) -> Array:
        if odd := values[(values < 0) | (values >= self._classes.limit)].tolist():
            raise InputError(
                f"The model gives {odd[0]:g}, which is no class's number. For a quantity, use --task regression."
            )
        return values.astype(np.int64)

    def result(self) -> Classification:
        true = collections.Counter[int]()
        predicted = collections.Counter[int]()
        for (row, column), count in self._pairs.items():
            true[row] += count
            predicted[column] += count
        seen = sorted(true.keys() | predicted.keys())
        count = self._classes.count or seen[-1] + 1
        listed = list(range(count)) if count <= MOST_CLASSES_LISTED else seen
        scores = [self._score(n, true[n], predicted[n]) for n in listed]
        samples = true.total()
        right = sum(self._pairs[n, n] for n in seen)
        top = None if self._in_top is None else self._top
        in_top = None if self._in_top is None else self._in_top / samples
        matrix = self._matrix(listed)
        return Classification(samples, right, right / samples, top, in_top, scores, matrix, self._worst.mistakes)

    def _score(self, index: int, true: int, predicted: int) -> ClassScore:
        right = self._pairs[index, index]
        return ClassScore(self._classes.name(index), true, _share(right, predicted), _share(right, true))

    def _matrix(self, listed: list[int]) -> list[list[int]] | None:
        if len(listed) > MOST_CLASSES_LISTED:
            return None
        positions = {index: position for position, index in enumerate(listed)}
        matrix = [[0] * len(listed) for _ in listed]
        for (row, column), count in self._pairs.items():
            matrix[positions[row]][positions[column]] = count
        return matrix


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


class ValueTally:
    def __init__(self) -> None:
        self._samples = 0
        self._values = 0
        self._absolute = 0.0
        self._squares = 0.0
        self._worst = _Worst()
        self._examples = np.empty((0, 2))
        self._stride = 1

    def add(self, values: Array, truth: Array, origins: Origins) -> Array:
        """Returns the predictions."""
        distances = np.abs(values - truth)
        self._keep_examples(values.ravel(), truth.ravel())
        self._samples += len(values)
        self._values += values.size
        self._absolute += float(distances.sum())
        self._squares += float(np.square(distances).sum())

        def furthest(row: int) -> tuple[float, float]:
            column = distances[row].argmax()
            return float(truth[row, column]), float(values[row, column])

        errors = distances.max(1)
        self._worst.consider(np.where(errors > 0, errors, -1), origins, furthest)
        return values

    def _keep_examples(self, values: Array, truth: Array) -> None:
        # Thirds, because every second value of two outputs would always be the same output's.
        chosen = slice(-self._values % self._stride, None, self._stride)
        self._examples = np.concatenate([self._examples, np.stack([truth[chosen], values[chosen]], 1)])
        while len(self._examples) > EXAMPLES_KEPT:
            self._examples = self._examples[::3]
            self._stride *= 3

    def result(self) -> Regression:
        examples = [(true, value) for true, value in self._examples.tolist()]
        rmse = math.sqrt(self._squares / self._values)
        return Regression(self._samples, self._absolute / self._values, rmse, self._worst.mistakes, examples)
