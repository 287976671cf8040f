"""Outputs as a table: a row for each index of axis 0, and a column such as `name[2][0]` for each other position."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np

from nnrun.data.formats.delimited.cells import TEXT_MARK, is_plain_name
from nnrun.data.formats.delimited.layout import open_table
from nnrun.data.formats.delimited.numbers import read_numbers
from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import Spool, rows_per_piece
from nnrun.data.table import features_and_truth
from nnrun.errors import InputError
from nnrun.graph import Array, Shape

LONGEST_PREAMBLE = 1 << 12  # Bytes of comments above a golden's first number.


def write_csv(file: IO[bytes], outputs: Mapping[str, Spool]) -> None:
    _write(file, outputs, ",")


def write_tsv(file: IO[bytes], outputs: Mapping[str, Spool]) -> None:
    _write(file, outputs, "\t")


def _write(file: IO[bytes], outputs: Mapping[str, Spool], delimiter: str) -> None:
    file.write(header_line({name: spool.shape[1:] for name, spool in outputs.items()}, delimiter).encode())
    rows = rows_per_piece(sum(spool.row_size for spool in outputs.values()))
    for pieces in zip(*(spool.pieces(rows) for spool in outputs.values()), strict=True):
        file.write(value_lines(pieces, delimiter).encode())


def header_line(row_shapes: Mapping[str, Shape], delimiter: str = ",") -> str:
    return _lines([[cell for name, shape in row_shapes.items() for cell in _headings(_inert(name), shape)]], delimiter)


def value_lines(arrays: Iterable[Array], delimiter: str = ",") -> str:
    return _lines(map(itertools.chain.from_iterable, zip(*map(_as_rows, arrays), strict=True)), delimiter)


def _lines(rows: Iterable[Iterable[Any]], delimiter: str) -> str:
    text = io.StringIO()
    # With names quoted, a spreadsheet that splits at another delimiter cannot find a formula inside one.
    csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def _as_rows(piece: Array) -> list[list[Any]]:
    """Python's floats print with every digit that is needed to read the very same value back, even as float64."""
    rows = piece.reshape(len(piece), math.prod(piece.shape[1:]))
    if piece.dtype.kind == "T":
        return [[text and _inert(text) for text in row] for row in rows.tolist()]
    return (rows.astype(np.uint8) if piece.dtype.kind == "b" else rows).tolist()


def _inert(name: str) -> str:
    return name if is_plain_name(name) else TEXT_MARK + name


def _headings(name: str, row_shape: Shape) -> list[str]:
    return [name + "".join(f"[{index}]" for index in position) for position in np.ndindex(row_shape)]


def read_outputs(source: Source) -> Array | dict[str, Array]:
    """Named arrays if the header is one that nnrun writes; a table without a header is one array."""
    # A golden that starts with 0 is data: if it were a header, the number of rows would give that away.
    starts_with_number = re.match(rb"(#.*\n|\s)*[-+.\d]", source.file.read(LONGEST_PREAMBLE))
    source.file.seek(0)
    table = open_table(source, False if starts_with_number else None)
    columns, _ = features_and_truth(table.name, ReadOptions(), table.header, table.width)
    values = read_numbers(table, columns)
    if starts_with_number or not table.header:
        return values
    outputs = {}
    start = 0
    header = [table.header[column] for column in columns]
    for marked_name, group in itertools.groupby(header, lambda heading: re.sub(r"(\[\d+\])+$", "", heading)):
        headings = list(group)
        name = marked_name.removeprefix(TEXT_MARK)
        shape = _row_shape(marked_name, headings)
        if shape is None or name in outputs:
            raise InputError(
                f"The columns of {name!r} in {source.name} are incomplete or out of order. Write it again with -o."
            )
        outputs[name] = values[:, start : start + len(headings)].reshape(len(values), *shape)
        start += len(headings)
    return outputs


def _row_shape(name: str, headings: Sequence[str]) -> Shape | None:
    shape = tuple(int(index) + 1 for index in re.findall(r"\d+", headings[-1].removeprefix(name)))
    return shape if math.prod(shape) == len(headings) and _headings(name, shape) == headings else None
