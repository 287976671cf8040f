"""Runs of steps that one launch can take, and when a further step may join one.

Work-groups cannot wait for one another. So a task is either a *chain*, in which each element depends only on the same
element of earlier steps, or it divides into *rows*, each of which one work-group takes through all the steps.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nnrun.backends.opencl import overlap
from nnrun.backends.opencl.kernels import (
    Access,
    ByBuffer,
    Fold,
    Matrices,
    Product,
    by_buffer,
    calls,
    is_state,
    is_written,
    leaves,
    size_of,
    space_of,
    work_of,
)
from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.rounding import ceiling
from nnrun.graph.symbols import alike, estimate, exact_quotient
from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Call, Check, Repeat, Rows, Step, Steps

# What one work-group does in about the time of a launch.
MOST_ELEMENTS_IN_ROW = 1 << 12
MOST_MULTIPLY_ADDS_IN_GROUP = 1 << 16
# A loop is one launch, unless an iteration is this long in one work-group and could use many times the compute units.
MOST_SERIAL_MULTIPLY_ADDS = 1 << 19
LEAST_GAIN_FROM_LAUNCHES = 8
MOST_ROWS_IN_REGISTERS = 8
UNTILED_COST = 8  # Of an element, or of a multiply-add that shares no load with another.
MOST_STEPS = 48  # Longer kernels take long to build.
_POINTER_BYTES = 8
_OFFSET_BYTES = 4
_SIZE_ARGUMENT_BYTES = 128  # Set aside for symbols and loop indices.


class Hazards(NamedTuple):
    """After a failed check no variable changes. So a check and an assignment never share a chain or run at once."""

    checks: bool
    assigns: bool

    @classmethod
    def of(cls, steps: Sequence[Step], accesses: ByBuffer) -> "Hazards":
        checks = any(isinstance(leaf, Check) for leaf in leaves(steps))
        assigns = any(is_state(own[0].view) and is_written(own) for own in accesses.values())
        return cls(checks, assigns)

    def conflict_with(self, other: "Hazards") -> bool:
        return (self.checks and other.assigns) or (self.assigns and other.checks)

    def joined(self, other: "Hazards") -> "Hazards":
        return Hazards(self.checks or other.checks, self.assigns or other.assigns)


def _clashes(earlier: ByBuffer, later: ByBuffer, counts: overlap.Counts) -> Iterable[tuple[Access, Access]]:
    for number, accesses in later.items():
        for a, b in itertools.product(earlier.get(number, ()), accesses):
            if (a.writes or b.writes) and not overlap.are_disjoint(a.view, b.view, counts):
                yield a, b


def extends_chain(first: Step, chain: ByBuffer, step: Step, counts: overlap.Counts) -> bool:
    """Whether the work-item that has an element of the chain can go on to that element of the step."""
    if isinstance(first, Repeat) or isinstance(step, Repeat) or calls(step, Fold):
        return False
    return alike(size_of(first), size_of(step)) and all(
        a.is_elementwise and b.is_elementwise and alike(overlap.flattened(a.view), overlap.flattened(b.view))
        for a, b in _clashes(chain, by_buffer([step]), counts)
    )


def fit_arguments(tasks: Iterable[ByBuffer], limits: Limits) -> bool:
    """Whether one kernel can have pointers to their buffers, and offsets to those in the arena."""
    sizes = {number: _argument_bytes(own) for task in tasks for number, own in task.items()}
    return sum(sizes.values()) <= limits.argument_bytes - _SIZE_ARGUMENT_BYTES


def _argument_bytes(accesses: Sequence[Access]) -> int:
    """Of one buffer. Those that are written in the arena share its pointer."""
    if not isinstance(accesses[0].view.buffer, Scratch):
        return _POINTER_BYTES
    return _OFFSET_BYTES if is_written(accesses) else _OFFSET_BYTES + _POINTER_BYTES


class Task:
    def __init__(self, step: Step, limits: Limits, counts: overlap.Counts) -> None:
        self.steps = [step]
        self.accesses = by_buffer([step])
        self.has_loop = isinstance(step, Repeat)
        self._limits = limits
        self._counts = counts
        self._is_chain = not self.has_loop
        self._hazards = Hazards.of([step], self.accesses)
        self.work = sum(estimate(work_of(leaf)) for leaf in leaves((step,)))  # In a loop, of one iteration.
        self._rows = self._possible_rows()

    def _possible_rows(self) -> list[int]:
        """The numbers of rows into which its first step can divide, in rising order."""
        first = next(leaves(self.steps))
        counts = dict.fromkeys(itertools.accumulate(space_of(first), operator.mul, initial=1))
        possible = [rows for rows in counts if self._divides(self, rows)]
        return possible[-1:] if self.has_loop else [rows for rows in possible if self._is_quick(first, rows)]

    def _divides(self, other: "Task", rows: int) -> bool:
        """Whether no row of `other` meets another row of either task."""
        if alike(rows, 1):
            return True
        if other._hazards.conflict_with(other._hazards):
            return False
        for leaf in leaves(other.steps):
            whole = _matrix_rows(leaf) if calls(leaf, Product) else size_of(leaf)
            if exact_quotient(whole, rows) is None:
                return False
        for number, own in other.accesses.items():
            accesses = own if other is self else own + self.accesses.get(number, [])
            if is_written(accesses):
                first, *rest = (overlap.row_bytes(access, rows, self._counts) for access in accesses)
                if first is None or not all(alike(first, size) for size in rest):
                    return False
        return True

    def _is_quick(self, step: Step, rows: int) -> bool:
        """Whether a step costs less by rows than in a launch of its own."""
        if calls(step, Product):
            return self._time_by_rows(step, rows) <= MOST_MULTIPLY_ADDS_IN_GROUP
        return estimate(work_of(step)) <= MOST_ELEMENTS_IN_ROW * estimate(rows)

    def _time_by_rows(self, step: Step, rows: int) -> int:
        """In multiply-adds, on the busiest compute unit."""
        count = max(estimate(rows), 1)
        is_tiled = calls(step, Product) and estimate(_matrix_rows(step)) <= MOST_ROWS_IN_REGISTERS * count
        waves = ceiling(count, self._limits.compute_units)
        return waves * estimate(work_of(step)) // count * (1 if is_tiled else UNTILED_COST)

    @property
    def suits_one_launch(self) -> bool:
        """For a loop."""
        (rows,) = self._rows
        time = sum(self._time_by_rows(leaf, rows) for leaf in leaves(self.steps))
        is_starved = estimate(rows) * LEAST_GAIN_FROM_LAUNCHES <= self._limits.compute_units
        return not (is_starved and time > MOST_SERIAL_MULTIPLY_ADDS) and fit_arguments([self.accesses], self._limits)

    def _must_be_apart(self, later: "Task") -> bool:
        return self._hazards.conflict_with(later._hazards)

    def must_precede(self, later: "Task") -> bool:
        return self._must_be_apart(later) or any(_clashes(self.accesses, later.accesses, self._counts))

    def absorb(self, later: "Task") -> bool:
        """Add a task of one step, if that is possible and pays."""
        (step,) = later.steps
        merged = self.accesses | {n: self.accesses.get(n, []) + own for n, own in later.accesses.items()}
        if self._must_be_apart(later) or len(self.steps) == MOST_STEPS or not fit_arguments([merged], self._limits):
            return False
        is_chain = self._is_chain and extends_chain(self.steps[0], self.accesses, step, self._counts)
        rows = [count for count in self._rows if self._suits(later, count) and self._divides(later, count)]
        if not is_chain and not rows:
            return False
        self.steps.append(step)
        self.accesses = merged
        self.has_loop |= later.has_loop
        self.work += later.work
        self._rows = rows
        self._is_chain = is_chain
        self._hazards = self._hazards.joined(later._hazards)
        return True

    def _suits(self, later: "Task", rows: int) -> bool:
        return alike(rows, later._rows[0]) if later.has_loop else self._is_quick(later.steps[0], rows)

    @property
    def has_barriers(self) -> bool:
        return not self._is_chain or calls(self.steps[0], Fold)

    def finish(self) -> Steps:
        return tuple(self.steps) if self._is_chain else (Rows(self._rows[-1], tuple(self.steps)),)


def _matrix_rows(step: Step) -> int:
    assert isinstance(step, Call)
    matrices = Matrices.of(step)
    return matrices.batch * matrices.rows
