"""Where the right answers come from, and which belongs to each result."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from nnrun.data.file_names import FileNames
from nnrun.data.formats.delimited.numbers import numbers_in
from nnrun.data.listing import Listing
from nnrun.data.source import Cells
from nnrun.data.truth import read_truth, truth_of
from nnrun.data.truth_tables import Truth, TruthOptions
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.jobs.datasets.dataset import column_names
from nnrun.jobs.datasets.part import Part
from nnrun.jobs.evaluation.blocks import Block


def truth_file(truth: Any) -> str | None:
    """A bare word is a column's name, even if a file has it too."""
    if isinstance(truth, os.PathLike):
        return os.fspath(truth)
    is_path = isinstance(truth, str) and (os.sep in truth or "." in truth)
    return truth if is_path and os.path.exists(truth) else None


def truth_columns(truth: Any) -> tuple[str, ...]:
    return column_names(truth) if isinstance(truth, str) and not truth_file(truth) else ()


class Answers:
    def __init__(
        self,
        truth: Any,
        listing: Listing | None,
        columns: tuple[str, ...],
        is_answer: Callable[[str], bool],
        width: int,
        ahead: int,
        remark: Callable[[str], object],
    ) -> None:
        self._listing = listing
        self._remark = remark
        self._ahead = ahead
        self._taken = 0
        self._is_by_row: bool | None = None
        self._files = {file: row for row, file in enumerate(listing.files)} if listing else {}
        self._truth: Truth | None = None
        self.mixed_windows = 0
        if truth is None:
            assert listing
            self._truth = Truth(_folder_names(listing), is_by_file=True)
        elif not truth_columns(truth):
            options = TruthOptions(is_answer, width, FileNames(listing) if listing else None, columns, remark)
            file = truth_file(truth)
            self._truth = read_truth(file, options) if file else truth_of("The truth", truth, options)

    def cells(self, block: Block) -> Cells:
        cells = self._truth.cells if self._truth else block.part.truth
        assert cells
        return cells

    def rows(self, block: Block, results: int, values: Array) -> Array:
        """Of the cells, whose `values` are given, for each of that many results. They may lie past the end."""
        origins = block.origins
        samples = np.arange(results) * len(origins.files) // results
        if self._is_by_row is None:
            self._is_by_row = not self._truth or (not self._listing and _has_each_row(block.part, len(values)))
        if not self._truth or self._is_by_row:
            return self._table_rows(block, results, samples, values)
        if self._truth.is_by_file:
            return np.array([self._files[file] for file in origins.files])[samples]
        self._taken += results
        return np.arange(self._taken - results, self._taken)

    def _table_rows(self, block: Block, results: int, samples: Array, values: Array) -> Array:
        """A result that covers several rows has the answer of the last, as it would while they are recorded."""
        origins = block.origins
        part = block.part
        scale = 1 if part.window else len(values) / part.samples
        steps = results // len(origins.files)
        starts = origins.rows[samples] + origins.span * (np.arange(results) % steps) / steps
        first = np.floor(starts * scale + 1e-6).astype(np.int64)
        last = np.ceil((starts + origins.span / steps) * scale - 1e-6).astype(np.int64).clip(1, len(values)) - 1
        if values.ndim == 1 and not self._ahead:
            self.mixed_windows += int(np.count_nonzero(values[np.minimum(first, last)] != values[last]))
        return last + self._ahead

    def require_all_used(self) -> None:
        if self.mixed_windows:
            self._remark(f"{self.mixed_windows:,} samples start and end with different labels. The last row's counts.")
        if not self._truth or self._truth.is_by_file or self._is_by_row:
            return
        cells = self._truth.cells
        if self._taken != len(cells.numbers):
            advice = "It needs one for each, in order."
            if len(cells.numbers) == self._taken + 1 and cells.columns[0][0] == "0":
                advice = "If its first 0 is a header, as pandas writes one, make it a word."
            elif self._truth.passed_over and len(cells.numbers) < self._taken:
                advice = f"{self._truth.passed_over!r} matches no class, and was taken for a header."
            raise InputError(f"{cells.source} has {len(cells.numbers):,} answers for {self._taken:,} samples. {advice}")


def _has_each_row(part: Part, answers: int) -> bool:
    """Whether there are as many answers as the recording has rows, and not as it has windows."""
    covered = (part.samples - 1) * part.hop + part.window
    return bool(part.window) and covered <= answers < covered + part.hop and answers > part.samples + 1


def finite_numbers(cells: Cells) -> Array:
    values = numbers_in(cells)
    if (missing := ~np.isfinite(values).all(1)).any():
        place = cells.place(int(missing.argmax()))
        raise InputError(f"{place}: the truth is missing or infinite. Leave the sample out.")
    return values


def _folder_names(listing: Listing) -> Cells:
    """The first below the root. A file in the root itself has the root's."""
    own = os.path.basename(os.path.abspath(listing.root))
    names = [parts[0] if len(parts := listing.parts(file)) > 1 else own for file in listing.files]
    return Cells("The folder of", [names], listing.files, unit="")
