"""Makes samples of what was read: by windows, by a stream's frames, or by padding."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from nnrun.data.frames import cut, frame_shape, may_be_sound, rows_in_frame
from nnrun.data.source import Notes
from nnrun.errors import InputError
from nnrun.graph import Array, Shape
from nnrun.jobs import stream_inputs, windows
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.datasets.part import Arrays, Part, Sides, into_frames
from nnrun.runtime import binding, samples
from nnrun.runtime.model import Model


class Recordings:
    def __init__(self, models: Sequence[Model], data: DataSet, notes: Notes, is_stream: bool, is_many: bool) -> None:
        self._models = models
        self._data = data
        self._notes = notes
        self._is_stream = is_stream
        self._is_many = is_many
        self._left_out = 0
        self.are_cut = bool(data.window)  # Whether samples are windows, and not a file's own rows.
        self.cutter: windows.Cutter | None = None  # A stream's own, which holds rows from before.
        self.keeps_rows = False  # Whether those that fill no window stay in it for later.

    def parts(self, whole: Part, later: Iterator[Sides]) -> Iterable[Part]:
        """Of one file. `later` is what a live one has yet to give."""
        data = self._data
        if data.window or data.pad or self._is_stream:
            for model, side in zip(self._models, whole.sides, strict=True):
                stream_inputs.framed(model, side)  # It refuses a name that is no input's.
        if not data.window and self.cutter and any(map(len, self.cutter.unused_rows.values())):
            whole = whole._replace(sides=[_continuing(self.cutter, whole.sides[0])])
        if window := data.window or self._rows_in_frame(whole.sides[0]):
            return self._windows(whole, later, window, data.hop or window)
        if self._notes.is_live:
            (name,) = whole.sides[0]
            has_frames = frame_shape(self._models[0].entry.inputs[name]) is None
            return self._frames(whole, later) if has_frames else [self._only_frame(whole, later)]
        return [whole._replace(sides=list(map(_padded, self._models, whole.sides))) if data.pad else whole]

    def conclude(self) -> None:
        if self._left_out:
            self._data.remark(f"In all, {self._left_out:,} rows at the files' ends fill no window, and are left out.")

    def _rows(self, arrays: Arrays) -> Arrays:
        return windows.recorded_rows(arrays, may_have_batch=not self._notes.is_live)

    def _rows_in_frame(self, arrays: Arrays) -> int | None:
        """A stream cuts a recording into frames of the input's own length, unless it is frames already."""
        notes = self._notes
        if not self._is_stream or len(arrays) != 1 or notes.format == "image":
            return None
        ((name, array),) = arrays.items()
        like = self._models[0].entry.inputs[name]
        is_sound = notes.format == "audio"
        is_rows = notes.is_live or is_sound or bool(self.cutter and self.cutter.rows_waiting(name))
        if not is_rows and stream_inputs.holds_frames(self._models[0], name, array):
            return None
        rows = rows_in_frame(self._rows(arrays)[name].shape[1:], like)
        if not rows or (is_sound and not may_be_sound(like)):
            return None
        if rows > 1 and not self.are_cut:
            what = "samples of sound, as they are" if is_sound else "rows"
            self._data.remark(f"Each frame takes the next {rows} {what}. For an overlap, give --window and --hop.")
        self.are_cut |= rows > 1 or bool(notes.rate)
        return rows

    def _only_frame(self, first: Part, later: Iterator[Sides]) -> Part:
        """Live rows that make no frames may still be a lone column of just one, as a file may."""
        ((name, rows),) = first.sides[0].items()
        like = self._models[0].entry.inputs[name]
        frame = frame_shape(like) or ()
        size = math.prod(frame)
        while rows.shape[1:] == (1,) and len(rows) <= size and (sides := next(later, None)):
            rows = np.concatenate([rows, sides[0][name]])
        if rows.shape != (size, 1):  # However many have arrived, they are not to pass for something else.
            raise binding.misfit(name, rows.shape, like.open_shape)
        return first._replace(sides=[{key: rows.reshape(frame) for key in x} for x in first.sides])

    def _frames(self, first: Part, later: Iterator[Sides]) -> Iterator[Part]:
        done = 0
        for sides in itertools.chain([first.sides], later):
            yield first._replace(sides=sides, first_row=done, is_fresh=not done)
            done += into_frames(self._models[0], sides[0]).samples

    def _windows(self, whole: Part, later: Iterator[Sides], window: int, hop: int) -> Iterator[Part]:
        cutters = [windows.Cutter(model.entry.inputs) for model in self._models]
        if self.cutter and not self._is_many:
            cutters[0] = self.cutter
        lengths = {name: cutters[0].rows_waiting(name) for name in whole.sides[0]}
        part = whole._replace(first_row=-max(lengths.values()), hop=hop, window=window)

        def arrivals() -> Iterator[Sides]:
            for sides in itertools.chain([whole.sides], later):
                rows = list(map(self._rows, sides))
                lengths.update({name: lengths[name] + len(x) for name, x in rows[0].items()})
                self._require_alike(lengths, window, hop)
                yield rows
            if self._data.pad and (missing := _rows_missing(max(*lengths.values(), 0), window, hop)):
                yield [
                    {name: windows.silence(missing, x, model.entry.inputs[name]) for name, x in side.items()}
                    for model, side in zip(self._models, rows, strict=True)
                ]

        for sides in arrivals():
            frames = [cutter.cut(side, window, hop) for cutter, side in zip(cutters, sides, strict=True)]
            if count := min(map(len, frames[0].values())):
                yield part._replace(sides=frames, samples=count)
                part = part._replace(first_row=part.first_row + count * hop, is_fresh=False)
        if not self._data.pad and not self.keeps_rows:
            self._account_for_rows(lengths, frames[0], window, hop)

    def _require_alike(self, lengths: Mapping[str, int], window: int, hop: int) -> None:
        counts = {n if self._data.pad else max((n - window) // hop, -1) for n in lengths.values()}
        if len(counts) > 1:
            found = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
            raise InputError(f"The recordings differ in their number of rows: {found}. Cut them to one length.")

    def _account_for_rows(self, lengths: Mapping[str, int], frames: Arrays, window: int, hop: int) -> None:
        for name, length in lengths.items():
            if (rows := max(length, 0)) < window:
                would_fit = samples.holds_samples((1, *frames[name].shape[1:]), self._models[0].entry.inputs[name])
                raise InputError(
                    f"The recording for {name!r} has {rows} rows, fewer than a window of {window}."
                    + " Fill it with zeros, with --pad." * would_fit
                )
            unused = windows.left_over(rows, window, hop)
            if self._is_many:
                self._left_out += unused
            elif unused:
                self._data.remark(
                    f"The last {unused} of {rows} rows for {name!r} do not fill a window, and are left out."
                )


def _continuing(cutter: windows.Cutter, arrays: Arrays) -> Arrays:
    """A table of just one frame has been read as that frame, but its rows must follow those that wait."""

    def as_rows(array: Array, row_shape: Shape) -> Array:
        return array.reshape(-1, *row_shape) if math.prod(row_shape) == 1 and array.size in array.shape else array

    return {name: as_rows(x, cutter.unused_rows.get(name, x).shape[1:]) for name, x in arrays.items()}


def _rows_missing(length: int, window: int, hop: int) -> int:
    """From a last window, which starts within the recording and covers its end."""
    start = max(math.ceil((length - window) / hop), 0) * hop
    return start + window - length if start < length else 0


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
