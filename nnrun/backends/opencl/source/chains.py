"""The steps that one work-item does on one element. Values pass between them in registers."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.backends.opencl.kernels import Fold, Gather, Operands, accesses_of, calls, is_state, size_of
from nnrun.backends.opencl.overlap import flattened
from nnrun.backends.opencl.source.text import INT, both
from nnrun.backends.opencl.source.writer import Index, KernelWriter
from nnrun.graph.symbols import is_symbolic
from nnrun.schedule.steps import Call, Check, Map, Step, views_of
from nnrun.schedule.view import View

_LONG = np.dtype(np.int64)


class Chain:
    """Only the first step may be a fold. Its result is worked out by whoever calls `write`."""

    def __init__(self, writer: KernelWriter, steps: Sequence[Step]) -> None:
        self._writer = writer
        first = steps[0]
        self.size = size_of(first)
        self.fold = first if isinstance(first, Call) and calls(first, Fold) else None
        self._rest = steps[1:] if self.fold else steps
        uses = collections.Counter(view.buffer.number for step in steps for view in views_of(step))
        accesses = [access for step in steps for access in accesses_of(step)]
        # The buffers that need no memory.
        self.private = {number for number, count in uses.items() if count == writer.facts.uses[number]}
        self.private &= {access.view.buffer.number for access in accesses if access.writes}
        self.private -= {x.view.buffer.number for x in accesses if not x.is_elementwise or is_state(x.view)}

    @property
    def unchanging_reads(self) -> list[View]:
        """The views that it could load ahead of time."""
        reads = [access.view for step in self._rest for access in accesses_of(step) if access.is_elementwise]
        return list(dict.fromkeys(flattened(x) for x in reads if x.buffer.number not in self._writer.written))

    def write(self, index: Index, folded: str = "", loaded: Mapping[View, str] | None = None) -> None:
        element = _Element(self._writer, index, loaded or {})
        if self.fold:
            element.assign(Operands.of(self.fold).out, folded)
        for step in self._rest:
            element.do(step)
        for view, value in element.assigned.items():
            if view.buffer.number not in self.private:
                self._writer.store(view, index, value)


class _Element:
    def __init__(self, writer: KernelWriter, index: Index, loaded: Mapping[View, str]) -> None:
        self._writer = writer
        self._index = index
        self._values = dict(loaded)
        self.assigned: dict[View, str] = {}

    def _read(self, view: View) -> str:
        key = flattened(view)
        if key not in self._values:
            self._values[key] = self._writer.let(view.dtype, self._writer.load(view, self._index))
        return self._values[key]

    def assign(self, view: View, value: str) -> None:
        if view.dtype == np.float16:  # Even if it stays in a register, or the result would depend on the launches.
            value = self._writer.let(view.dtype, f"nearest_half({value})")
        key = flattened(view)
        self._values[key] = self.assigned[key] = value

    def do(self, step: Step) -> None:
        if isinstance(step, Map):
            self._map(step)
        elif isinstance(step, Check):
            self._check(step)
        else:
            assert isinstance(step, Call)
            self._move(step)

    def _map(self, step: Map) -> None:
        def read(position: int) -> str:
            argument = step.arguments[position]
            return self._read(argument) if isinstance(argument, View) else self._writer.literal(argument.value)

        for target, value in zip(step.targets, self._writer.formula(step.formula, read), strict=True):
            view = step.arguments[target]
            assert isinstance(view, View)
            self.assign(view, value)

    def _move(self, step: Call) -> None:
        writer = self._writer
        x, out, _, indices = Operands.of(step)
        assert indices
        extent = (x if calls(step, Gather) else out).shape[-1]
        choice = writer.let(INT, f"clamp((long){self._read(indices)}, 0L, (long){writer.size(extent - 1)})")
        index = self._index.then(choice, extent)
        if calls(step, Gather):
            self.assign(out, writer.let(out.dtype, writer.load(x, index)))
        else:
            writer.store(out, index, self._read(x))

    def _check(self, step: Check) -> None:
        writer = self._writer
        record = writer.facts.faults
        condition = step.condition
        value = writer.let(_LONG, self._read(step.values))
        low, high = (
            writer.size(x) if is_symbolic(x) else writer.literal(np.int64(x)) for x in (condition.low, condition.high)
        )
        is_inside = f"({low} <= {value} && {value} <= {high})"
        is_wrong = f"!{is_inside}" if condition.inside else is_inside
        with writer.when(both(self._index.is_real, is_wrong)):
            position = writer.let(INT, writer.position(step.values.shape, (1,), 0, self._index.digits))
            distance = writer.let(INT, f"{writer.size(step.values.size)} - {position}")
            writer.line(f"{writer.faults}[0] = 1;")
            flag = record.loop_flags.get(step)
            is_earliest = f"!atomic_xchg({writer.faults} + {flag}, 1)" if flag else ""
            is_foremost = f"atomic_max({writer.faults} + {record.checks[step]}, {distance}) < {distance}"
            with writer.when(both(is_earliest, is_foremost)):
                place = f"{writer.size(record.offenders[step])} + {position}"
                writer.line(f"((volatile global long*){writer.faults})[{place}] = {value};")
