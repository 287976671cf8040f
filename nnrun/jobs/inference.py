"""Runs a model over a data set, and says where each result came from."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nnrun.errors import InputError, NnrunError, RunError
from nnrun.graph import Array
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.datasets.part import Part
from nnrun.jobs.datasets.parts import Parts
from nnrun.jobs.stream import Stream
from nnrun.records import frozen
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.model import Model, require_loaded
from nnrun.runtime.pool import join
from nnrun.runtime.samples import Piece

MOST_BYTES_IN_RESULT = 1 << 18
LONGEST_WAIT = 0.1  # Seconds.


@frozen(eq=False)
class Result:
    """The outputs of some samples, joined on axis 0. Each sample has an equal share of the rows."""

    outputs: dict[str, Array]
    origins: Origins
    share: float  # Of all the work, that is done with this.
    vectors: int  # How many vectors of scores an output of one axis holds.

    def by_sample(self) -> Iterator["Result"]:
        return (self._between(position, position + 1) for position in range(len(self.origins.files)))

    def by_file(self) -> Iterator["Result"]:
        return itertools.starmap(self._between, self.origins.files_between())

    def _between(self, first: int, end: int) -> "Result":
        count = len(self.origins.files)
        if end - first == count:
            return self
        outputs = {name: x[len(x) // count * first : len(x) // count * end] for name, x in self.outputs.items()}
        vectors = max(self.vectors * (end - first) // count, 1)
        return Result(outputs, self.origins.between(first, end), self.share, vectors)


class Runner:
    """Runs parts on one model. What is clipped in all of them is reported together."""

    def __init__(self, model: Model, parts: Parts, stream: Stream | None, side: int = 0) -> None:
        self._model = model
        self._parts = parts
        self._stream = stream
        self._side = side
        self._has_run = False
        self.clipping = Clipping(model.engine.analysis.quantized_inside)

    def pieces(self, part: Part) -> Iterable[Piece]:
        if self._stream and part.is_fresh and self._has_run:
            self._stream.reset()
        self._has_run = True
        pieces = (self._stream or self._model).pieces(part.sides[self._side], self.clipping)
        return self._naming_failures(part, pieces) if self._parts.sources.listing else pieces

    def _naming_failures(self, part: Part, pieces: Iterator[Piece]) -> Iterator[Piece]:
        try:
            yield from pieces
        except (InputError, RunError) as error:
            raise self._blamed(part, error) from None

    def _blamed(self, part: Part, error: NnrunError) -> NnrunError:
        if len(part.files) == 1:
            return self._parts.naming(part.files[0], error)
        for single in part.singly():
            try:
                list(self.pieces(single))
            except NnrunError as own:
                return own
        return error

    def results(self, part: Part) -> Iterator[Result]:
        total = part.samples * len(part.files)
        done = 0
        pieces = self.pieces(part)
        for piece in pieces if self._parts.notes.is_live else _coalesced(pieces):
            # A piece that is less than a sample, as of an image whose rows run apart, counts as that sample.
            first = min(done, total - 1)
            done = round(piece.share * total)
            covered = max(done - first, 1)
            count = _samples_in(piece, covered)
            origins = self._parts.origins(part, first + np.arange(count) * covered // count, covered / count)
            yield Result(piece.outputs, origins, self._parts.share(piece.share), piece.samples)


def _coalesced(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """A small model runs a piece in less time than it takes to deal with one, so those of one shape are joined."""
    waiting: list[Piece] = []
    most = 0
    waiting_kind: object = None
    began = 0.0
    for piece in pieces:
        kind = piece.samples, [x.shape for x in piece.outputs.values()]
        if waiting and kind != waiting_kind:
            yield _joined(waiting)
        if not waiting:
            waiting_kind = kind
            most = MOST_BYTES_IN_RESULT // max(sum(x.nbytes for x in piece.outputs.values()), 1)
            began = time.monotonic()
        waiting.append(piece)
        if len(waiting) >= most or time.monotonic() - began > LONGEST_WAIT:
            yield _joined(waiting)
    if waiting:
        yield _joined(waiting)


def _joined(waiting: list[Piece]) -> Piece:
    """It empties the list."""
    last = waiting[-1]
    outputs = join([piece.outputs for piece in waiting]) if len(waiting) > 1 else last.outputs
    joined = Piece(outputs, last.share, last.samples * len(waiting))
    waiting.clear()
    return joined


def _samples_in(piece: Piece, covered: int) -> int:
    """Rows that pass for samples may be the steps of one, which the outputs then show."""
    outputs = piece.outputs.values()
    if all(x.ndim > 1 and not len(x) % covered for x in outputs):
        return covered
    return math.gcd(max(piece.samples, 1), *(len(np.atleast_1d(x)) for x in outputs))


def results_of(model: Model, parts: Parts, stream: Stream | None) -> Iterator[Result]:
    if stream:
        parts.recordings.cutter = stream.cutter
        if parts.live_input:
            stream.warm([parts.live_input])
    runner = Runner(model, parts, stream)
    has_warned = False
    for part in parts:
        yield from runner.results(part)
        if parts.notes.is_live and not has_warned:  # It may never end.
            has_warned = runner.clipping.warn()
    runner.clipping.warn()


def stream_for(model: Model, stream: Stream | bool | None, feed: Mapping[str, str] | None = None) -> Stream | None:
    if feed and stream is not True:
        raise InputError("`feed` goes with `stream=True`.")
    return Stream(model, feed) if stream is True else stream or None


def infer(model: Model, data: Any = None, stream: Stream | bool | None = None) -> Iterator[Result]:
    """Run the samples of a `DataSet`, or of what makes one, in bounded memory. A pipe's results come as its frames do.

    With `stream`, which is True or a `Stream` without a window, state carries from each sample to the next.
    """
    require_loaded(model)
    parts = Parts([model], DataSet.of(data), None if stream is None else bool(stream))
    parts.recordings.keeps_rows = isinstance(stream, Stream)
    return results_of(model, parts, stream_for(model, stream))
