"""Writes outputs, in the format that a file's name asks for."""

import contextlib
import functools
import importlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nnrun.data.drafts import Drafts, reporting_failure, require_writable
from nnrun.data.storage import Spool, TextSpool, scratch_file
from nnrun.errors import InputError
from nnrun.graph import Array, format_shape
from nnrun.records import frozen

# The module of nnrun.data.formats, and the function in it.
WRITER_BY_SUFFIX = {
    ".npy": ("numpy_files", "write_npy"),
    ".npz": ("numpy_files", "write_npz"),
    ".csv": ("delimited", "write_csv"),
    ".tsv": ("delimited", "write_tsv"),
    ".json": ("json_files", "write"),
    ".wav": ("audio", "write"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), ("image", "write")),
}


@frozen()
class WriteOptions:
    rate: int | None = None  # Of a sound.
    pixel_range: tuple[float, float] | None = None  # The values of black and of white.


def writer_format(path: Path) -> str:
    if path.suffix.lower() not in WRITER_BY_SUFFIX:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(WRITER_BY_SUFFIX)}.")
    return WRITER_BY_SUFFIX[path.suffix.lower()][0]


class OutputWriter:
    """Collects blocks of outputs on disk. Most formats need the final shapes before they can write any value."""

    def __init__(self, path: Path, spools: dict[str, Spool]) -> None:
        self._path = path
        self._spools = spools

    def append(self, block: Mapping[str, Array]) -> None:
        for name, spool in self._spools.items():
            array = block[name]
            if array.dtype.kind == "T" and not isinstance(spool, TextSpool):
                spool = self._spools[name] = TextSpool(spool)
            if not spool.accepts(array):
                raise InputError(
                    f"Cannot write {self._path}: the output {name!r} changes from {spool.dtype}"
                    f"{format_shape(spool.shape)} to {array.dtype}{format_shape(array.shape)}, "
                    "so its results cannot be joined. Run the samples one at a time."
                )
            with reporting_failure(self._path):
                spool.append(array)
        is_table = self._path.suffix.lower() in (".csv", ".tsv")
        if is_table and len({spool.rows for spool in self._spools.values()}) > 1:
            counts = ", ".join(f"{name!r} has {spool.rows}" for name, spool in self._spools.items())
            raise InputError(
                f"Cannot write {self._path}: the outputs differ in their number of rows ({counts}). Use .npz or .json."
            )


@contextlib.contextmanager
def output_writer(
    path: Path, names: Sequence[str], drafts: Drafts, options: WriteOptions | None = None
) -> Iterator[OutputWriter]:
    """Joins the appended blocks on axis 0, and drafts the file if the `with` block ends without an exception."""
    suffix = path.suffix.lower()
    module = writer_format(path)
    if len(names) != 1 and (suffix == ".npy" or module in ("audio", "image")):
        raise InputError(
            f"A {suffix} file holds one array, but the model has {len(names)} outputs. "
            f"Use .npz, or choose one with -o NAME={path}."
        )
    write = getattr(importlib.import_module(f"nnrun.data.formats.{module}"), WRITER_BY_SUFFIX[suffix][1])
    options = options or WriteOptions()
    if module == "audio":
        write = functools.partial(write, rate=options.rate)
    elif module == "image":
        write = functools.partial(write, suffix=suffix, pixel_range=options.pixel_range)
    stack = contextlib.ExitStack()
    try:
        require_writable(path)
        with reporting_failure(path):  # Spools lie beside the result, because /tmp is often in memory.
            spools = {name: Spool(stack.enter_context(scratch_file(path.parent))) for name in names}
        yield OutputWriter(path, spools)
        with drafts.file(path) as file:
            write(file, spools)
    finally:
        with contextlib.suppress(OSError):  # On a full disk, closing fails again and would hide the first error.
            stack.close()
