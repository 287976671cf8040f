"""Turns a data set into parts that a model runs: file by file, and small ones together."""

import functools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

import numpy as np

from nnrun.data.source import NO_TRUTH, TruthColumns
from nnrun.errors import InputError, NnrunError
from nnrun.graph import Array, Shape
from nnrun.jobs import stream_inputs
from nnrun.jobs.datasets import advice
from nnrun.jobs.datasets.dataset import DataSet, Sources
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.datasets.part import Arrays, Division, Part, Sides, into_calls, into_frames, joined
from nnrun.jobs.datasets.reading import Reader
from nnrun.jobs.datasets.recordings import Recordings
from nnrun.runtime import binding
from nnrun.runtime.model import Model

MOST_FILES_IN_PART = 384
MOST_BYTES_IN_PART = 4 << 20


class Parts:
    """`is_stream` is True to carry state, False to start each sample afresh, and None if the user has not said."""

    def __init__(
        self,
        models: Sequence[Model],
        data: DataSet,
        is_stream: bool | None = None,
        truth_columns: TruthColumns = NO_TRUTH,
        others: Collection[str] = (),
    ) -> None:
        self._models = models
        self._data = data
        self._is_stream = is_stream
        self.sources = Sources(data, list(models[0].entry.inputs), others)
        self._reader = Reader(models[0], data, self.sources, bool(is_stream), truth_columns)
        self.notes = self._reader.notes
        self.names = [*self._reader.names, *self.sources.arrays]  # Of the inputs that are given, or "" if a file tells.
        self.recordings = Recordings(models, data, self.notes, bool(is_stream), bool(self.sources.listing))
        self._divisions = functools.lru_cache(MOST_FILES_IN_PART)(self._divide)
        self._files_read = 0
        self._calls = 0

    @property
    def live_input(self) -> str | None:
        return self._reader.names[0] if self._reader.may_be_live else None

    def origins(self, part: Part, positions: Array, span: float = 1) -> Origins:
        """Of a part's samples at these positions. Each stands for `span` samples."""
        is_many = bool(self.sources.listing)
        is_cut = self.recordings.are_cut
        has_rows = is_cut or self.notes.format not in ("image", "audio")
        shown = ["file"] if is_many else []
        if has_rows and (is_many or is_cut):
            shown.append("seconds" if part.rate else "row")
        files = np.array(part.files, object)[positions // part.samples].tolist()
        rows = part.first_row + positions % part.samples * part.hop
        rows_covered = (part.window or 1) + (span - 1) * part.hop
        return Origins(files, rows, part.rate, rows_covered, part.hop, shown, has_rows)

    def __iter__(self) -> Iterator[Part]:
        waiting: list[Part] = []
        kind: Hashable = None
        most = 0
        for part, joinable in self._of_each_file():
            if waiting and ((joinable, part.framing) != kind or len(waiting) >= most):
                yield joined(waiting)
                waiting = []
            if not joinable:
                yield part
                continue
            if not waiting:
                kind = joinable, part.framing
                size = sum(x.nbytes for side in part.sides for x in side.values())
                most = max(min(MOST_FILES_IN_PART, MOST_BYTES_IN_PART // max(size, 1)), 1)
            if self._reader.stacks and not (self._data.window or self._data.pad):
                yield from self._stacked(part, most)
                return
            waiting.append(part)
        if waiting:
            yield joined(waiting)
        self.recordings.conclude()

    def _stacked(self, first: Part, most: int) -> Iterator[Part]:
        """Every file, where each is known to give what the first did."""
        files = list(self.sources.files())
        self._calls *= len(files)
        self._require_choice()
        for start in range(0, len(files), most):
            chosen = files[start : start + most]
            stacks = zip(self._reader.read_stacked(chosen, self._models[1:]), first.sides, strict=True)
            sides = [{name: x.reshape(-1, *like[name].shape[1:]) for name, x in side.items()} for side, like in stacks]
            self._files_read = start + len(chosen) - 1
            yield first._replace(sides=sides, files=chosen)

    def _of_each_file(self) -> Iterator[tuple[Part, Hashable]]:
        """Each with what another must have, for the two to be joined."""
        for file, item in self.sources.items():
            read: Sides = [{}]
            try:
                arrivals = (self._sides(item, arrays) for arrays in self._reader.arrivals(item))
                read = next(arrivals, read)
                if read[0] or not self.notes.is_live:  # A live stream may end before its first row.
                    yield from map(self._checked, self.recordings.parts(self._whole(file, read), arrivals))
            except binding.MisfitError as error:
                raise self.naming(file, self._advised(error, read[0])) from None
            except InputError as error:
                raise self.naming(file, error) from None
            self._files_read += 1

    def share(self, of_part: float) -> float:
        """About how much of all the work is done."""
        return min((self._files_read + of_part) / len(self.sources), 1)

    def naming(self, file: str, error: NnrunError) -> NnrunError:
        is_named = not self.sources.listing or file in str(error)
        return error if is_named else type(error)(f"{file}: {error}")

    def _advised(self, error: binding.MisfitError, read: Arrays) -> InputError:
        model = self._models[0]
        if error.name not in model.entry.inputs:
            return error
        shape = read[error.name].shape if error.name in read else error.shape
        options = advice.for_shape(model, error.name, shape, self.notes, self._data.window, bool(self._is_stream))
        return InputError(f"{error}{options}")

    def _sides(self, item: Sequence[str], arrays: Arrays) -> Sides:
        return [arrays, *(self._reader.for_twin(twin, item, arrays) for twin in self._models[1:])]

    def _whole(self, file: str, sides: Sides) -> Part:
        is_fresh = self.notes.format != "image"  # Images are the frames of one stream.
        return Part(sides, [file], rate=self.notes.rate, truth=self.notes.truth, is_fresh=is_fresh)

    def _checked(self, part: Part) -> tuple[Part, Hashable]:
        """With its samples counted. Arrays that do not fit their inputs stop here."""
        kinds = tuple([tuple([(name, x.shape, x.dtype) for name, x in side.items()]) for side in part.sides])
        divisions = self._divisions(kinds)
        if self._is_stream is None and self._calls < 2:
            self._calls += divisions[0].calls
            self._require_choice()
        count = part.samples or (1 if self.notes.format == "image" else divisions[0].samples)
        if not self.sources.listing or part.truth or not all(x.joinable for x in divisions):
            return part._replace(samples=count), None
        pairs = zip(part.sides, divisions, strict=True)
        sides = [{name: side[name].reshape(shape) for name, shape in (x.joinable or {}).items()} for side, x in pairs]
        return part._replace(sides=sides, samples=count), kinds

    def _require_choice(self) -> None:
        if self._calls > 1 and stream_inputs.keeps_resource_variables(self._models[0]):
            count = max(self._calls, len(self.sources))
            raise InputError(
                f"The model keeps state in variables, so these {count} samples may be one stream or separate. "
                "Use --stream to carry the state from each to the next, or --no-stream to start each afresh."
            )

    def _divide(self, kinds: Sequence[Sequence[tuple[str, Shape, np.dtype]]]) -> list[Division]:
        sides = ({name: np.broadcast_to(np.int8(0), shape) for name, shape, _ in side} for side in kinds)
        return list(map(into_frames if self._is_stream else into_calls, self._models, sides))


def only_sample(model: Model, data: DataSet) -> Mapping[str, Array]:
    """The inputs as they were read, for a job that takes no more than one file for each."""
    sources = Sources(data, list(model.entry.inputs))
    if sources.listing:
        raise InputError(f"This takes one file for each input, such as {sources.listing.files[0]}.")
    return Reader(model, data, sources, is_stream=False).read(next(sources.items())[1])
