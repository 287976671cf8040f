"""The template for a product with many rows and columns: each work-group takes a tile, through local memory."""

import functools
import itertools
from collections.abc import Callable, Iterator

from nnrun.backends.opencl import overlap
from nnrun.backends.opencl.kernels import Matrices
from nnrun.backends.opencl.rounding import ceiling, ceiling_power, floor_power
from nnrun.backends.opencl.source.chains import Chain
from nnrun.backends.opencl.source.folds import Terms
from nnrun.backends.opencl.source.sums import SUMS_AT_ONCE, Sums, Tile, TilePlace, workspace_length
from nnrun.backends.opencl.source.text import INT, both
from nnrun.backends.opencl.source.writer import Digit, Index, KernelWriter
from nnrun.graph.symbols import alike
from nnrun.schedule.view import View

LEAST_EXTENT = 4  # With fewer rows, columns or work-items, a tile has nothing to share.
_SHAPES = (8, 8), (8, 4), (4, 4), (2, 4), (2, 2)  # Of a work-item's sums.
_SIDES = 4, 8, 16, 32, 64, 128, 256
_PITCH_MARGIN = 4  # Against bank conflicts, and whole vectors.
_MOST_SLICES = 16
# The model of a compute unit, in the time of one multiply-add on one of its lanes.
_LOCAL_LOAD = 1.5
_GLOBAL_LOAD = 8
_WINDOW_LOAD = 20
_FINISH = 12
_WAIT = 80_000  # For a load from memory, and two barriers.


def suits_tiles(writer: KernelWriter, matrices: Matrices) -> bool:
    return min(map(writer.typical, (matrices.rows, matrices.columns, writer.items))) >= LEAST_EXTENT


