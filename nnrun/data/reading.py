"""Opens a user's file and hands it to the module for its format, which is imported only then."""

import contextlib
import importlib
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast

from nnrun.data.arriving import Pipe
from nnrun.data.frames import frame_shape
from nnrun.data.sniffing import BYTES_EXAMINED, format_of, shows_format
from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import seekable_copy
from nnrun.errors import InputError
from nnrun.graph import ABSENT, Array, Operand

# Each value names a module of nnrun.data.formats.
FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".npy", ".npz"), "numpy_files"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "delimited"),
    ".json": "json_files",
    ".jsonl": "json_lines",
    ".bin": "raw",
    ".wav": "audio",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), "image"),
}
HEADERLESS_FORMATS = {"raw": "raw", "pcm": "audio"}  # By the names that a user gives.
LIVE_FORMATS = "audio", "delimited", "json_lines", "lines", "raw"
Contents = Array | dict[str, Array]


def _module(file_format: str) -> Any:
    return importlib.import_module(f"nnrun.data.formats.{file_format}")


def read_input(source: str, like: Operand, options: ReadOptions) -> Contents:
    """The array, or named arrays, in a file or in standard input ("-"). `like` is the model's input, or ABSENT."""
    with _stream(source) as stream:
        return _read_whole(source, stream, like, options)


def _read_whole(path: str, stream: IO[bytes], like: Operand, options: ReadOptions) -> Contents:
    with _seekable(path, stream, options) as (source, file_format):
        if file_format == "delimited" and _holds_text(source, like, options):
            file_format = "lines"
        elif like.is_text and file_format not in ("json_files", "json_lines", "numpy_files"):
            raise InputError(f"The input {like.name!r} takes text. Give a .txt file with a sample on each line.")
        if file_format == "json_files" and like and _module(file_format).has_several(source):
            file_format = "json_lines"
        options.notes.format = file_format
        if options.truth_columns and file_format not in ("delimited", "json_files", "lines"):
            raise InputError(
                f"There is no file {options.truth_columns}, and only a CSV file or a JSON list of records can have "
                f"its truth in a column. Give that of {source.name} as a file."
            )
        return _module(file_format).read(source, like, options)


class FileReader:
    """For any number of files of one format, for one input."""

    def __init__(self, first: str, like: Operand, options: ReadOptions) -> None:
        self._like = like
        self._options = options
        self._fitter = None
        is_image_file = _declared_format(first, options) == "image" and not is_pipe(first)
        if is_image_file and not (like.is_text or options.truth_columns):
            options.notes.format = "image"
            self._fitter = _module("image").Fitter(first, like, options)

    def read(self, path: str) -> Contents:
        return self._fitter.fit(path, _content(path)) if self._fitter else read_input(path, self._like, self._options)

    @property
    def stacks(self) -> bool:
        """Whether all files give one shape. Those are often small images, which are quicker to read together."""
        return self._fitter is not None and frame_shape(self._like) is not None

    def read_stacked(self, paths: Sequence[str]) -> Array:
        assert self._fitter
        return self._fitter.fit_all(paths, map(_content, paths))


def _content(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise _unreadable(path, error) from None


def is_pipe(path: str) -> bool:
    """Or a terminal, or a serial port."""
    with contextlib.suppress(OSError, ValueError):
        return path == "-" or stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)
    return False


def read_live(path: str, like: Operand, options: ReadOptions) -> Iterator[Contents]:
    """A pipe's rows as they arrive, or all of it at once if its format does not divide. The notes say which."""
    for file_format in LIVE_FORMATS:  # Or the first frame would wait for that.
        _module(file_format)
    with _stream(path) as stream:
        pipe = Pipe(stream)
        source = Source(_name(path), cast(IO[bytes], pipe), is_live=True)
        declared = _declared_format(path, options)
        start = pipe.peek(bool if declared else shows_format)
        file_format = declared or format_of(start[:BYTES_EXAMINED])
        if file_format == "json_files" and _module(file_format).is_whole_line(pipe.peek(lambda seen: b"\n" in seen)):
            file_format = "json_lines"
        if file_format == "delimited" and like.is_text:
            file_format = "lines"
        module = _module(file_format)
        if not start or file_format not in LIVE_FORMATS or not module.divides(start, like, options):
            yield _read_whole(path, source.file, like, options)
            return
        options.notes.format = file_format
        options.notes.is_live = True
        pipe.waiting = options.waiting
        yield from module.arrivals(source, like, options)


def _holds_text(source: Source, like: Operand, options: ReadOptions) -> bool:
    if not like.is_text and not options.may_be_text:
        return False
    from nnrun.data.formats import lines

    if options.columns:  # Token numbers take many.
        return like.is_text or (len(options.columns) == 1 and not re.fullmatch(r"\d+-\d+", options.columns[0]))
    if not like.is_text and lines.holds_numbers(source):
        return False
    if Path(source.name).suffix.lower() in (".csv", ".tsv") and not options.truth_columns:
        raise InputError(f"Say which column of {source.name} has the text, with --columns.")
    return True


def format_by_suffix(path: str) -> str | None:
    return FORMAT_BY_SUFFIX.get(path[path.rfind(".") :].lower())


def _declared_format(path: str, options: ReadOptions) -> str | None:
    return HEADERLESS_FORMATS.get(options.input_format or "") or format_by_suffix(path)


def read_arrays(path: Path | str, names: tuple[str, ...] = ()) -> Contents:
    """The arrays in a file such as `output_writer` writes. If it has any of `names`, others may be left out."""
    with opened(str(path)) as (source, file_format):
        if file_format == "delimited":
            return _module(file_format).read_outputs(source)
        if file_format not in ("numpy_files", "json_files"):
            raise InputError(f"{source.name} is not a file of arrays. Give a .npy, .npz, .json or .csv file.")
        return _module(file_format).read(source, ABSENT, ReadOptions(names=names))


@contextlib.contextmanager
def opened(path: str, usual: str | None = None) -> Iterator[tuple[Source, str]]:
    """And its format, which is the `usual` one if the name does not tell."""
    with _stream(path) as stream, _seekable(path, stream, ReadOptions(), usual) as found:
        yield found


def _name(path: str) -> str:
    return "standard input" if path == "-" else path


def _unreadable(path: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {_name(path)}: {error.strerror or error}.")


@contextlib.contextmanager
def _stream(path: str) -> Iterator[IO[bytes]]:
    if path == "-" and sys.stdin is None:
        raise InputError("Cannot read standard input: it is closed.")
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
            yield stream
    except OSError as error:
        raise _unreadable(path, error) from None


@contextlib.contextmanager
def _seekable(
    path: str, stream: IO[bytes], options: ReadOptions, usual: str | None = None
) -> Iterator[tuple[Source, str]]:
    name = _name(path)
    is_copied = path == "-" or not stream.seekable()
    with seekable_copy(stream) if is_copied else contextlib.nullcontext(stream) as file:
        start = file.read(BYTES_EXAMINED)
        file.seek(0)
        if not start:
            raise InputError(f"There is nothing in {name}. Check the step that produced it.")
        file_format = _declared_format(path, options) or (format_of(start) if is_copied else usual)
        if not file_format:
            raise InputError(
                f"Cannot tell the format of {name}. Its name must end in one of {', '.join(FORMAT_BY_SUFFIX)}."
            )
        yield Source(name, file), file_format
