"""Scores a model against the right answers."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nnrun.data.formats.delimited.layout import is_value
from nnrun.data.formats.delimited.numbers import numbers_in
from nnrun.data.source import Cells
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs.datasets.dataset import DataSet, column_names
from nnrun.jobs.datasets.parts import Parts
from nnrun.jobs.evaluation.answers import Answers, truth_columns, truth_file
from nnrun.jobs.evaluation.blocks import POOLINGS, Block, Side, blocks_of, pooled
from nnrun.jobs.evaluation.classes import Classes
from nnrun.jobs.evaluation.scores import Classification, Evaluation, Regression
from nnrun.jobs.evaluation.tallies import ClassTally, ValueTally
from nnrun.jobs.evaluation.tasks import TASKS, Output, chosen_output
from nnrun.jobs.inference import Runner, stream_for
from nnrun.jobs.ranking import Ranking
from nnrun.runtime.model import Model

__all__ = ["POOLINGS", "TASKS", "Classification", "Evaluation", "Regression", "evaluate"]


def evaluate(
    model: Model,
    data: Any,
    truth: Any = None,
    *,
    against: Model | None = None,
    labels: Path | str | None = None,
    locale: str | None = None,
    output: str | None = None,
    task: str | None = None,
    top: int = 5,
    threshold: float | None = None,
    truth_column: str = "",
    per_file: str | None = None,
    stream: bool | None = None,
    feed: Mapping[str, str] | None = None,
    progress: Callable[[float], object] = float,
) -> Evaluation:
    """`data` is a `DataSet`, or what makes one. The keywords are the command line's options of the same names.

    `truth` is a column of the input, a file, a list or a dict by file name. By default it is the sub-folders.
    """
    for what, value, choices in ("task", task, TASKS), ("per_file", per_file, POOLINGS):
        if value not in (None, *choices):
            raise InputError(f"`{what}` is {' or '.join(map(repr, choices))}, not {value!r}.")
    data = DataSet.of(data)
    models = [Model(x.network, x.settings, x.signature) if x.raw else x for x in (model, against) if x]
    others = [str(file) for file in (truth_file(truth), labels) if file]
    parts = Parts(models, data, stream, truth_columns(truth), others)
    _require_truth(parts, truth, per_file, truth_column)
    rankings = [Ranking(models[0], top, labels, locale, data.remark), *(Ranking(x, top) for x in models[1:])]
    sides = [
        Side(
            Runner(x, parts, stream_for(x, stream, feed), n),
            ranking,
            chosen_output(x, output, parts.names, stream, feed),
        )
        for n, (x, ranking) in enumerate(zip(models, rankings, strict=True))
    ]
    blocks = blocks_of(parts, sides)
    blocks = pooled(blocks, per_file) if per_file else blocks
    if (first := next(blocks, None)) is None:
        raise InputError("The inputs hold no sample.")
    scored = Output(models[0], sides[0].output, first.scores[0].shape[1], rankings[0], threshold)

    def is_answer(cell: str) -> bool:
        return is_value(cell) or (task != "regression" and bool(scored.classes.matches(cell)))

    columns = column_names(truth_column) if truth_column else ()
    answers = Answers(truth, parts.sources.listing, columns, is_answer, scored.width, data.remark)
    task = task or ("classification" if truth is None else scored.task_for(answers.cells(first)))
    scoring = _Scoring(answers, len(models), scored if task == "classification" else None, top)
    return scoring.of(itertools.chain([first], blocks), progress)


def _require_truth(parts: Parts, truth: Any, per_file: str | None, truth_column: str) -> None:
    if not parts.sources.paths and not parts.sources.arrays:
        raise InputError("Give the data to score the model on, with -i.")
    if truth is None and not parts.sources.listing:
        raise InputError("Say where the right answers are, with --truth COLUMN or --truth FILE.")
    if truth_columns(truth) and (per_file or not parts.sources.paths):
        raise InputError(
            f"There is no file {truth}. A column of the input cannot serve for arrays, or with --per-file."
        )
    if truth_column and (truth is None or truth_columns(truth)):
        raise InputError("--truth-column goes with --truth FILE.")


class _Scoring:
    """Of a regression, unless it is given the output of a classifier."""

    def __init__(self, answers: Answers, sides: int, classifier: Output | None, top: int) -> None:
        self._answers = answers
        self._classes = classifier.classes if classifier else None
        self._tallies = [
            ClassTally(classifier.classes, top, classifier.threshold()) if classifier else ValueTally()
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
        ours, *twins = (tally.result() for tally in self._tallies)
        for twin in twins:
            apart = self._apart / self._compared
            if isinstance(ours, Classification) and isinstance(twin, Classification):
                return dataclasses.replace(ours, twin=twin, agreement=1 - apart)
            if isinstance(ours, Regression) and isinstance(twin, Regression):
                return dataclasses.replace(ours, twin=twin, difference=math.sqrt(apart))
        return ours

    def _add(self, block: Block) -> None:
        if (cells := self._answers.cells(block)) is not self._cells:
            self._cells = cells
            self._values = _class_indices(cells, self._classes) if self._classes else _finite_numbers(cells)
        scores = block.scores if self._classes else [_as_values(x, block, cells) for x in block.scores]
        if (rows := self._answers.rows(block, len(scores[0]), self._values)) is None:
            return
        ours, *twins = (x.add(y, self._values[rows], block.origins) for x, y in zip(self._tallies, scores, strict=True))
        for theirs in twins:
            self._compared += ours.size
            self._apart += float(np.count_nonzero(ours != theirs) if self._classes else np.square(ours - theirs).sum())


def _class_indices(cells: Cells, classes: Classes) -> Array:
    if len(cells.columns) == 1:
        return classes.indices(cells)
    if len(cells.columns) != classes.count:
        raise InputError(f"{cells.source} has {len(cells.columns)} columns of answers, for {classes.count} classes.")
    values = _finite_numbers(cells)
    if (tied := np.count_nonzero(values == values.max(1, keepdims=True), axis=1) > 1).any():
        raise InputError(f"{cells.place(int(tied.argmax()))}: no one class has the highest value.")
    return values.argmax(1)


def _finite_numbers(cells: Cells) -> Array:
    values = numbers_in(cells)
    if (missing := ~np.isfinite(values).all(1)).any():
        raise InputError(
            f"{cells.place(int(missing.argmax()))}: the truth is missing or infinite. Leave the sample out."
        )
    return values


def _as_values(scores: Array, block: Block, cells: Cells) -> Array:
    """A row for each row of the truth: all of a sample's values, or those along the last axis."""
    width = len(cells.columns)
    if not np.isfinite(scores).all():
        place = block.origins.place(int(np.isinf(scores).any(1).argmax()), len(scores))
        raise InputError(f"The model gives an infinite value for {place}, so it cannot be scored.")
    if width not in (scores.shape[1], in_sample := scores.size // len(block.origins.files)):
        raise InputError(f"The model gives {in_sample} values for a sample, and {cells.source} has {width}.")
    return scores.reshape(-1, width)
