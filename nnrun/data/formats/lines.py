"""Text for a model that takes it: a sample on each line, or in each cell of a table's column."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np

from nnrun.data.arriving import Lines
from nnrun.data.formats.delimited.rows import DECLARED_DELIMITER
from nnrun.data.frames import frame_shape
from nnrun.data.source import Cells, ReadOptions, Source
from nnrun.data.table import features_and_truth
from nnrun.errors import InputError
from nnrun.graph import Array, Operand

_ROW_OF_NUMBERS = re.compile(r"[-+\d.,;|eE\s]*")


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    lines = Lines(source).rest()
    while lines and not lines[-1].strip():
        lines.pop()
    # Any other blank line is a sample, so that the results line up with the file.
    samples = _column(source, "\n".join(lines), options) if options.columns or options.truth_columns else lines
    return np.array(samples, object)


def divides(start: bytes, like: Operand, options: ReadOptions) -> bool:
    return frame_shape(like) is not None and not options.columns and not options.truth_columns


def arrivals(source: Source, like: Operand, options: ReadOptions) -> Iterator[Array]:
    lines = Lines(source)
    while lines.wait():
        yield np.array(lines.take(), object)


def holds_numbers(source: Source) -> bool:
    """Token numbers, but for comments, and a header above several columns."""
    rows = [line for line in Lines(source, "replace").rest() if line.strip() and not line.startswith("# ")]
    source.file.seek(0)
    counts = [len(re.findall(r"\d+", row)) if _ROW_OF_NUMBERS.fullmatch(row) else 0 for row in rows]
    return min(counts, default=0) > 0 or min(counts[1:], default=0) > 1


def _column(source: Source, text: str, options: ReadOptions) -> list[str]:
    """Words are no different from names, so the table has a header unless the user says otherwise."""
    rows, delimiter = _rows(source, text)
    header = [] if options.header is False or not rows else [name.strip() for name in rows.pop(0)]
    widths = set(map(len, filter(None, [header, *rows])))
    if not rows or len(widths) > 1:
        raise InputError(
            f"{source.name} needs rows that all have as many cells as its first. "
            "Delete any title above the header, and quote text that has commas."
        )
    columns, truth = features_and_truth(source.name, options, header, widths.pop())
    if len(columns) != 1:
        raise InputError(f"The model takes one text, not {len(columns)} columns. Pick one with --columns.")
    if truth:
        kept = [[row[column] for row in rows] for column in truth]
        names = [header[column] for column in truth] if header else []
        options.notes.truth = Cells(source.name, kept, range(1, len(rows) + 1), "record", delimiter, names)
    return [row[columns[0]] for row in rows]


def _rows(source: Source, text: str) -> tuple[list[list[str]], str]:
    """And the delimiter. Unlike a table of numbers, text has no comments, and spaces never part its cells."""
    first, _, rest = text.partition("\n")
    declared = DECLARED_DELIMITER.fullmatch(first)
    delimiter = declared[1] if declared else max(",\t;", key=first.count)
    text = rest if declared else text
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        if delimiter != "\t":
            line = reader.line_num + bool(declared)
            raise InputError(f"{source.name}, line {line}: not a row of a table ({error}).") from None
        rows = [line.split("\t") for line in text.split("\n") if line]  # Many exporters quote nothing between tabs.
    is_one_column = max(map(len, rows), default=0) <= 1
    return [row or [""] for row in rows if is_one_column or any(map(str.strip, row))], delimiter
