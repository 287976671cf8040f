"""Collects the buffers and the nested steps of a schedule."""

import contextlib
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from nnrun.expr import Expr, Load, cast
from nnrun.expr.expression import Loadable
from nnrun.expr.formula import Scalar, trace
from nnrun.graph import Array, DType, Operand, Shape
from nnrun.graph.symbols import Sizes, alike, is_symbolic
from nnrun.schedule.buffers import AssignedFlag, Buffer, Grid, Numbers, Persistent, Scratch
from nnrun.schedule.steps import Argument, Call, Map, Place, Repeat, Schedule, Static, Step
from nnrun.schedule.view import LoopIndex, Position, Span, View, bits_type, constant_view, dense_strides

Store = tuple[View, Expr]


class ScheduleWriter:
    position_type: DType = np.dtype(np.int64)  # Of a grid.

    def __init__(self) -> None:
        self.steps: list[Step] = []  # Of the block that is being written.
        self._buffers: list[Buffer] = []
        self._states: dict[Buffer, View] = {}
        self.counts: list[int] = []  # Of each counted loop, by its number.

    def finish(self, inputs: Iterable[Place], outputs: Iterable[Place]) -> Schedule:
        return Schedule(tuple(self._buffers), tuple(inputs), tuple(outputs), tuple(self.steps))

    # Buffers.

    def _whole(self, buffer: Buffer, shape: Shape, dtype: DType) -> View:
        self._buffers.append(buffer)
        return View(buffer, dtype, shape, dense_strides(shape))

    def empty(self, shape: Shape, dtype: DTypeLike = np.float32) -> View:
        """Space in the arena. What a loop carries between iterations must be written before the loop."""
        dtype = np.dtype(dtype)
        return self._whole(Scratch(len(self._buffers), math.prod(shape) * dtype.itemsize), shape, dtype)

    def constant(self, array: Array) -> View:
        view = constant_view(len(self._buffers), array)
        self._buffers.append(view.buffer)
        return view

    def numbers(self, values: Sequence[int], dtype: DType) -> View:
        return self._whole(Numbers(len(self._buffers), dtype, tuple(values)), (len(values),), dtype)

    def grid(self, shape: Shape, steps: Shape, start: int = 0, dtype: DTypeLike | None = None) -> View:
        """`start` plus each index times its step, in one row."""
        grid = Grid(len(self._buffers), np.dtype(self.position_type if dtype is None else dtype), shape, steps, start)
        if is_symbolic(start, *shape, *steps):
            return self._whole(grid, (math.prod(shape),), grid.dtype)
        return self.constant(grid.filled(Sizes()).ravel())

    def variable(self, name: str, like: Operand) -> View:
        return self._state(Persistent(0, name, like.dtype, like.shape), like.shape, like.dtype)

    def assigned_flag(self, name: str) -> View:
        return self._state(AssignedFlag(0, name), (1,), np.dtype(np.int32))

    def _state(self, unnumbered: Persistent | AssignedFlag, shape: Shape, dtype: DType) -> View:
        """One memory is one buffer, so that a backend which reorders steps sees what they share."""
        if unnumbered not in self._states:
            self._states[unnumbered] = self._whole(replace(unnumbered, number=len(self._buffers)), shape, dtype)
        return self._states[unnumbered]

    # Steps.

    def call(self, kernel: Hashable, **arguments: Place | np.generic | int | Static | None) -> None:
        def argument(value: Place | np.generic | int | Static | None) -> Argument:
            if isinstance(value, int):
                value = np.int64(value)
            return Scalar.of(value) if isinstance(value, np.generic) else value

        self.steps.append(Call(kernel, tuple([(name, argument(value)) for name, value in arguments.items()])))

    def compute(self, *stores: Store) -> None:
        """Store expressions into views of one shape, in their types. A target is read only as exactly that view."""
        shape = stores[0][0].shape
        if 0 in shape:
            return
        arguments: list[View | Scalar] = []

        def position_of(source: Loadable) -> int:
            if isinstance(source, np.ndarray):
                source = source.flat[0] if source.size == 1 else self.constant(source)
            if isinstance(source, View):
                view = source.broadcast_to(shape)
                for position, other in enumerate(arguments):
                    if isinstance(other, View) and other.buffer is view.buffer and alike(other, view):
                        return position
                arguments.append(view)
            else:
                assert isinstance(source, np.generic)
                arguments.append(Scalar.of(source))
            return len(arguments) - 1

        formula = trace([cast(x, target.dtype) for target, x in stores], position_of)
        targets = tuple([position_of(target) for target, _ in stores])
        self.add_map(Map(formula, tuple(arguments), targets))

    def add_map(self, step: Map) -> None:
        """A backend may divide it."""
        self.steps.append(step)

    def copy(self, target: View, source: View | np.generic) -> None:
        """Copy or fill, with broadcasting."""
        bits = bits_type(target.dtype)
        self.compute((target.view(bits), Load(source.view(bits))))

    @contextlib.contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Yields the list that takes the steps which are added meanwhile."""
        around = self.steps
        self.steps = []
        yield self.steps
        self.steps = around

    @contextlib.contextmanager
    def _counted(self, count: int, start: int | Span, step: int, interruptible: bool) -> Iterator[Position]:
        if alike(count, 1):
            yield start
            return
        loop = len(self.counts)
        self.counts.append(count)
        with self.block() as body:
            yield LoopIndex(loop, start, step)
        self.steps.append(Repeat(loop, count, tuple(body), interruptible))

    def repeat(self, count: int, interruptible: bool = False) -> contextlib.AbstractContextManager[Position]:
        """A loop of one iteration or more. Yields the iteration's number, as an index for views."""
        return self._counted(count, 0, 1, interruptible)

    @contextlib.contextmanager
    def each(self, shape: Sequence[int]) -> Iterator[tuple[Position, ...]]:
        """Nested loops over a shape that is not empty. Yields the index."""
        with contextlib.ExitStack() as loops:
            yield tuple([loops.enter_context(self.repeat(extent)) for extent in shape])

    def blocks(self, extent: int, size: int, start: int = 0) -> Iterator[tuple[Position, int]]:
        """Covers an axis in blocks. Yields an index and a length: once for all whole blocks, once for the rest."""
        if is_symbolic(extent, size) and extent:  # The rest is then never empty, and there may be no whole block.
            whole, rest = divmod(extent - 1, size)
            rest += 1
        else:
            whole, rest = divmod(extent, size)
        if not alike(whole, 0):
            with self._counted(whole, Span(start, size), size, interruptible=False) as block:
                yield block, size
        if rest:
            yield Span(start + extent - rest, rest), rest
