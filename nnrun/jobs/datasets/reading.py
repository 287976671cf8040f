"""Reads a data set's files as the arrays that a model takes, and its twin."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnrun.data import reading
from nnrun.data.frames import frame_shape
from nnrun.data.reading import Contents
from nnrun.data.source import NO_TRUTH, Notes, ReadOptions, TruthColumns
from nnrun.errors import InputError
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import ABSENT, Array, Operand
from nnrun.jobs.datasets.dataset import DataSet, Sources, column_names
from nnrun.jobs.datasets.part import Arrays
from nnrun.ops.quantization import dequantize
from nnrun.runtime import binding
from nnrun.runtime.model import Model, readable_metadata


class Reader:
    def __init__(
        self, model: Model, data: DataSet, sources: Sources, is_stream: bool, truth_columns: TruthColumns = NO_TRUTH
    ) -> None:
        self._model = model
        self._data = data
        self._sources = sources
        self._is_stream = is_stream
        self._said = set[str]()
        self._files: Sequence[str] = ()
        likes = model.entry.inputs
        self.names = [name or (next(iter(likes)) if len(likes) == 1 else "") for name, _ in sources.paths]
        self._may_be_text = len(self.names) == 1 and model.takes_tokens
        self._options = [self._options_for(model, name) for name in self.names]
        if self._options:
            self._options[0] = dataclasses.replace(self._options[0], truth_columns=truth_columns)
        self._readers: dict[tuple[Model, int], reading.FileReader] = {}
        self.notes = self._options[0].notes if self._options else Notes()  # On the first path.

    def _remark(self, text: str) -> None:
        """What holds for many files is said of the first."""
        general = functools.reduce(lambda rest, file: rest.replace(file, ""), self._files, text)
        if general not in self._said:
            self._said.add(general)
            self._data.remark(text)

    def _options_for(self, model: Model, name: str) -> ReadOptions:
        data = self._data
        likes = model.entry.inputs
        like = likes.get(name, ABSENT)
        wanted = (name,) if name else tuple(likes)

        @functools.cache
        def declared() -> TensorMetadata:
            return (readable_metadata(model, self._remark) if data.sample_rate else model.metadata).of(like)

        return ReadOptions(
            column_names(data.columns),
            data.pixel_range,
            as_recording=bool(data.window) or (data.pad and frame_shape(like) is not None),
            as_frames=self._is_stream,
            window=data.window,
            input_format=data.input_format,
            header=data.header,
            sample_rate=data.sample_rate,
            may_be_text=self._may_be_text,
            names=wanted,
            text_names=tuple(name for name in wanted if likes[name].is_text or self._may_be_text),
            declared=declared,
            quantized_as=model.engine.analysis.quantized_inside.get(like),
            remark=self._remark,
            waiting=data.waiting,
        )

    def _reader(self, model: Model, position: int, name: str, file: str) -> reading.FileReader:
        if (model, position) not in self._readers:
            like = model.entry.inputs.get(name, ABSENT)
            if reading.format_by_suffix(file) in ("audio", "delimited"):
                stated = readable_metadata(model).of(like)
                if any(stated.mean) or set(stated.deviation) - {1}:
                    self._remark(
                        f"The model declares a mean and a deviation, and {file} is taken as already normalised by them."
                    )
            options = self._options[position] if model is self._model else self._options_for(model, name)
            self._readers[model, position] = reading.FileReader(file, like, options)
        return self._readers[model, position]

    @property
    def may_be_live(self) -> bool:
        paths = self._sources.paths
        is_alone = len(paths) == 1 and bool(self.names[0]) and not self._sources.arrays
        return self._is_stream and is_alone and reading.is_pipe(paths[0][1])

    def arrivals(self, files: Sequence[str]) -> Iterator[Arrays]:
        """An item's arrays: once, or for a live stream piece by piece."""
        if not self.may_be_live:
            return iter([self.read(files)])
        found = reading.read_live(files[0], self._model.entry.inputs[self.names[0]], self._options[0])
        return (self._by_input(self.names[0], files[0], contents) for contents in found)

    def read(self, files: Sequence[str]) -> Arrays:
        self._files = files
        given = {name: binding.as_array(name, value) for name, value in self._sources.arrays.items()}
        if not files and not given:
            self._data.remark("No input given; using seeded random data.")
            return self._model.random_inputs()
        for position, (name, file) in enumerate(zip(self.names, files, strict=True)):
            try:
                found = self._by_input(name, file, self._reader(self._model, position, name, file).read(file))
            except binding.MisfitError as error:
                error.name = name
                raise
            if given and (twice := given.keys() & found.keys()):
                raise InputError(f"The input {min(twice)!r} is given twice.")
            given |= found
        return given

    @property
    def stacks(self) -> bool:
        """Whether the items after the first can be read together."""
        is_alone = len(self.names) == 1 and not self._sources.arrays
        return is_alone and bool(self._readers) and all(reader.stacks for reader in self._readers.values())

    def read_stacked(self, files: Sequence[str], twins: Sequence[Model]) -> list[Arrays]:
        """For the model and for each twin, with an axis for the files in front."""
        (name,) = self.names
        ours = self._readers[self._model, 0].read_stacked(files)
        sides = [{name: ours}]
        for twin in twins:
            theirs = twin_names(self._model, twin)[name]
            own = self._readers.get((twin, 0))
            likes = self._model.entry.inputs[name], twin.entry.inputs[theirs]
            sides.append({theirs: own.read_stacked(files) if own else _same_values(ours, *likes)})
        return sides

    def _by_input(self, name: str, file: str, found: Contents) -> Arrays:
        if self._may_be_text:
            arrays = list(found.values()) if isinstance(found, dict) else [found]
            if len(arrays) == 1 and binding.starts_with_text(arrays[0]):
                return self._model.tokenise(arrays[0])
        if not isinstance(found, dict):
            if not name:
                takes = ", ".join(self._model.entry.inputs)
                raise InputError(f"Say which input {file} is for, as -i NAME={file}. The model takes {takes}.")
            return {name: found}
        if not name:
            return found
        if name not in found and len(found) != 1:
            raise InputError(f"{file} has no array {name!r}. It has {', '.join(found) or 'none'}.")
        return {name: found.get(name, next(iter(found.values())))}

    def for_twin(self, twin: Model, files: Sequence[str], ours: Mapping[str, Array]) -> Arrays:
        """The same real values, except for images and recordings that the twin takes in another form."""
        names = twin_names(self._model, twin)
        likes = self._model.entry.inputs
        theirs = {names[x]: _same_values(ours[x], likes[x], twin.entry.inputs[names[x]]) for x in ours if x in names}
        for position, (name, file) in enumerate(zip(self.names, files, strict=True)):
            if name and ((twin, position) in self._readers or self._takes_otherwise(twin, name, names[name], file)):
                theirs[names[name]] = np.asarray(self._reader(twin, position, names[name], file).read(file))
        return theirs

    def _takes_otherwise(self, twin: Model, name: str, twin_name: str, file: str) -> bool:
        if reading.format_by_suffix(file) not in ("audio", "image"):
            return False
        likes = self._model.entry.inputs[name], twin.entry.inputs[twin_name]
        ours = readable_metadata(self._model, str).of(likes[0]).preparation
        theirs = readable_metadata(twin).of(likes[1]).preparation
        forms = {(x.shape[1:], x.dtype if x.dtype.kind in "iu" and not x.is_quantized else None) for x in likes}
        return len(forms) > 1 or (any(theirs) and theirs != ours)


def twin_names(model: Model, twin: Model) -> dict[str, str]:
    """For each of the model's inputs, the twin's."""
    ours = list(model.entry.inputs)
    theirs = list(twin.entry.inputs)
    if len(ours) == len(theirs) == 1:
        return {ours[0]: theirs[0]}
    if set(ours) != set(theirs):
        raise InputError(f"The models' inputs differ: {', '.join(ours)} against {', '.join(theirs)}.")
    return {name: name for name in ours}


def _same_values(array: Array, like: Operand, twin: Operand) -> Array:
    """An array of a quantised input's own type holds stored values, which are not the twin's."""
    if (like.dtype, like.quantization) == (twin.dtype, twin.quantization):
        return array
    if like.is_quantized and array.dtype == like.dtype:
        return dequantize(array, like)
    return array.astype(np.float32) if twin.is_quantized and array.dtype == twin.dtype else array
