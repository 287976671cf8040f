"""A task of rows: a work-group takes its own through every step, and holds them in local memory meanwhile."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnrun.backends.opencl import overlap
from nnrun.backends.opencl.kernels import Access, Product, by_buffer, calls, is_written
from nnrun.backends.opencl.rounding import ceiling, ceiling_power, floor_power
from nnrun.backends.opencl.source import folds, row_products
from nnrun.backends.opencl.source.chains import Chain
from nnrun.backends.opencl.source.groups import MOST_AT_ONCE, Group
from nnrun.backends.opencl.source.row_products import RowProduct
from nnrun.backends.opencl.source.text import LOCAL_ALIGNMENT
from nnrun.backends.opencl.source.writer import KernelWriter
from nnrun.backends.opencl.tasks import Hazards, extends_chain
from nnrun.graph.symbols import alike, exact_quotient, is_symbolic
from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Repeat, Rows, Step, Steps, views_of, walk
from nnrun.schedule.view import View


class _Loop(NamedTuple):
    step: Repeat
    body: Sequence["Chain | _Loop"]


class _Resident(NamedTuple):
    """A buffer that could lie in local memory."""

    whole: View
    width: int  # Of one row.
    is_read_first: bool
    is_needed_later: bool


def _continues(run: Sequence[Step], step: Step, counts: overlap.Counts) -> bool:
    accesses = by_buffer(run)
    if not extends_chain(run[0], accesses, step, counts):
        return False
    return not Hazards.of(run, accesses).conflict_with(Hazards.of([step], by_buffer([step])))


def _stages(writer: KernelWriter, steps: Steps) -> list[Chain | _Loop]:
    """A barrier lies between each and the next."""
    runs: list[list[Step]] = []
    for step in steps:
        if runs and _continues(runs[-1], step, writer.facts.counts):
            runs[-1].append(step)
        else:
            runs.append([step])
    return [
        _Loop(run[0], _stages(writer, run[0].body)) if isinstance(run[0], Repeat) else Chain(writer, run)
        for run in runs
    ]


def _chains(stages: Sequence[Chain | _Loop]) -> Iterator[Chain]:
    for stage in stages:
        yield from _chains(stage.body) if isinstance(stage, _Loop) else [stage]


class RowsTask:
    def __init__(self, writer: KernelWriter, step: Rows, shared: set[int], local_bytes: int) -> None:
        """`shared` has the buffers of the launch's other tasks."""
        self._writer = writer
        self._rows = step.count
        self._stages = _stages(writer, step.body)
        self._capacity = {
            chain: row_products.most_lines(writer, chain.fold, step.count)
            for chain in _chains(self._stages)
            if chain.fold and calls(chain.fold, Product)
        }
        residents = sorted(self._candidates(step, shared), key=lambda resident: resident.width)
        fitting = [size for size in itertools.accumulate(map(_line_bytes, residents)) if size <= local_bytes]
        self._lines = self._choose_lines(max(fitting, default=0), local_bytes)
        self._residents = []
        for resident in residents:
            local_bytes -= _line_bytes(resident) * self._lines + LOCAL_ALIGNMENT
            if local_bytes >= 0:
                self._residents.append(resident)
        self.groups = ceiling(step.count, self._lines)

    def _candidates(self, step: Rows, shared: set[int]) -> Iterator[_Resident]:
        private = {number for chain in _chains(self._stages) for number in chain.private}
        views = [view.buffer.number for inner in walk(step.body) for view in views_of(inner)]
        for number, accesses in by_buffer(step.body).items():
            view = accesses[0].view
            is_reread = is_written(accesses) and not all(access.writes for access in accesses)
            if not is_reread or number in private or number in shared or not isinstance(view.buffer, Scratch):
                continue
            length = exact_quotient(view.buffer.size, view.itemsize)
            width = None if length is None else exact_quotient(length, self._rows)
            if length is None or width is None or is_symbolic(width) or not self._has_rows_of(width, accesses):
                continue
            if any(access.view.loop_strides for access in accesses):  # A sequence is better written as it is made.
                continue
            is_used_outside = views.count(number) < self._writer.facts.uses[number]
            is_overwritten = accesses[0].writes and accesses[0].is_elementwise and alike(view.size, length)
            whole = View(view.buffer, view.dtype, (length,), (1,))
            yield _Resident(whole, width, is_used_outside and not is_overwritten, is_used_outside)

    def _has_rows_of(self, width: int, accesses: Sequence[Access]) -> bool:
        view, rank, _ = accesses[0]
        parts = overlap.divided(overlap.axes_of(view.shape[:rank], view.strides[:rank]), self._rows)
        is_compact = parts is not None and all(alike(stride, width) for _, stride in parts[0])
        return is_compact and all(access.view.dtype == view.dtype for access in accesses)

    def _choose_lines(self, line_bytes: int, local_bytes: int) -> int:
        """Several rows share their loads of weights, or fill the work-items. But no compute unit should be idle."""
        writer = self._writer
        rows = writer.typical(self._rows)
        widest = max(writer.typical(chain.size) for chain in _chains(self._stages)) // rows
        most = min(filter(None, self._capacity.values()), default=MOST_AT_ONCE * writer.items // max(widest, 1))
        most = min(most, local_bytes // max(line_bytes, 1))
        return min(floor_power(most), ceiling_power(ceiling(rows, writer.limits.compute_units)))

    def write(self, number: str) -> None:
        writer = self._writer
        self._group = Group(writer, number, self._rows, self._lines)
        self._products = {x: RowProduct(writer, self._group, x) for x, lines in self._capacity.items() if lines}
        for resident in self._residents:
            writer.keep_locally(resident.whole.buffer, resident.whole.dtype, resident.width * self._lines)
        if filled := [resident.whole for resident in self._residents if resident.is_read_first]:
            for whole in filled:
                with self._group.each(whole.size) as index:
                    writer.store(whole, index, writer.load(whole, index, bypass_local=True))
            writer.barrier()
        self._write(self._stages, taken=0)
        for whole in (resident.whole for resident in self._residents if resident.is_needed_later):
            with self._group.each(whole.size) as index:
                writer.store(whole, index, writer.load(whole, index), bypass_local=True)

    def _write(self, stages: Sequence[Chain | _Loop], taken: int) -> None:
        """`taken` registers hold weights for the loops around."""
        writer = self._writer
        for stage in stages:
            if isinstance(stage, _Loop):
                self._write_loop(stage, taken)
            elif stage in self._products:
                self._products[stage].write()
            elif stage.fold:
                own = writer.typical(self._group.width(stage.size)) * self._lines
                lanes = folds.lanes_for(writer, folds.Terms(writer, stage.fold), writer.items // own)
                folds.write_fold(writer, self._group, stage, lanes)
                writer.barrier()
            else:
                with self._group.each(stage.size) as index:
                    stage.write(index)
                writer.barrier()

    def _write_loop(self, loop: _Loop, taken: int) -> None:
        writer = self._writer
        for stage in loop.body:
            if isinstance(stage, Chain) and stage in self._products:
                taken = self._products[stage].prepare_for(loop.step, taken)
        # PoCL can miscompile the barriers of a loop that might be skipped. This backend's loops never are.
        with (
            writer.loop("time", loop.step.count, unroll=1, is_entered=not writer.limits.has_hardware_barriers) as time,
            writer.in_iteration(loop.step.loop, time),
        ):
            self._write(loop.body, taken)


def _line_bytes(resident: _Resident) -> int:
    dtype = resident.whole.dtype
    return resident.width * (4 if dtype.kind == "f" else dtype.itemsize)
