"""A tile of a product's sums, spread over a work-group's registers."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nnrun.backends.opencl.rounding import ceiling
from nnrun.backends.opencl.source.chains import Chain
from nnrun.backends.opencl.source.expressions import multiply_add
from nnrun.backends.opencl.source.text import INT, both
from nnrun.backends.opencl.source.writer import Index, KernelWriter
from nnrun.graph import DType
from nnrun.schedule.view import View

SUMS_AT_ONCE = 16  # Of each work-item, in local memory.
# For a row and a column of the tile: whether that element exists, and a way to its index.
Locate = Callable[[str, str], tuple[str, Callable[[], Index]]]


def workspace_length(items: int) -> int:
    """The most elements of local memory that any template takes."""
    return (SUMS_AT_ONCE + 2) * items


class Tile(NamedTuple):
    """Each work-item has `rows` by `columns` sums, over one of `slices` parts of the depth."""

    slices: int
    lines: int  # Work-items down the tile.
    lanes: int  # Work-items across it.
    rows: int
    columns: int
    run: int = 1  # A work-item's columns come in runs of this many neighbours.

    @property
    def height(self) -> int:
        return self.lines * self.rows

    @property
    def width(self) -> int:
        return self.lanes * self.columns


class TilePlace(NamedTuple):
    """Where a work-item is in a tile."""

    slice: str
    line: str
    lane: str
    is_used: str

    @classmethod
    def of(cls, writer: KernelWriter, tile: Tile) -> "TilePlace":
        part = writer.let(INT, f"item / {tile.lanes * tile.lines}", "slice")
        line = writer.let(INT, f"item / {tile.lanes} % {tile.lines}", "line")
        lane = writer.let(INT, f"item % {tile.lanes}", "lane")
        is_full = tile.slices * tile.lines * tile.lanes == writer.items
        return cls(part, line, lane, "" if is_full else f"{part} < {tile.slices}")

    def column(self, tile: Tile, j: str) -> str:
        return f"(({j} / {tile.run} * {tile.lanes} + {self.lane}) * {tile.run} + {j} % {tile.run})"


class Sums:
    def __init__(self, writer: KernelWriter, dtype: DType, tile: Tile, place: TilePlace, locate: Locate) -> None:
        self._writer = writer
        self._dtype = dtype
        self._tile = tile
        self._place = place
        self._locate = locate
        # They reach the chain through local memory, a band of each work-item's rows at a time.
        self._band = next(n for n in range(tile.rows, 0, -1) if tile.rows % n == 0 and n * tile.columns <= SUMS_AT_ONCE)
        self._band_size = tile.lines * self._band * tile.width
        self._turns = ceiling(self._band_size, writer.items)
        self._bands = tile.rows // self._band
        self._loaded: dict[View, str] = {}

    def start(self) -> None:
        self._sums = self._writer.array(self._dtype, "sums", self._tile.rows, self._tile.columns)

    def add(self, row_value: Callable[[str], str], column_value: Callable[[str], str]) -> None:
        """One step of the depth."""
        writer = self._writer
        across = writer.array(self._dtype, "across", self._tile.columns)
        with writer.loop("j", self._tile.columns) as j:
            writer.line(f"{across}[{j}] = {column_value(j)};")
        with writer.loop("i", self._tile.rows) as i:
            down = writer.let(self._dtype, row_value(i), "down")
            with writer.loop("j", self._tile.columns) as j:
                total = f"{self._sums}[{i}][{j}]"
                writer.line(f"{total} = {multiply_add(self._dtype, down, f'{across}[{j}]', total)};")

    @contextlib.contextmanager
    def _elements(self, band: int) -> Iterator[tuple[str, str, Index]]:
        """Those of a band that this work-item finishes. Yields a turn, a position in the band, and an index."""
        writer = self._writer
        tile = self._tile
        with writer.loop("turn", self._turns) as turn:
            element = writer.let(INT, f"{turn} * {writer.items} + item", "element")
            line = writer.let(INT, f"QUOTIENT({element}, {tile.width})", "line")
            own_row = f"{band} * {self._band} + REMAINDER({line}, {self._band})"
            row = writer.let(INT, f"QUOTIENT({line}, {self._band}) * {tile.rows} + {own_row}", "row")
            column = writer.let(INT, f"REMAINDER({element}, {tile.width})", "column")
            exists, index = self._locate(row, column)
            with writer.when(both(writer.below(element, self._band_size, writer.items), exists)):
                yield turn, element, index()

    def expect(self, views: Iterable[View]) -> None:
        """Set registers aside for `load_ahead`."""
        self._loaded = {x: self._writer.array(x.dtype, "ahead", self._bands, self._turns) for x in views}

    def load_ahead(self, views: Iterable[View]) -> None:
        """Start loads that the chain will need, so that they arrive while the sums are made."""
        writer = self._writer
        for view in views:
            for band in range(self._bands):
                with self._elements(band) as (turn, _, index):
                    writer.line(f"{self._loaded[view]}[{band}][{turn}] = {writer.load(view, index)};")

    def finish(self, chain: Chain) -> None:
        writer = self._writer
        tile = self._tile
        place = self._place
        partial = writer.workspace(self._dtype, tile.slices * self._band_size)
        for band in range(self._bands):
            with writer.when(place.is_used), writer.loop("i", self._band) as i, writer.loop("j", tile.columns) as j:
                line = f"({place.slice} * {tile.lines} + {place.line}) * {self._band} + {i}"
                value = f"{self._sums}[{band * self._band} + {i}][{j}]"
                writer.line(f"{partial}[({line}) * {tile.width} + {place.column(tile, j)}] = {value};")
            writer.barrier()
            with self._elements(band) as (turn, element, index):
                parts = [f"{partial}[{element} + {part * self._band_size}]" for part in range(tile.slices)]
                loaded = {view: f"{array}[{band}][{turn}]" for view, array in self._loaded.items()}
                chain.write(index, writer.let(self._dtype, _pairwise_sum(parts)), loaded)
            writer.barrier()


def _pairwise_sum(terms: list[str]) -> str:
    half = len(terms) // 2
    return f"({_pairwise_sum(terms[:half])} + {_pairwise_sum(terms[half:])})" if half else terms[0]
