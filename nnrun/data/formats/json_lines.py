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
    while lines.wait():
        numbered = zip(itertools.count(lines.count + 1), lines.take())
        found = [_rows(source.name, n, x, keys, like, options) for n, x in numbered if x.strip()]
        for _, alike in itertools.groupby(found, lambda rows: (rows.shape[1:], rows.dtype)):
            yield np.concatenate(list(alike))


def _rows(name: str, number: int, line: str, keys: list[str], like: Operand, options: ReadOptions) -> Array:
    """`keys` gets the first record's, whose order holds for all."""
    document = json_files.parse(Source(name, io.BytesIO(line.encode())), number)
    where = f"{name}, line {number}"
    as_rows = replace(options, as_recording=True, remark=str)
    if isinstance(document, dict) and not any(isinstance(value, dict | list) for value in document.values()):
        keys[:] = keys or document
        if not options.columns and document.keys() != set(keys):
            raise InputError(f"{where}: the keys are not those of the first line. Pick some with --columns.")
        document = [{key: document[key] for key in keys if key in document}]
    found = json_files.contents(Source(where, io.BytesIO()), document, like, as_rows)
    if isinstance(found, dict):
        if len(found) != 1:
            raise InputError(
                f"{where} has {', '.join(found)}, and the model takes one. If nnrun wrote it, add -o NAME=- there."
            )
        (found,) = found.values()
    frame = frame_shape(like)
    if frame is not None and not options.window and found.size and samples.holds_samples(found.shape, like):
        return found.reshape(-1, math.prod(frame)) if not found.size % math.prod(frame) else found
    steps = found.squeeze()
    if steps.ndim < 2:
        return steps.reshape(1, -1)
    return steps if frame is not None or options.window else found[None]
