"""One output of a model, and of its twin, as blocks of rows."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.data.storage import joined
from nnrun.errors import InputError, RunError
from nnrun.graph import Array, format_shape
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.datasets.part import Part
from nnrun.jobs.datasets.parts import Parts
from nnrun.jobs.inference import Result, Runner
from nnrun.jobs.ranking import Ranking

POOLINGS: dict[str, Callable[[Array], Array]] = {
    "max": lambda rows: rows.max(0),
    "mean": lambda rows: rows.sum(0),  # Divided at the end.
    "last": lambda rows: rows[-1],
}


class Block(NamedTuple):
    scores: Sequence[Array]  # [rows, classes or values], for the model and then for its twin.
    origins: Origins
    part: Part
    share: float


class Contender(NamedTuple):
    """The model, or its twin."""

    runner: Runner
    ranking: Ranking
    output: str

    def scores(self, result: Result) -> Array:
        values = result.outputs[self.output]
        if values.dtype.kind not in "fiub" or not values.size:
            raise InputError(
                f"The output {self.output!r} has no scores: it is {values.dtype}{format_shape(values.shape)}."
            )
        rows = self.ranking.scores(self.output, values, result.vectors)
        if np.isnan(rows).any():
            place = result.origins.place(int(np.isnan(rows).any(1).argmax()), len(rows))
            raise RunError(f"The output {self.output!r} is NaN for {place}, so it cannot be scored. Check that sample.")
        return rows


def blocks_of(parts: Parts, contenders: Sequence[Contender]) -> Iterator[Block]:
    ours, *twins = contenders
    for part in parts:
        # A twin may divide the samples in another way, so it runs first.
        theirs = [joined(map(twin.scores, twin.runner.results(part))) for twin in twins]
        done = 0
        for result in ours.runner.results(part):
            scores = ours.scores(result)
            matching = [np.asarray(x[done : done + len(scores)]) for x in theirs]
            done += len(scores)
            if any(x.shape != scores.shape for x in matching):
                raise _unlike(ours)
            yield Block([scores, *matching], result.origins, part, result.share)
        if any(len(x) != done for x in theirs):
            raise _unlike(ours)
    for contender in contenders:
        contender.runner.clipping.warn()


def _unlike(ours: Contender) -> InputError:
    return InputError(f"The twin's output has another shape than {ours.output!r}, so the two cannot be compared.")


def pooled(blocks: Iterable[Block], pooling: str) -> Iterator[Block]:
    """A row for each file."""
    pool = POOLINGS[pooling]
    for file, pieces in itertools.groupby(_by_file(blocks), lambda block: block.origins.files[0]):
        held: list[Array] = []
        rows = 0
        for block in pieces:
            rows += len(block.scores[0])
            pairs = itertools.zip_longest(held, block.scores)
            held = [pool(new if old is None else np.concatenate([old, new]))[None] for old, new in pairs]
        scores = [x / rows if pooling == "mean" else x for x in held]
        origins = block.origins._replace(files=[file], rows=np.zeros(1, int), shown=["file"], has_rows=False)
        yield block._replace(scores=scores, origins=origins)


def _by_file(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        each = len(block.scores[0]) // len(block.origins.files)
        for first, end in block.origins.files_between():
            scores = [x[first * each : end * each] for x in block.scores]
            yield block._replace(scores=scores, origins=block.origins.between(first, end))
