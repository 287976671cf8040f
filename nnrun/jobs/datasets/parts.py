"""Turns a data set into parts that a model runs: recordings cut into windows, and small files gathered into blocks."""

import functools
import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.data.frames import cut, frame_shape, rows_in_frame
from nnrun.data.source import Cells
from nnrun.errors import InputError, NnrunError
from nnrun.graph import Array, Shape
from nnrun.jobs import stream_inputs, windows
from nnrun.jobs.datasets import advice
from nnrun.jobs.datasets.dataset import DataSet, Sources
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.datasets.reading import Arrays, Reader
from nnrun.runtime import batches, binding
from nnrun.runtime.model import Model

MOST_FILES_IN_PART = 384
MOST_BYTES_IN_PART = 4 << 20
Sides = Sequence[Arrays]  # For the model, and then for its twin if it has one.


class Part(NamedTuple):
    """Samples from one file, or as many from each of several."""

    sides: Sides
    files: list[str]
    samples: int  # Of each file.
    first_row: int = 0
    hop: int = 1  # Rows from one sample to the next.
    window: int = 0  # Rows in a sample, if they were cut from a recording.
    rate: int = 0  # Rows a second, if that is known.
    truth: Cells | None = None
    is_fresh: bool = True  # Whether a stream starts anew with it.

    def singly(self) -> Iterator["Part"]:
        for position, file in enumerate(self.files):
            sides = [{k: np.split(x, len(self.files))[position] for k, x in side.items()} for side in self.sides]
            yield self._replace(sides=sides, files=[file])


class _Division(NamedTuple):
    samples: int
    calls: int
    joinable: Mapping[str, Shape] | None  # The shapes in which the arrays of several files can be joined on axis 0.