@functools.lru_cache(1024)
def choose_tile(matrices: Matrices, items: int, units: int, has_registers: bool, has_windows: bool) -> tuple[Tile, int]:
    """The quickest by a model, and the depth that it takes at once."""

    def candidates() -> Iterator[tuple[Tile, int]]:
        for (rows, columns), height, width in itertools.product(_SHAPES[0 if has_registers else 2 :], _SIDES, _SIDES):
            lines = height // rows
            lanes = width // columns
            if lines and lanes and items // _MOST_SLICES <= lines * lanes <= items:
                slices = items // (lines * lanes)
                room = floor_power(workspace_length(items) // (height + width + 2 * _PITCH_MARGIN))
                if rows * columns > 2 * SUMS_AT_ONCE:  # Fetched values need registers too.
                    room //= 2
                depth = max(min(room, ceiling_power(matrices.depth)), 4)
                if slices <= depth <= room:
                    yield Tile(slices, lines, lanes, rows, columns, min(columns, 4)), depth

    def time(candidate: tuple[Tile, int]) -> float:
        tile, depth = candidate
        groups = matrices.batch * ceiling(matrices.rows, tile.height) * ceiling(matrices.columns, tile.width)
        in_turn = ceiling(groups, units)
        rounds = ceiling(matrices.depth, depth)
        area = tile.height * tile.width
        loads = tile.height * (_WINDOW_LOAD if has_windows else _GLOBAL_LOAD) + tile.width * _GLOBAL_LOAD
        step = area + tile.lines * tile.lanes * (tile.rows + tile.columns) * _LOCAL_LOAD + loads
        busy = rounds * depth * step + area * (_FINISH + 2 * tile.slices)
        at_once = 2 if tile.rows * tile.columns > 2 * SUMS_AT_ONCE else 3
        return in_turn * busy + ceiling(in_turn, at_once) * (rounds + 1) * _WAIT

    return min(candidates(), key=time)


class TiledProduct:
    def __init__(self, writer: KernelWriter, chain: Chain) -> None:
        assert chain.fold
        self._writer = writer
        self._chain = chain
        self._terms = Terms(writer, chain.fold)
        self._matrices = matrices = Matrices.of(chain.fold)
        limits = writer.limits
        has_windows = len(self._axes(self._terms.x, of_depth=True)) > 1 or bool(self._terms.kernel.margins)
        typical = Matrices(*map(writer.typical, matrices))
        self._tile, self._depth = choose_tile(
            typical, writer.items, limits.compute_units, bool(limits.group_registers), has_windows
        )
        self._down = ceiling(matrices.rows, self._tile.height)
        self._across = ceiling(matrices.columns, self._tile.width)
        self.groups = matrices.batch * self._down * self._across

    def _axes(self, view: View, of_depth: bool) -> list[overlap.Axis]:
        rank = self._terms.out.ndim
        part = slice(rank, None) if of_depth else slice(rank)
        return [axis for axis in overlap.axes_of(view.shape[part], view.strides[part]) if not alike(axis[1], 0)]

    def _runs_along_depth(self, view: View) -> bool:
        return any(alike(stride, 1) for _, stride in self._axes(view, of_depth=True))

    def write(self, group: str) -> None:
        writer = self._writer
        terms = self._terms
        tile = self._tile
        matrices = self._matrices
        assert terms.weights
        across, down = map(writer.size, (self._across, self._down))
        first_column = writer.let(INT, f"REMAINDER({group}, {across}) * {tile.width}", "first")
        first_row = writer.let(INT, f"REMAINDER(QUOTIENT({group}, {across}), {down}) * {tile.height}", "first")
        batch = writer.let(INT, f"QUOTIENT({group}, {across} * {down})", "batch")

        def located(row: str | None, column: str | None) -> tuple[str, Index]:
            exists = []
            digits = [Digit(batch, matrices.batch)]
            sides = (row, first_row, matrices.rows, tile.height), (column, first_column, matrices.columns, tile.width)
            for within, first, extent, step in sides:
                digits.append(Digit("0" if within is None else f"({first} + {within})", extent))
                exists.append("" if within is None else writer.below(digits[-1].name, extent, step))
            return both(*exists), Index(tuple(digits))

        def locate(row: str, column: str) -> tuple[str, Callable[[], Index]]:
            exists, index = located(row, column)
            return exists, lambda: index

        def term(row: str | None, column: str | None, step: str) -> tuple[Index, str]:
            """Its index, and whether it exists."""
            exists, index = located(row, column)
            return index.then(step, matrices.depth), both(exists, writer.below(step, matrices.depth, self._depth))

        left = _Panel(writer, terms, tile.height, self._depth, 0, self._runs_along_depth(terms.x))
        right = _Panel(writer, terms, tile.width, self._depth, left.length, self._runs_along_depth(terms.weights))

        def fetch(first_step: str) -> None:
            left.fetch(first_step, lambda row, step: terms.input(*term(row, None, step)))
            right.fetch(first_step, lambda column, step: terms.weight(*term(None, column, step)))

        place = TilePlace.of(writer, tile)
        sums = Sums(writer, terms.dtype, tile, place, locate)
        sums.start()
        fetch("0")
        with writer.loop("first", matrices.depth, step=self._depth, unroll=1) as first_step:
            left.share()
            right.share()
            writer.barrier()
            if first_step != "0":
                with writer.when(f"{first_step} + {self._depth} < {writer.size(matrices.depth)}"):
                    fetch(f"{first_step} + {self._depth}")
            own = self._depth // tile.slices
            with writer.loop("step", own, unroll=min(own, 16)) as step:
                k = f"({place.slice} * {own} + {step})"
                sums.add(
                    lambda i: left.at(k, f"{place.line} * {tile.rows} + {i}"),
                    lambda j: right.at(k, place.column(tile, j)),
                )
            writer.barrier()
        sums.finish(self._chain)


class _Panel:
    """Some steps of the depth, for a tile's rows or its columns. The next are fetched while these are used."""

    def __init__(
        self, writer: KernelWriter, terms: Terms, side: int, depth: int, start: int, along_depth: bool
    ) -> None:
        self._writer = writer
        self._side = side
        self._depth = depth
        self._along_depth = along_depth
        self._pitch = side + _PITCH_MARGIN
        self.length = depth * self._pitch
        self._turns = ceiling(side * depth, writer.items)
        self._shared = writer.workspace(terms.dtype, self.length, start)
        self._fetched = writer.array(terms.dtype, "fetched", self._turns)

    def at(self, step: str, within: str) -> str:
        return f"{self._shared}[{step} * {self._pitch} + {within}]"

    def _each(self, write: Callable[[str, str, str], str]) -> None:
        """Neighbouring work-items take neighbours in memory."""
        writer = self._writer
        minor = self._depth if self._along_depth else self._side
        with (
            writer.when(writer.below("item", self._side * self._depth, writer.items)),
            writer.loop("turn", self._turns) as turn,
        ):
            fast = writer.let(INT, f"REMAINDER(item, {minor}) + {turn} * {writer.items} % {minor}")
            slow = writer.let(INT, f"QUOTIENT(item, {minor}) + {turn} * {writer.items} / {minor}")
            within, step = (slow, fast) if self._along_depth else (fast, slow)
            writer.line(write(f"{self._fetched}[{turn}]", within, step))

    def fetch(self, first_step: str, read: Callable[[str, str], str]) -> None:
        self._each(lambda register, within, step: f"{register} = {read(within, f'({first_step} + {step})')};")

    def share(self) -> None:
        self._each(lambda register, within, step: f"{self.at(step, within)} = {register};")
