"""Scores a model against the right answers."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nnrun.data.formats.delimited.cells import is_value
from nnrun.data.source import TruthColumns
from nnrun.errors import InputError
from nnrun.jobs.datasets.dataset import DataSet, column_names
from nnrun.jobs.datasets.parts import Parts
from nnrun.jobs.evaluation.answers import Answers, truth_columns, truth_file
from nnrun.jobs.evaluation.blocks import POOLINGS, Contender, blocks_of, pooled
from nnrun.jobs.evaluation.scores import Classification, Evaluation, Regression
from nnrun.jobs.evaluation.scoring import Scoring
from nnrun.jobs.evaluation.tasks import CLASSIFICATION, REGRESSION, TASKS, Output, chosen_output
from nnrun.jobs.inference import Runner, stream_for
from nnrun.jobs.ranking import Ranking
from nnrun.runtime.model import Model, require_loaded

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
    fires: str | None = None,
    truth_column: str = "",
    ahead: int = 0,
    per_file: str | None = None,
    stream: bool | None = None,
    feed: Mapping[str, str] | None = None,
    progress: Callable[[float], object] = float,
) -> Evaluation:
    """`data` is a `DataSet`, or what makes one. The keywords follow the command's options; `output` is --score.

    `truth` is a column of the input, a file, a list or a dict by file name. By default it is the sub-folders.
    """
    for what, value, choices in ("task", task, TASKS), ("per_file", per_file, POOLINGS):
        if value not in (None, *choices):
            raise InputError(f"`{what}` is {' or '.join(map(repr, choices))}, not {value!r}.")
    require_loaded(model, against or model)
    data = DataSet.of(data)
    models = [Model(x.network, x.settings, x.signature) if x.raw else x for x in (model, against) if x]
    others = [str(file) for file in (truth_file(truth), labels) if file]
    parts = Parts(models, data, stream, TruthColumns(truth_columns(truth), may_be_features=ahead > 0), others)
    _require_truth(parts, truth, per_file, truth_column)
    if ahead < 0 or (ahead and not truth_columns(truth)):
        raise InputError("--ahead is a number of rows, and goes with --truth COLUMN.")
    rankings = [Ranking(models[0], top, labels, locale, data.remark), *(Ranking(x, top) for x in models[1:])]
    contenders = []
    for side, (each, ranking) in enumerate(zip(models, rankings, strict=True)):
        runner = Runner(each, parts, stream_for(each, stream, feed), side)
        contenders.append(Contender(runner, ranking, chosen_output(each, output, parts.names, stream, feed)))
    blocks = blocks_of(parts, contenders)
    blocks = pooled(blocks, per_file) if per_file else blocks
    if (first := next(blocks, None)) is None:
        raise InputError("The inputs hold no sample.")
    scored = Output(models[0], contenders[0].output, first.scores[0].shape[1], rankings[0], threshold, fires)
    if per_file == "max" and scored.width > 1 and not fires and task != REGRESSION:
        raise InputError("Every class has its peak somewhere in a file. For --per-file max, name one with --fires.")

    def is_answer(cell: str) -> bool:
        return is_value(cell) or (task != REGRESSION and bool(scored.classes.matches(cell)))

    columns = column_names(truth_column) if truth_column else ()
    answers = Answers(truth, parts.sources.listing, columns, is_answer, scored.width, ahead, data.remark)
    task = task or (CLASSIFICATION if truth is None else scored.task_for(answers.cells(first)))
    scoring = Scoring(answers, len(models), scored if task == CLASSIFICATION else None, top)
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
