"""nnrun evaluate"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import nnrun
from nnrun.cli import options
from nnrun.cli.help import Section, command, option
from nnrun.cli.pictures import picture_file
from nnrun.cli.terminal import conclude, print_json, print_table, progress_bar, say
from nnrun.jobs import evaluation
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.evaluation.scores import Classification, Evaluation, Mistake, Regression, percent

MOST_CLASSES_SHOWN = 40
WIDEST_MATRIX = 16
ROWS_SHOWN = 10
SHARE = options.Amount("share", {"": 1, "%": 0.01}, "0.95 or 95%", most=1)
_scoring_option = functools.partial(option, section=Section.SCORING)


@command(short_help="Score a model on data whose right answers are known.")
@options.model_argument
@options.data_options
@option("--truth", metavar="COLUMN|FILE", help="The right answers.  [default: the sub-folders' names]")
@options.label_options
@option("--against", type=click.Path(), metavar="TWIN", help="Also score this model, such as the float one.")
@options.plot_option("the confusions or errors")
@_scoring_option("--truth-column", default="", metavar="LIST", help="A truth file's answers, where that is unclear.")
@_scoring_option(
    "--ahead", type=click.IntRange(0), default=0, metavar="ROWS", help="For a forecast: the truth is this much later."
)
@_scoring_option("--score", "output", metavar="OUTPUT", help="The output to score, if the model has several.")
@_scoring_option(
    "--task",
    type=click.Choice(evaluation.TASKS),
    metavar="NAME",
    help="classification or regression.  [default: as the output and the truth suggest]",
)
@_scoring_option("--top", type=options.COUNT, default=5, show_default=True, metavar="K", help="For the top-K accuracy.")
@_scoring_option(
    "--threshold", type=float, metavar="X", help="Above it, one score means class 1.  [default: 0.5 for a probability]"
)
@_scoring_option("--fires", metavar="CLASS", help="Score only whether this class passes the threshold.")
@_scoring_option("--per-file", type=click.Choice(list(evaluation.POOLINGS)), help="Pool each file's results into one.")
@options.gate_option("--min-accuracy", type=SHARE, metavar="X", help="Exit 1 if it is lower: 0.95 or 95%.")
@options.gate_option("--max-rmse", type=options.NOT_NEGATIVE, metavar="X", help="Exit 1 if it is higher.")
@options.format_options("table", "json", "junit")
@options.load_options
def evaluate(
    path: str,
    data: DataSet,
    against: str | None,
    feed: Sequence[str],
    min_accuracy: float | None,
    max_rmse: float | None,
    plot: Path | None,
    form: str | None,
    settings: Mapping[str, Any],
    **keywords: Any,
) -> None:
    """Score a model on a folder with a sub-folder for each class, or on any data with its right answers.

    \b
    Example: nnrun evaluate int8.tflite -i digits --against float.tflite
             nnrun evaluate model.tflite -i table.csv --truth label
    """
    if form == "junit" and min_accuracy is None and max_rmse is None:
        raise click.UsageError("--format junit goes with --min-accuracy or --max-rmse.")
    model = nnrun.load(path, **settings)
    twin = nnrun.load(against, **settings) if against else None
    draw = picture_file(plot, data, [path, against, keywords["truth"], keywords["labels"]])
    with progress_bar() as advance:
        pairs = options.parsed_feed(feed, list(model.entry.outputs))
        found = evaluation.evaluate(model, data, against=twin, feed=pairs, progress=advance, **keywords)
    checks = found.checks(min_accuracy, max_rmse)
    if form == "json":
        print_json({"model": path, "against": against, **found.to_dict(), "checks": [x._asdict() for x in checks]})
    elif form != "junit":
        _print(found, path, against or "")
    draw(found, path)
    conclude("evaluate", path, checks, form)


def _print(found: Evaluation, path: str, against: str) -> None:
    say(f"{path}: {_headline(found)}")
    if found.twin:
        say(f"{against}: {_headline(found.twin)}")
    if isinstance(found, Regression) and found.difference is not None:
        say(f"The two differ by {found.difference:.4g} RMS.")
    if isinstance(found, Classification):
        if found.agreement is not None:
            agreed = round(found.agreement * found.samples)
            say(f"The two agree on {percent(found.agreement)} ({agreed:,} of {found.samples:,}).")
        _print_classes(found)
        _print_confusion(found)
    if found.mistakes:
        say()
        header = "worst mistakes", "row", "seconds", "truth", "predicted", "by"
        print_table(header, list(map(_mistake, found.mistakes)))


def _headline(found: Evaluation) -> str:
    if isinstance(found, Regression):
        return f"MAE {found.mae:.4g}, RMSE {found.rmse:.4g}, over {found.samples:,} samples"
    top = f", top-{found.top_k} {percent(found.top_k_accuracy)}" if found.top_k_accuracy is not None else ""
    return f"accuracy {percent(found.accuracy)} ({found.right:,} of {found.samples:,}){top}"


def _print_classes(found: Classification) -> None:
    twins = {x.label: x for x in found.twin.classes} if found.twin else {}
    occurring = [x for x in found.classes if x.samples or x.precision is not None]
    shown = occurring
    if len(occurring) > MOST_CLASSES_SHOWN:
        shown = sorted((x for x in occurring if x.samples), key=lambda x: x.recall or 0)[:ROWS_SHOWN]

    def shares(*values: float | None) -> list[str]:
        return ["-" if value is None else percent(value) for value in values]

    rows = [
        [x.label, f"{x.samples:,}", *shares(x.precision, x.recall)]
        + (shares(twin.precision, twin.recall) if (twin := twins.get(x.label)) else ["", ""])
        for x in shown
    ]
    say()
    print_table(("class", "samples", "precision", "recall", "twin's precision", "twin's recall"), rows)
    if shown is not occurring:
        say(f"These have the lowest recall of {len(occurring):,} classes. --json gives them all.")


def _print_confusion(found: Classification) -> None:
    if found.confusion is None or found.right == found.samples:
        return
    kept = [n for n, x in enumerate(found.classes) if x.samples or x.precision is not None]
    labels = [x.label for x in found.classes]
    say()
    if len(kept) <= WIDEST_MATRIX:
        rows = [[labels[row], *(found.confusion[row][column] or "." for column in kept)] for row in kept]
        print_table(["truth \\ predicted", *(labels[column] for column in kept)], rows)
        return
    pairs = [(-n, row, column) for row in kept for column, n in enumerate(found.confusion[row]) if n and row != column]
    rows = [[labels[row], labels[column], f"{-n:,}"] for n, row, column in sorted(pairs)[:ROWS_SHOWN]]
    print_table(("most confused: truth", "predicted", "samples"), rows)


def _mistake(mistake: Mistake) -> list[object]:
    values = (f"{x:.6g}" if isinstance(x, float) else x for x in (mistake.truth, mistake.predicted))
    where = ("" if x is None else x for x in (mistake.row, mistake.seconds))
    return [mistake.file, *where, *values, f"{mistake.error:.4g}"]
