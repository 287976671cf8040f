"""Reads a table as a model's input."""

import re
from collections.abc import Iterator
from dataclasses import replace

from nnrun.data.formats.delimited.layout import Table, open_table
from nnrun.data.formats.delimited.numbers import Parser
from nnrun.data.formats.delimited.rows import Row
from nnrun.data.frames import frame_shape
from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import joined
from nnrun.data.table import as_samples, features_and_truth
from nnrun.graph import Array, Operand


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    parser = _parser(source, like, options)
    values = joined(parser.pieces())
    options.notes.truth = parser.kept if options.truth_columns else None
    return as_samples(values, like, options)


def divides(start: bytes, like: Operand, options: ReadOptions) -> bool:
    has_frames = bool(options.window) or frame_shape(like) is not None
    return has_frames and not options.may_be_text and not options.truth_columns


def arrivals(source: Source, like: Operand, options: ReadOptions) -> Iterator[Array]:
    return _parser(source, like, options).pieces(is_live=True)


def _parser(source: Source, like: Operand, options: ReadOptions) -> Parser:
    table = open_table(source, options.header)
    margin = 0 if options.columns else _margin(table)
    if not options.columns:
        if not options.truth_columns:
            _refuse_lone_decimal_column(table, like)
        _refuse_row_index(table, margin, bool(options.truth_columns))
    features, truth = features_and_truth(table.name, options, table.header, table.width, margin)
    if margin:
        table = replace(table, rows=_with_empty_margin(table, margin), is_plain=False)
    return Parser(table, features, like.dtype.name, truth)


def _margin(table: Table) -> int:
    """The number of empty columns to the left of a table that does not start in a sheet's first column."""
    rows = [table.header, *(row.cells for row in table.first_rows)]
    return min(position for cells in rows for position, cell in enumerate(cells) if cell.strip())


def _with_empty_margin(table: Table, margin: int) -> Iterator[Row]:
    for row in table.rows:
        if any(map(str.strip, row.cells[:margin])):
            raise table.error(row.line, "this row starts further left than those above it. Correct or delete it.")
        yield row


def _refuse_row_index(table: Table, margin: int, has_truth: bool) -> None:
    if table.header and table.header[margin] in ("", "Unnamed: 0") and margin + 1 < table.width:
        others = "" if has_truth else f" {margin + 2}-{table.width}"
        raise table.error(
            table.first_rows[0].line,
            f"column {margin + 1} has no name, so it may be a row index. "
            f"Name it, or leave it out with --columns{others}.",
        )


def _refuse_lone_decimal_column(table: Table, like: Operand) -> None:
    """Lines such as 0,5 are one column in Germany and two elsewhere. Only a header or the input can settle it."""
    if table.header or table.delimiter != "," or table.width != 2:
        return
    if not all(re.fullmatch(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?", ",".join(row.cells)) for row in table.first_rows):
        return
    has_fraction_digits = any(re.match(r"0\d", cell) for row in table.first_rows for cell in row.cells[1:])
    if has_fraction_digits or like.shape[-1:] != (2,):
        row = next(row for row in table.first_rows if row.width == 2)
        raise table.error(
            row.line,
            f"{','.join(row.cells)!r} may be two numbers, or one with a decimal comma. "
            "Pass --columns 1-2 if it is two; otherwise put the line sep=; at the top.",
        )
