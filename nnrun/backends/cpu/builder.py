"""Lowering's state for a CPU: it adds threads, two-level loops for formulas, and weights packed ahead of time."""

import math
import operator
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from nnrun.backends.cpu import loop_nests, parallelism
from nnrun.backends.cpu.abi import ANY_STRIDE, Choice, choose_by_size, inner_stride
from nnrun.backends.cpu.kernels import indexing, matmul, quantized, reductions, transposing
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target
from nnrun.backends.cpu.weights import LoadTime, Preparation
from nnrun.expr import Expr, Load, functions
from nnrun.expr.formula import Statement
from nnrun.graph import Array, Dispatch, Operand
from nnrun.graph.symbols import alike
from nnrun.schedule.builder import Builder
from nnrun.schedule.context import Context
from nnrun.schedule.steps import Map, Parallel, Step, views_of
from nnrun.schedule.view import Span, View

Made = TypeVar("Made")
WHOLE = slice(None)
# Threads divide a long row at multiples of these, so that they seldom share a cache line.
_MAP_SHARE_ELEMENTS = 64
_TRANSPOSED_SHARE_ELEMENTS = 16


def layout_sources(result: Operand, inputs: Iterable[Operand]) -> list[Operand]:
    """The inputs of a formula that decide how its result lies: if these all lie in one order, so does it."""
    return [x for x in inputs if x.data is None and alike(x.shape, result.shape)]


