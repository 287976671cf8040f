"""The template for a product of a work-group's own few rows. In a loop, its weights stay in registers."""

from collections.abc import Callable

from nnrun.backends.opencl.kernels import Matrices
from nnrun.backends.opencl.rounding import ceiling
from nnrun.backends.opencl.source.chains import Chain
from nnrun.backends.opencl.source.folds import Terms
from nnrun.backends.opencl.source.groups import Group
from nnrun.backends.opencl.source.sums import Sums, Tile, TilePlace, workspace_length
from nnrun.backends.opencl.source.text import INT, both
from nnrun.backends.opencl.source.writer import Index, KernelWriter
from nnrun.backends.opencl.tasks import MOST_ROWS_IN_REGISTERS
from nnrun.graph.symbols import alike, exact_quotient, is_symbolic
from nnrun.schedule.arena import round_up
from nnrun.schedule.steps import Call, Repeat

COLUMNS = 4  # Of each work-item, which share a load of the input.
STEPS = 4  # Of the depth, whose inputs are one vector.
MOST_SLICES = 32
STEPS_AT_ONCE = 16
_LEAST_SHARE_KEPT = 0.4  # Of the weights. With less, the others no longer fit in the cache.
_MOST_REGISTERS = 255  # Of one work-item.
_REGISTERS_IF_UNTOLD = 64
_REGISTERS_IN_USE = 34  # Besides those for each row.
_REGISTERS_IN_ROW = 8
_Add = Callable[[str, Callable[[str], str]], None]  # Takes a step of the depth, and its weight for each column.


def _lanes(writer: KernelWriter, matrices: Matrices) -> int:
    return min(ceiling(writer.typical(matrices.columns), COLUMNS), writer.items)


def _most_rows_in_item(matrices: Matrices) -> int:
    """A work-item's rows share its weights, so they must be of one matrix."""
    return MOST_ROWS_IN_REGISTERS if alike(matrices.batch, 1) else 1


