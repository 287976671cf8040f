"""JSON lines: a row or a frame on each line, such as nnrun writes for a stream."""

import io
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnrun.data.arriving import Lines
from nnrun.data.formats import json_files
from nnrun.data.frames import frame_shape
from nnrun.data.source import ReadOptions, Source
from nnrun.data.table import as_samples
from nnrun.errors import InputError
from nnrun.graph import Array, Operand
from nnrun.runtime import samples


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    pieces = list(arrivals(source, like, options))
    if not pieces:
        raise InputError(f"{source.name} holds no values. Check the step that produced it.")
    if len({(piece.shape[1:], piece.dtype.kind == "O") for piece in pieces}) != 1:
        raise InputError(f"The lines of {source.name} must all hold values of one shape, unless they feed a stream.")
    rows = np.concatenate(pieces)
    return as_samples(rows, like, options) if rows.ndim == 2 else rows


def divides(start: bytes, like: Operand, options: ReadOptions) -> bool:
    return True


def arrivals(source: Source, like: Operand, options: ReadOptions) -> Iterator[Array]:
    source.require_input(like)
    lines = Lines(source)
    keys: list[str] = []
    are_rows = bool(options.window) or frame_shape(like) is not None  # Or joining two lines could make one frame.
    while lines.wait():
        numbered = zip(itertools.count(lines.count + 1), lines.take())
        found = [_rows(source.name, n, x, keys, like, options) for n, x in numbered if x.strip()]
        if are_rows:
            for _, alike in itertools.groupby(found, lambda rows: (rows.shape[1:], rows.dtype)):
                yield np.concatenate(list(alike))
        else:
            yield from found


def _rows(name: str, number: int, line: str, keys: list[str], like: Operand, options: ReadOptions) -> Array:
    """`keys` gets the first record's, whose order holds for all."""
    document = json_files.parse(Source(name, io.BytesIO(line.encode())), number)
    where = f"{name}, line {number}"
    for_line = replace(options, as_recording=True, remark=str)
    if isinstance(document, dict) and not any(isinstance(value, dict | list) for value in document.values()):
        keys[:] = keys or document
        if not options.columns and document.keys() != set(keys):
            raise InputError(f"{where}: the keys are not those of the first line. Pick some with --columns.")
        document = [{key: document[key] for key in keys if key in document}]
    found = json_files.contents(Source(where, io.BytesIO()), document, like, for_line)
    if isinstance(found, dict):
        if len(found) != 1:
            raise InputError(
                f"{where} has {', '.join(found)}, and the model takes one. If nnrun wrote it, add -o NAME=- there."
            )
        (found,) = found.values()
    return _as_rows(found, like, options)


def _as_rows(found: Array, like: Operand, options: ReadOptions) -> Array:
    """A line holds frames if the input takes it as it is. Otherwise it is one row, or several."""
    frame = frame_shape(like)
    if not options.window and found.size and samples.holds_samples(found.shape, like):
        if frame is not None:
            return found.reshape(-1, math.prod(frame)) if not found.size % math.prod(frame) else found
        if options.notes.is_live and found.ndim > 1:
            return found
    steps = found.squeeze()
    if steps.ndim < 2:
        values = math.prod(frame or filter(None, like.open_shape))
        has_one_channel = bool(options.window) and values == (1 if frame is None else options.window)
        return steps.reshape(-1, 1) if has_one_channel else steps.reshape(1, -1)
    return steps if frame is not None or options.window else found[None]