class CpuBuilder(Builder):
    def __init__(self, context: Context, rules: Dispatch[Self, None], target: Target) -> None:
        super().__init__(context, rules)
        self.target = target
        self.read_at_their_end: set[Operand] = set()  # Sequences whose steps may overwrite one another.
        self._is_sharing = False  # Whether any step so far has been divided among threads.
        self._in_task = False
        self._made: dict[Hashable, tuple[list[Step], object]] = {}

    def shares(self, extent: int, cycles: int, unit: int = 1) -> Iterator[Span]:
        """Divides an axis among the threads, at multiples of `unit`. The steps that are added for each share form a
        task. Yields the whole axis if sharing would not pay, as it never does for 0 cycles."""
        threads = 1 if self._in_task else self.context.threads
        shares = parallelism.divide(extent, unit, cycles, threads, self._is_sharing)
        if not shares:
            yield Span(0, extent)
            return
        self._is_sharing = True
        self._in_task = True
        tasks = []
        for share in shares:
            with self.block() as task:
                yield share
            tasks.append(tuple(task))
        self._in_task = False
        self.steps.append(Parallel(tuple(tasks), on_threads=True))

    def add_map(self, step: Map) -> None:
        """The kernel walks the last two axes at most, and the program any others."""
        step = loop_nests.in_target_order(step)
        step = loop_nests.with_rows_joined(step, self._written_out)
        step = loop_nests.nested(step)
        statements = sum([isinstance(line, Statement) for line in step.formula.lines])
        target = loop_nests.target_of(step)
        transposed = [view for view in views_of(step) if loop_nests.is_transposed(view)]
        if transposed and target.has_dense_rows and not any(step.arguments[n] in transposed for n in step.targets):
            if not statements and len(step.targets) == 1:  # It only copies.
                self._transpose(transposed[0], target)
                return
            step = step.with_views(lambda view: self._untransposed(view) if view in transposed else view)
        self._add_in_matrices(step, statements)

    def _add_in_matrices(self, step: Map, statements: int = 0) -> None:
        shape = step.shape
        unit = _MAP_SHARE_ELEMENTS if len(shape) == 1 else 1
        for share in self.shares(shape[0], parallelism.formula_cycles(math.prod(shape), statements), unit):
            part = step if alike(share.length, shape[0]) else step.with_views(operator.itemgetter(share))
            if len(shape) <= 2:
                self.steps.append(part)
            else:
                with self.each(part.shape[:-2]) as index:
                    self.steps.append(part.with_views(operator.itemgetter(index)))

    def _written_out(self, view: View) -> View:
        return self.constant(np.ascontiguousarray(view.array)) if view.is_constant else self.clone(view)

    def _untransposed(self, view: View) -> View:
        """What it repeats is copied once."""
        return self.clone(view.unrepeated()).broadcast_to(view.shape)

    def _transpose(self, source: View, target: View) -> None:
        axis = loop_nests.dense_axis(source)
        assert axis is not None
        last = source.ndim - 1
        others = [other for other in range(last) if other != axis]
        x = source.transpose([*others, last, axis])[None].as_bits()
        out = target.transpose([*others, axis, last])[None].as_bits()
        cycles = out.size // parallelism.TRANSPOSED_ELEMENTS
        for share in self.shares(out.shape[-2], cycles, _TRANSPOSED_SHARE_ELEMENTS):
            with self.each(out.shape[:-3]) as index:
                self.call(transposing.transpose(x.itemsize), x=x[index][:, :, share], out=out[index][:, share])

    def load(self, operand: Operand) -> Expr:
        """One scattered operand would make a whole formula scalar, so it is gathered first."""
        loaded = super().load(operand)
        if isinstance(loaded, Load) and isinstance(view := loaded.source, View):
            strides = [stride for extent, stride in zip(view.shape, view.strides, strict=True) if not alike(extent, 1)]
            if strides and inner_stride(strides[-1]) == ANY_STRIDE and loop_nests.dense_axis(view) is None:
                return Load(self.clone(view))
        return loaded

    def output_like(self, operand: Operand, sources: Iterable[Operand]) -> View:
        """It lies as its `layout_sources` do. Transposing there and back then costs nothing."""
        views = list(map(self.view, layout_sources(operand, sources)))
        orders = [view.memory_order for view in views]
        if not orders or any(order != orders[0] for order in orders) or loop_nests.dense_axis(views[0]) is None:
            return self.output(operand)
        return self.output_in_order(operand, orders[0])

    def spare(self, like: Operand, sources: Iterable[Operand]) -> View | None:
        """One of the sources, if a result may overwrite it element by element."""
        return None

    def output_in_order(self, operand: Operand, order: Sequence[int]) -> View:
        """With its axes in memory as given, outermost first."""
        if list(order) == sorted(order):
            return self.output(operand)
        arranged = self.empty(tuple(operand.shape[axis] for axis in order), operand.dtype)
        view = self.views[operand] = arranged.transpose(np.argsort(order).tolist())
        return view

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What several layers derive from one operand is derived once in each block of steps."""
        block, made = self._made.get(key, (None, None))
        if block is not self.steps:
            made = make()
            self._made[key] = self.steps, made
        return typing.cast(Made, made)

    def prepared(self, prepare: Preparation, operands: Sequence[Operand]) -> View:
        """Once for the model if the operands are constants, else in the program on each run."""
        if any(operand.data is None for operand in operands):
            return prepare(self, [self.view(operand) for operand in operands])
        return self.precomputed((type(prepare), prepare), lambda arrays: prepare(LoadTime(), arrays), operands)

    def gather(self, table: View, indices: View, out: View) -> None:
        with self.repeat(table.shape[0]) as batch:
            self.call(indexing.gather, table=table[batch].as_bits(), indices=indices[batch], out=out[batch].as_bits())

    def put(self, table: View, index: View, row: View) -> None:
        rows = self.reshape(table, (table.shape[0], row.size))
        self.call(indexing.put, table=rows.as_bits(), index=index[None], row=self.reshape(row, (-1,)).as_bits())

    def look_up(self, table: Array, x: View) -> View:
        out = self.empty(x.shape, table.dtype)
        shape = (-1, x.shape[-1] if x.ndim else 1)
        self.look_up_rows(self.constant(table), self.reshape(x, shape), self.reshape(out, shape))
        return out

    def look_up_rows(self, table: View, x: View, out: View) -> None:
        """A matrix of tables has one for each column."""
        cycles = x.size // parallelism.LOOKED_UP_ELEMENTS
        entries = self.reshape(table, (-1,)).as_bits()
        is_one_row = table.ndim == 1 and x.is_dense and out.is_dense
        if is_one_row:
            x, out = (self.reshape(view, (1, view.size)) for view in (x, out))
            shares = self.shares(x.shape[1], cycles, _MAP_SHARE_ELEMENTS)
        else:
            shares = self.shares(x.shape[0], cycles)
        for share in shares:
            own = (WHOLE, share) if is_one_row else (share,)
            kernel = _look_up_kernel(self.target, table, x[own])
            self.call(kernel, table=entries, x=x[own].view(f"u{x.itemsize}"), out=out[own].as_bits())

    # The rest of `Stage`.

    def convert(self, x: Expr, like: View) -> View:
        converted = self.empty(like.shape, x.dtype)
        self.compute((converted, x))
        return converted

    def row_sums(self, matrix: View, dtype: DTypeLike) -> View:
        sums = self.empty(matrix.shape[:1], dtype)
        self.call(reductions.along_rows(functions.add), x=matrix, out=sums, start=sums.dtype.type(0), divisor=None)
        return sums

    def pack(self, matrix: View, panels: View, group: int, width: int) -> None:
        transposes = group == 1 and matrix.itemsize == 4 and alike(matrix.strides[1], 1) and not self.target.compact
        steps = self.reshape(panels, (panels.shape[0], -1, width * group))
        self.call(matmul.pack(group, width, transposes), matrix=matrix, panels=steps)


def _look_up_kernel(target: Target, table: View, x: View) -> Instance | Choice:
    one_by_one = quantized.look_up(table.shape[1] if table.ndim > 1 else 0)
    has_shuffles = target.is_aarch64 or target.has("avx2")
    if not (has_shuffles and table.shape == (256,) and table.itemsize == 1 and x.has_dense_rows):
        return one_by_one
    lanes = 16 if target.is_aarch64 else 32
    return choose_by_size(x.shape[1], lanes, one_by_one, quantized.look_up_bytes(lanes))
