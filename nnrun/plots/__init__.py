"""Pictures of results. They need matplotlib, which is imported only to draw."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from nnrun.data import Drafts
from nnrun.errors import InputError
from nnrun.jobs.bench import Benchmark
from nnrun.jobs.comparison import Comparison
from nnrun.jobs.evaluation import Classification, Regression
from nnrun.jobs.inference import Result
from nnrun.jobs.ranking import Ranking
from nnrun.plots import figures, layers, scores
from nnrun.plots.figures import require_format
from nnrun.plots.outputs import Picture
from nnrun.runtime.model import Model

__all__ = ["Picture", "plot", "require_format"]


def plot(
    found: Classification | Regression | Comparison | Benchmark | Iterable[Result],
    path: str | os.PathLike[str],
    title: str = "",
    *,
    model: Model | None = None,
    labels: Path | str | None = None,
    remark: Callable[[str], object] = str,
) -> None:
    """Write a PNG or an SVG of what `evaluate`, `compare`, `bench` or `infer` has found. The last needs its `model`."""
    require_format(Path(path))
    with Drafts() as drafts:
        if isinstance(found, Iterable):
            if model is None:
                raise InputError("To draw outputs, give the `model` that made them.")
            picture = Picture(model, Ranking(model, 1, labels), title, remark)
            for result in found:
                picture.append(result)
            picture.draft(Path(path), drafts)
            return
        with figures.drawing(Path(path), drafts, remark) as figure:
            match found:
                case Classification():
                    headline = scores.confusion(figure, found)
                case Regression():
                    headline = scores.against_truth(figure, found)
                case Comparison():
                    headline = layers.errors(figure, found)
                case Benchmark():
                    headline = layers.profile(figure, found)
            figures.entitle(figure, title, headline)