def most_lines(writer: KernelWriter, step: Call, rows: int) -> int:
    """How many of a task's rows a work-group can multiply at once. 0 if one is too much."""
    matrices = Matrices.of(step)
    inner = exact_quotient(matrices.batch * matrices.rows, rows)
    if inner is None or is_symbolic(inner):
        return 0
    return _most_rows_in_item(matrices) * (writer.items // _lanes(writer, matrices)) // inner


class RowProduct:
    def __init__(self, writer: KernelWriter, group: Group, chain: Chain) -> None:
        assert chain.fold
        self._writer = writer
        self._group = group
        self._chain = chain
        self._terms = Terms(writer, chain.fold)
        self._matrices = matrices = Matrices.of(chain.fold)
        self._inner = group.width(matrices.batch * matrices.rows)
        self._height = self._inner * group.lines
        lanes = _lanes(writer, matrices)
        least_lines = ceiling(self._height, _most_rows_in_item(matrices))
        slices = min(writer.items // (lanes * least_lines), ceiling(writer.typical(matrices.depth), STEPS), MOST_SLICES)
        rows = ceiling(self._height, min(writer.items // (lanes * slices), self._height))
        self._tile = Tile(slices, ceiling(self._height, rows), lanes, rows, COLUMNS)
        self._own_steps = round_up(ceiling(matrices.depth, slices), STEPS)
        self._is_exact = alike(self._own_steps * slices, matrices.depth)
        self._place = TilePlace.of(writer, self._tile)
        self._kept = ""
        self._kept_steps = 0
        self._loop: Repeat | None = None
        self._sums: Sums | None = None  # Of a loop whose loads run an iteration ahead.

    def prepare_for(self, loop: Repeat, taken: int) -> int:
        """Before the loop. Loads the weights that fit beside the `taken` registers, and returns how many are taken."""
        writer = self._writer
        weights = self._terms.weights
        assert weights
        self._loop = loop
        if is_symbolic(self._matrices.columns, self._matrices.depth) or self._matrices.columns > self._tile.width:
            return taken
        self._sums = self._new_sums("0")
        with writer.in_iteration(loop.loop, "0"), writer.when(f"{writer.size(loop.count)} > 0"):
            self._sums.load_ahead(self._chain.unchanging_reads)
        if weights.buffer.number in writer.written or weights.loop_strides:
            return taken
        registers = min(writer.limits.group_registers // writer.items or _REGISTERS_IF_UNTOLD, _MOST_REGISTERS)
        free = registers - taken - _REGISTERS_IN_USE - _REGISTERS_IN_ROW * self._tile.rows
        steps = min(free // (COLUMNS * STEPS) * STEPS, self._own_steps)
        if steps >= _LEAST_SHARE_KEPT * self._own_steps:
            self._kept_steps = steps
            self._kept = writer.array(self._terms.dtype, "kept", self._kept_steps, COLUMNS)
            with (
                writer.when(self._place.is_used),
                writer.loop("step", self._kept_steps, unroll=self._kept_steps) as step,
                writer.loop("j", COLUMNS) as j,
            ):
                writer.line(f"{self._kept}[{step}][{j}] = {self._weight('0', j, step)};")
        return taken + self._kept_steps * COLUMNS

    def _index(self, row: str, column: str) -> Index:
        return self._group.index(row, self._inner).then(column, self._matrices.columns)

    def _operand(self, read: Callable[[Index, str], str], i: str, column: str, step: str) -> str:
        """Rows and columns past the last repeat it, and their sums are not used."""
        writer = self._writer
        tile = self._tile
        depth = self._matrices.depth
        row = f"({self._place.line} * {tile.rows} + {i})"
        row = f"min({row}, {self._height - 1})" if self._height < tile.height else row
        k = f"({self._place.slice} * {writer.size(self._own_steps)} + {step})"
        return read(self._index(row, column).then(k, depth), "" if self._is_exact else f"{k} < {writer.size(depth)}")

    def _weight(self, first_column: str, j: str, step: str) -> str:
        columns = self._matrices.columns
        column = f"({first_column} + {self._place.column(self._tile, j)})"
        if self._writer.below(column, columns, self._tile.width):
            column = f"min({column}, {self._writer.size(columns - 1)})"
        return self._operand(self._terms.weight, "0", column, step)

    def _new_sums(self, first_column: str) -> Sums:
        writer = self._writer
        tile = self._tile

        def locate(row: str, column: str) -> tuple[str, Callable[[], Index]]:
            column = f"({first_column} + {column})"
            has_column = writer.below(column, self._matrices.columns, tile.width)
            return both(writer.below(row, self._height, tile.height), has_column), lambda: self._index(row, column)

        sums = Sums(writer, self._terms.dtype, tile, self._place, locate)
        sums.expect(self._chain.unchanging_reads)
        return sums

    def write(self) -> None:
        writer = self._writer
        if self._loop and self._sums:
            self._multiply(self._sums, "0")
            loop = self._loop.loop
            with writer.in_iteration(loop, f"min({writer.loops[loop]} + 1, {writer.size(self._loop.count - 1)})"):
                self._sums.load_ahead(x for x in self._chain.unchanging_reads if loop in dict(x.loop_strides))
            return
        with writer.loop("first", self._matrices.columns, step=self._tile.width, unroll=1) as first_column:
            sums = self._new_sums(first_column)
            sums.load_ahead(self._chain.unchanging_reads)
            self._multiply(sums, first_column)

    def _multiply(self, sums: Sums, first_column: str) -> None:
        writer = self._writer
        stream = None if self._kept_steps else self._start_stream(first_column)
        staged = self._stage_input()
        read = staged or (lambda i, step: self._operand(self._terms.input, i, "0", step))

        def add(step: str, weight: Callable[[str], str]) -> None:
            sums.add(lambda i: read(i, step), weight)

        sums.start()
        with writer.when(self._place.is_used):
            if stream:
                stream(add)
            else:
                self._add_kept(add)
        if staged:
            writer.barrier()
        sums.finish(self._chain)

    def _add_kept(self, add: _Add) -> None:
        writer = self._writer
        if self._kept_steps < self._own_steps:
            # These stay in the cache. Unrolled in full, they would be hoisted out of the loop too, and spilt.
            with writer.loop("step", self._own_steps, self._kept_steps, unroll=STEPS_AT_ONCE // 2) as step:
                add(step, lambda j: self._weight("0", j, step))
        with writer.loop("step", self._kept_steps, unroll=self._kept_steps) as step:
            add(step, lambda j: f"{self._kept}[{step}][{j}]")

    def _start_stream(self, first_column: str) -> Callable[[_Add], None]:
        """Weights are fetched a turn ahead, since a compiler would move each load next to its use and wait for it."""
        writer = self._writer
        has_room = writer.limits.group_registers and self._tile.rows <= MOST_ROWS_IN_REGISTERS // 2
        most = STEPS_AT_ONCE if has_room else STEPS_AT_ONCE // 2
        count = next(n for n in range(most, 0, -STEPS) if exact_quotient(self._own_steps, n) is not None)
        fetched = writer.array(self._terms.dtype, "fetched", count, COLUMNS)

        def fetch(first: str, condition: str) -> None:
            with writer.when(condition), writer.loop("step", count) as step, writer.loop("j", COLUMNS) as j:
                writer.line(f"{fetched}[{step}][{j}] = {self._weight(first_column, j, f'{first} + {step}')};")

        def stream(add: _Add) -> None:
            with writer.loop("first", self._own_steps, step=count, unroll=1) as first:
                current = writer.array(self._terms.dtype, "current", count, COLUMNS)
                with writer.loop("step", count) as step, writer.loop("j", COLUMNS) as j:
                    writer.line(f"{current}[{step}][{j}] = {fetched}[{step}][{j}];")
                if not alike(self._own_steps, count):
                    fetch(f"{first} + {count}", f"{first} + {count} < {writer.size(self._own_steps)}")
                with writer.loop("step", count) as step:
                    add(f"{first} + {step}", lambda j: f"{current}[{step}][{j}]")

        fetch("0", self._place.is_used)
        return stream

    def _stage_input(self) -> Callable[[str, str], str] | None:
        """Every lane reads all of it, so an input in global memory is copied closer, if there is room."""
        writer = self._writer
        tile = self._tile
        depth = self._matrices.depth
        pitch = self._own_steps * tile.slices
        length = tile.height * pitch
        is_local = self._terms.x.buffer.number in writer.local_arrays
        if is_local or is_symbolic(length) or length > workspace_length(writer.items):
            return None
        staged = writer.workspace(self._terms.dtype, length)
        with writer.loop("first", length, step=writer.items) as first:
            element = writer.let(INT, f"{first} + item", "element")
            with writer.when(writer.below(element, length, writer.items)):
                k = writer.let(INT, f"REMAINDER({element}, {pitch})", "step")
                index = self._index(f"min(QUOTIENT({element}, {pitch}), {self._height - 1})", "0").then(k, depth)
                writer.line(f"{staged}[{element}] = {self._terms.input(index, writer.below(k, depth, pitch))};")
        writer.barrier()
        start = f"{self._place.line} * {tile.rows * pitch} + {self._place.slice} * {self._own_steps}"
        return lambda i, step: f"{staged}[{start} + {i} * {pitch} + {step}]"
