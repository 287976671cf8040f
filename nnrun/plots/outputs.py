"""A picture of a run's outputs."""

import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path

from nnrun.data import Drafts, format_by_suffix, without_complex
from nnrun.errors import InputError
from nnrun.jobs.inference import Result
from nnrun.jobs.ranking import Ranking
from nnrun.plots import figures, images
from nnrun.plots.traces import Traces
from nnrun.runtime.model import Model

MOST_IMAGES = 12


class Picture:
    """Over time, or on the first few images. Its memory does not grow with the run."""

    def __init__(self, model: Model, ranking: Ranking, title: str, remark: Callable[[str], object]) -> None:
        self._model = model
        self._ranking = ranking
        self._title = title
        self._remark = remark
        self._traces = Traces(ranking)
        self._images: list[Result] = []
        self._image_count = 0

    def append(self, result: Result) -> None:
        result = dataclasses.replace(result, outputs=without_complex(result.outputs))
        if format_by_suffix(result.origins.files[0]) != "image":
            self._traces.append(result)
            return
        self._image_count += len(result.origins.files)
        self._images += itertools.islice(result.by_sample(), MOST_IMAGES - len(self._images))

    def draft(self, path: Path, drafts: Drafts) -> None:
        if not self._images and self._traces.is_empty:
            raise InputError(f"There are no numbers to draw in {path}.")
        with figures.drawing(path, drafts, self._remark) as figure:
            if self._images:
                images.draw(figure, self._model, self._ranking, self._images)
                has_more = self._image_count > MOST_IMAGES
                headline = f"The first {MOST_IMAGES} of {self._image_count:,} images" if has_more else ""
            else:
                headline = self._traces.draw(figure)
            figures.entitle(figure, self._title, headline)