class Parts:
    """`is_stream` is True to carry state, False to start each sample afresh, and None if the user has not said."""

    def __init__(
        self,
        models: Sequence[Model],
        data: DataSet,
        is_stream: bool | None = None,
        truth_columns: tuple[str, ...] = (),
        others: Collection[str] = (),
    ) -> None:
        self._models = models
        self._data = data
        self._is_stream = is_stream
        self.sources = Sources(data, list(models[0].entry.inputs), others)
        self._reader = Reader(models[0], data, self.sources, bool(is_stream), truth_columns)
        self.notes = self._reader.notes
        self.names = [*self._reader.names, *self.sources.arrays]  # Of the inputs that are given, or "" if a file tells.
        self.is_cut = bool(data.window)  # Whether samples are windows of a recording.
        self.cutter: windows.Cutter | None = None  # A stream's own, which holds rows from before.
        self.keeps_rows = False  # Whether those that fill no window are saved with the state.
        self._divisions = functools.lru_cache(MOST_FILES_IN_PART)(self._divide)
        self._files_read = 0
        self._calls = 0
        self._left_out = 0

    @property
    def live_input(self) -> str | None:
        return self._reader.names[0] if self._reader.may_be_live else None

    def origins(self, part: Part, positions: Array, span: float = 1) -> Origins:
        """Of a part's samples at these positions. Each stands for `span` samples."""
        is_many = bool(self.sources.listing)
        has_rows = self.is_cut or self.notes.format not in ("image", "audio")
        shown = ["file"] * is_many + ["seconds" if part.rate else "row"] * (has_rows and (is_many or self.is_cut))
        files = (
            part.files * len(positions) if len(part.files) == 1 else [part.files[n] for n in positions // part.samples]
        )
        rows = part.first_row + positions % part.samples * part.hop
        return Origins(files, rows, part.rate, (part.window or 1) + (span - 1) * part.hop, part.hop, shown, has_rows)

    def __iter__(self) -> Iterator[Part]:
        waiting: list[Part] = []
        kind: Hashable = None
        most = 0
        for part, joinable in self._of_each_file():
            if waiting and ((joinable, part[2:]) != kind or len(waiting) >= most):
                yield _joined(waiting)
                waiting = []
            if not joinable:
                yield part
                continue
            if not waiting:
                kind = joinable, part[2:]
                size = sum(x.nbytes for side in part.sides for x in side.values())
                most = max(min(MOST_FILES_IN_PART, MOST_BYTES_IN_PART // max(size, 1)), 1)
            if self._reader.stacks and not (self._data.window or self._data.pad):
                yield from self._stacked(part, most)
                return
            waiting.append(part)
        if waiting:
            yield _joined(waiting)
        if self._left_out:
            self._data.remark(f"In all, {self._left_out:,} rows at the files' ends fill no window, and are left out.")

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
                if (read := next(arrivals, [{}]))[0] or not self.notes.is_live:
                    yield from map(self._checked, self._parts(file, read, arrivals))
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
        options = advice.for_shape(
            model, error.name, shape, self.notes.format, self._data.window, bool(self._is_stream)
        )
        return InputError(f"{error}{options}")

    def _sides(self, item: Sequence[str], arrays: Arrays) -> Sides:
        return [arrays, *(self._reader.for_twin(twin, item, arrays) for twin in self._models[1:])]

    def _parts(self, file: str, first: Sides, later: Iterator[Sides]) -> Iterable[Part]:
        is_fresh = self.notes.format != "image"  # Images are the frames of one stream.
        part = Part(first, [file], 0, rate=self.notes.rate, truth=self.notes.truth, is_fresh=is_fresh)
        if self._data.window or self._data.pad or self._is_stream:
            for model, side in zip(self._models, first, strict=True):
                stream_inputs.framed(model, side)
        if window := self._data.window or self._rows_in_frame(first[0]):
            return self._windows(part, later, window, self._data.hop or window)
        if self._data.pad:
            return [part._replace(sides=list(map(_padded, self._models, first)))]
        if self.notes.is_live:
            return self._frames(part, later)
        return [part]

    def _rows_in_frame(self, arrays: Arrays) -> int | None:
        """A stream cuts a recording into frames of the input's own length, unless it is frames already."""
        if not self._is_stream or len(arrays) != 1 or self.notes.format == "image":
            return None
        ((name, array),) = arrays.items()
        like = self._models[0].entry.inputs[name]
        is_rows = self.notes.is_live or self.notes.format == "audio"
        if frame_shape(like) is None or (not is_rows and stream_inputs.holds_frames(self._models[0], name, array)):
            return None
        row_shape = (array if self.notes.is_live else windows.recorded_rows(arrays)[name]).shape[1:]
        if not (rows := rows_in_frame(row_shape, like)):
            if self.notes.is_live:  # However many rows have arrived, they are not to pass for something else.
                raise binding.misfit(name, (1, *row_shape), like.open_shape)
            return None
        if rows > 1 and not self.is_cut:
            self._data.remark(
                f"Each frame takes the next {rows} rows. For frames that overlap, give --window and --hop."
            )
        self.is_cut |= rows > 1 or bool(self.notes.rate)
        return rows

    def _frames(self, first: Part, later: Iterator[Sides]) -> Iterator[Part]:
        yield first
        done = self._checked(first)[0].samples
        for sides in later:
            yield (part := first._replace(sides=sides, first_row=done, is_fresh=False))
            done += self._checked(part)[0].samples

    def _windows(self, whole: Part, later: Iterator[Sides], window: int, hop: int) -> Iterator[Part]:
        cutters = [windows.Cutter(model.entry.inputs) for model in self._models]
        if self.cutter and not self.sources.listing:
            cutters[0] = self.cutter
        lengths = {name: cutters[0].rows_waiting(name) for name in whole.sides[0]}
        part = whole._replace(first_row=-max(lengths.values()), hop=hop, window=window)
        recordings = [side if self.notes.is_live else windows.recorded_rows(side) for side in whole.sides]

        def arrivals() -> Iterator[Sides]:
            for sides in itertools.chain([recordings], later):
                lengths.update({name: lengths[name] + len(rows) for name, rows in sides[0].items()})
                yield sides
            if self._data.pad and windows.left_over(longest := max(*lengths.values(), 0), window, hop):
                starts = max(math.ceil((longest - window) / hop), 0) * hop
                missing = (starts + window - longest) * (starts < longest)
                yield [
                    {name: windows.silence(missing, rows, model.entry.inputs[name]) for name, rows in side.items()}
                    for model, side in zip(self._models, recordings, strict=True)
                ]

        for sides in arrivals():
            frames = [cutter.cut(side, window, hop) for cutter, side in zip(cutters, sides, strict=True)]
            if count := min(map(len, frames[0].values())):
                yield part._replace(sides=frames, samples=count)
                part = part._replace(first_row=part.first_row + count * hop, is_fresh=False)
        if not self._data.pad and not self.keeps_rows:
            self._account_for_rows(lengths, window, hop)

    def _account_for_rows(self, lengths: Mapping[str, int], window: int, hop: int) -> None:
        for name, length in lengths.items():
            if (rows := max(length, 0)) < window:
                raise InputError(
                    f"The recording for {name!r} has {rows} rows, fewer than a window of {window}. "
                    "Fill it with zeros, with --pad."
                )
            unused = windows.left_over(rows, window, hop)
            if self.sources.listing:
                self._left_out += unused
            elif unused:
                self._data.remark(
                    f"The last {unused} of {rows} rows for {name!r} do not fill a window, and are left out."
                )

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
        return Part(sides, part.files, count, *part[3:]), kinds

    def _require_choice(self) -> None:
        if self._calls > 1 and stream_inputs.keeps_resource_variables(self._models[0]):
            count = max(self._calls, len(self.sources))
            raise InputError(
                f"The model keeps state in variables, so these {count} samples may be one stream or separate. "
                "Use --stream to carry the state from each to the next, or --no-stream to start each afresh."
            )

    def _divide(self, kinds: Sequence[Sequence[tuple[str, Shape, np.dtype]]]) -> list[_Division]:
        sides = ({name: np.broadcast_to(np.int8(0), shape) for name, shape, _ in side} for side in kinds)
        return list(map(_frame_division if self._is_stream else _division, self._models, sides))


def _frame_division(model: Model, arrays: Arrays) -> _Division:
    divided = stream_inputs.divide_frames(model, stream_inputs.framed(model, arrays))
    return _Division(divided.count // divided.group, divided.count // divided.group, None)


def _division(model: Model, given: Arrays) -> _Division:
    try:
        arrays = binding.by_name(list(model.entry.inputs), [given], {})
    except InputError as error:
        raise InputError(f"{error}{advice.for_missing(model, given)}") from None
    divided, shapes = model.divided(arrays)
    count, group = (divided.count, divided.group) if divided else (1, 1)
    calls = math.ceil(count / group)
    if group > 1:
        can_join = not count % group or batches.rows_are_samples(model.engine.analysis, shapes)
        rows = {name: (count, *shape[1:]) for name, shape in zip(arrays, shapes, strict=True)}
        return _Division(
            count, calls, rows if can_join and not batches.open_rows(model.engine.analysis, shapes) else None
        )
    in_call = shapes[0][0] if shapes and len(shapes[0]) > 1 else 1
    return _Division(calls * max(in_call, 1), calls, {k: (calls, *x) for k, x in zip(arrays, shapes, strict=True)})


def _joined(parts: Sequence[Part]) -> Part:
    first = parts[0]
    sides = [
        {name: np.concatenate([part.sides[position][name] for part in parts]) for name in side}
        for position, side in enumerate(first.sides)
    ]
    return first._replace(sides=sides, files=[part.files[0] for part in parts])


def _padded(model: Model, arrays: Arrays) -> Arrays:
    """Each recording that is no longer than its input, as one sample."""
    padded = dict(arrays)
    for name, rows in windows.recorded_rows(arrays).items():
        like = model.entry.inputs[name]
        length = rows_in_frame(rows.shape[1:], like)
        if length and (len(rows) <= length or length == 1):
            filled = np.concatenate([rows, windows.silence(max(length - len(rows), 0), rows, like)])
            padded[name] = cut(filled, like, length, length)
    return padded


def only_sample(model: Model, data: DataSet) -> Mapping[str, Array]:
    """The inputs as they were read, for a job that takes no more than one file for each."""
    sources = Sources(data, list(model.entry.inputs))
    if sources.listing:
        raise InputError(f"This takes one file for each input, such as {sources.listing.files[0]}.")
    return Reader(model, data, sources, is_stream=False).read(next(sources.items())[1])
