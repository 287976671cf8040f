"""Holds each block of results against its answers."""

import dataclasses
import math
from collections.abc import Callable, Iterable

import numpy as np

from nnrun.data.source import Cells
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs.evaluation.answers import Answers, finite_numbers
from nnrun.jobs.evaluation.blocks import Block
from nnrun.jobs.evaluation.scores import Classification, Evaluation, Regression
from nnrun.jobs.evaluation.tallies import ClassTally, ValueTally
from nnrun.jobs.evaluation.tasks import Output


class Scoring:
    """Of a regression, unless it is given the output of a classifier."""

    def __init__(self, answers: Answers, sides: int, classifier: Output | None, top: int) -> None:
        self._answers = answers
        self._classifier = classifier
        self._tallies = [
            ClassTally(classifier.scored_classes(), top, classifier.threshold()) if classifier else ValueTally()
            for _ in range(sides)
        ]
        self._cells: Cells | None = None
        self._values = np.empty(0)
        self._compared = 0
        self._apart = 0.0  # The predictions that differ, or the squares of the differences.

    def of(self, blocks: Iterable[Block], progress: Callable[[float], object]) -> Evaluation:
        for block in blocks:
            self._add(block)
            progress(block.share)
        self._answers.require_all_used()
        if not self._compared:
            raise InputError("No result has an answer. With --ahead, the table must go on after a window.")
        ours, *twins = (tally.result() for tally in self._tallies)
        apart = self._apart / self._compared
        for twin in twins:
            if isinstance(ours, Classification) and isinstance(twin, Classification):
                return dataclasses.replace(ours, twin=twin, agreement=1 - apart)
            if isinstance(ours, Regression) and isinstance(twin, Regression):
                return dataclasses.replace(ours, twin=twin, difference=math.sqrt(apart))
        return ours

    def _add(self, block: Block) -> None:
        classifier = self._classifier
        if (cells := self._answers.cells(block)) is not self._cells:
            self._cells = cells
            self._values = classifier.true_classes(cells) if classifier else finite_numbers(cells)
        scores = [classifier.scored(x) if classifier else _as_values(x, block, cells) for x in block.scores]
        rows = self._answers.rows(block, len(scores[0]), self._values)
        each = len(scores[0]) // len(block.origins.files)
        if not (samples := int(np.count_nonzero(rows < len(self._values))) // each):  # The answers have run out.
            return
        truth = self._values[rows[: samples * each]]
        origins = block.origins.between(0, samples)
        ours, *twins = (x.add(y[: len(truth)], truth, origins) for x, y in zip(self._tallies, scores, strict=True))
        self._compared += ours.size
        for theirs in twins:
            self._apart += float(np.count_nonzero(ours != theirs) if classifier else np.square(ours - theirs).sum())


def _as_values(scores: Array, block: Block, cells: Cells) -> Array:
    """A row for each row of the truth: all of a sample's values, or those along the last axis."""
    width = len(cells.columns)
    if not np.isfinite(scores).all():
        place = block.origins.place(int(np.isinf(scores).any(1).argmax()), len(scores))
        raise InputError(f"The model gives an infinite value for {place}, so it cannot be scored.")
    if width not in (scores.shape[1], in_sample := scores.size // len(block.origins.files)):
        raise InputError(
            f"The model gives {in_sample} values for a sample, and the truth from {cells.source} has {width}. "
            "Pick as many columns, with --truth or --truth-column."
        )
    return scores.reshape(-1, width)
