"""Writes a run's results to the files that the user names."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from nnrun import data
from nnrun.data.listing import Listing
from nnrun.data.source import ORIGIN_NAMES
from nnrun.data.writing import WriteOptions, writer_format
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.inference import Result

EACH_FILE = "*"  # In the name of an output file, it stands for each input file's.


def origin_columns(origins: Origins, rows: int | None, taken: Collection[str]) -> dict[str, Array]:
    """For each sample, or for each of that many rows. An output of the same name comes first."""
    columns = {
        ORIGIN_NAMES[key]: np.array(x, "T" if key == "file" else None) for key, x in origins.fields(rows).items()
    }
    return {name: column for name, column in columns.items() if name not in taken}


def named_after(path: str, parts: Sequence[str]) -> str:
    """The output file for an input file, which has these folders and this name."""
    folder, name = os.path.split(path)
    return os.path.join(folder, name.replace(EACH_FILE, os.path.splitext("-".join(parts))[0]))


def sound_rate(result: Result, given: int | None) -> int:
    """Of results that are played one after another."""
    origins = result.origins
    if not origins.rate:
        if not given:
            raise InputError("No recording tells the rate of the sound to be written. Give it with --sample-rate.")
        return given
    if origins.span == 1 == origins.hop and "seconds" not in origins.shown:
        return origins.rate
    from nnrun.data.formats.audio import channels_in

    (output,) = _as_sound(result).values()
    frames = output.size // channels_in(output.shape) // len(origins.files)
    if frames != origins.hop != origins.span:
        raise InputError(
            f"The windows are {origins.hop} apart, but each gives {frames} values, so they do not join into one sound. "
            "Write them as .npy, and overlap them as the model was trained."
        )
    return round(origins.rate * frames / origins.hop)


def _as_sound(result: Result) -> dict[str, Array]:
    """A last axis of 2 is stereo, unless it is all that a window gives for a hop of 2. Then it is time."""
    origins = result.origins
    return {
        name: x.reshape(-1) if origins.hop == 2 and x.size == 2 * len(origins.files) else x
        for name, x in result.outputs.items()
    }


class OutputFile:
    """One output, or all of them if `name` is empty. The file is drafted once this is closed without an exception."""

    def __init__(
        self, name: str, path: str, listing: Listing | None, options: WriteOptions, drafts: data.Drafts
    ) -> None:
        self._name = name
        self._path = path
        self._listing = listing
        self._options = options
        self._drafts = drafts
        self._format = writer_format(Path(path))
        self.is_for_each = bool(listing) and EACH_FILE in os.path.basename(path)
        self._open = contextlib.ExitStack()
        self._writer: data.OutputWriter | None = None
        self._file = ""
        self._rate = options.rate

    def paths(self) -> Iterable[Path]:
        return map(self._path_for, self._listing.files if self._listing and self.is_for_each else [""])

    def _path_for(self, file: str) -> Path:
        if not (self._listing and self.is_for_each):
            return Path(self._path)
        return Path(named_after(self._path, self._listing.parts(file)))

    def __enter__(self) -> "OutputFile":
        return self

    def __exit__(self, *failure: object) -> None:
        self._open.__exit__(*failure)  # type: ignore[arg-type]

    def append(self, result: Result) -> None:
        chosen = {self._name: result.outputs[self._name]} if self._name else result.outputs
        result = dataclasses.replace(result, outputs=chosen)
        for piece in result.by_file() if self.is_for_each else [result]:
            block = _as_sound(piece) if self._format == "audio" else {**piece.outputs, **self._origins(piece)}
            if self._writer is None or (self.is_for_each and piece.origins.files[0] != self._file):
                self._start(piece.origins.files[0], list(block), piece)
            if self._format == "audio" and len(chosen) == 1 and sound_rate(piece, self._options.rate) != self._rate:
                raise InputError(
                    f"The recordings for {self._path} differ in their rates. Choose one with --sample-rate."
                )
            assert self._writer
            self._writer.append(block)

    def finish(self, names: Sequence[str], rate: int) -> None:
        """A stream whose rows have filled no window yet still writes its file. `rate` is its recording's."""
        if self._writer is None and not self.is_for_each:
            self._rate = self._rate or rate
            self._start("", [self._name] if self._name else names, None)

    def _start(self, file: str, names: Sequence[str], first: Result | None) -> None:
        self._open.close()
        self._file = file
        if self._format == "audio" and first and len(names) == 1:
            self._rate = sound_rate(first, self._options.rate)
        options = dataclasses.replace(self._options, rate=self._rate)
        self._writer = self._open.enter_context(data.output_writer(self._path_for(file), names, self._drafts, options))

    def _origins(self, result: Result) -> Mapping[str, Array]:
        """Only where several files share one, because programs rely on the columns that one file's results have."""
        if not self._listing or self.is_for_each or self._format not in ("delimited", "json_files", "numpy_files"):
            return {}
        if self._path.lower().endswith(".npy"):
            return {}
        rows = len(np.atleast_1d(next(iter(result.outputs.values())))) if self._format == "delimited" else None
        return origin_columns(result.origins, rows, result.outputs)


def protect(written: Iterable[Path], read: Iterable[str | Path]) -> None:
    """Before any work: all that is to be written can be, and replaces nothing else that the command names."""
    paths = list(written)
    taken = set(map(os.path.realpath, read)) if any(path.exists() for path in paths) else set()
    for path in paths:
        if (real := os.path.realpath(path)) in taken:
            raise InputError(f"Writing {path} would replace another file of this command. Choose a new name.")
        taken.add(real)
    for _, alike in itertools.groupby(paths, lambda path: path if path.exists() else path.parent):
        data.require_writable(next(alike))
