"""Writes a program: kernel calls and the loops around them. `abi` describes the words."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnrun.backends.cpu.abi import ANY_STRIDE, CHECK_BOUNDS, NEVER_PAUSE, Kernel, Parameter
from nnrun.backends.cpu.view import Buffer, Moving, View, dense_strides
from nnrun.graph import Shape

Argument = View | np.generic | int | None
# Estimated cycles. Only a large step is worth waking other threads for. Once one has spread its results
# over their caches, smaller steps gain from following it.
WORK_TO_START_SHARING, WORK_TO_KEEP_SHARING = 24_000, 2_000
_INTEGER = np.dtype(np.int64)


@functools.cache
def _kernel(name: str, parameters: tuple[tuple[Any, ...], ...], settings: tuple[Hashable, ...]) -> Kernel:
    described = (Parameter(key, "" if dtype is None else dtype.str, *layout) for key, dtype, *layout in parameters)
    return Kernel(name, tuple(described), settings)


class Stop(NamedTuple):
    """What Python does when the program stops at a step."""

    action: Callable[..., None] | None  # Gets the program, then an array for each of `views`.
    views: Sequence[tuple[int, View]]  # Each with the position of its address.
    resume: int


@dataclass(eq=False)
class Loop:
    start: int
    trips: int = 1
    moves: list[int] = field(default_factory=list)  # Pairs: an address's position, and its step in bytes.
    touched: set[Buffer] = field(default_factory=set)


def _assert_inside(view: View) -> None:
    """The other half of bounds checking: kernels keep to their views, and views to their buffers."""
    spans = [(extent - 1) * stride for extent, stride in zip(view.shape, view.strides, strict=True)]
    spans += [(loop.trips - 1) * distance for loop, distance in view.moves]
    first, last = ((view.offset + sum(pick(span, 0) for span in spans)) * view.itemsize for pick in (min, max))
    start, end = 0, view.buffer.size
    if (constant := view.buffer.constant) is not None:
        start, end = (bound - constant.ctypes.data for bound in np.lib.array_utils.byte_bounds(constant))
    assert not view.size or start <= first <= last < end, f"A view of bytes {first} to {last} leaves its buffer."


class Assembler:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.forks: list[int] = []  # The positions of the words that take the address of the threads' board.
        self._in_task = False
        self.words: list[int] = []
        self.kernels: dict[int, Kernel] = {}  # By position, as are the next two.
        self.addresses: dict[int, Buffer] = {}
        self.stops: dict[int, Stop] = {}
        self.kept: list[object] = []  # What the plan holds on to, besides the constants that it reads.
        self.scratch: list[Buffer] = []
        self._loops: list[Loop] = []
        self.control("control.run", 2)

    @property
    def position(self) -> int:
        return len(self.words)

    def empty(self, shape: Shape, dtype: Any = np.float32) -> View:
        """Space in the arena. What a loop carries between trips must be made before the loop."""
        dtype = np.dtype(dtype)
        buffer = Buffer(math.prod(shape) * dtype.itemsize, len(self.words))
        self.scratch.append(buffer)
        return View(buffer, dtype, shape, dense_strides(shape))

    def call(
        self, kernel: str, *settings: Hashable, on_stop: Callable[..., None] | None = None, **arguments: Argument
    ) -> None:
        """Add a step. Views have rank 1 or more; `on_stop` gets them if the kernel returns False."""
        words, start = self.words, len(self.words)
        words.append(0)
        parameters: list[tuple[Any, ...]] = []
        views = []
        for name, value in arguments.items():
            if type(value) is View:
                inner = 1 if value.shape[-1] == 1 else value.strides[-1]
                parameters.append((name, value.dtype, len(value.shape), inner if 0 <= inner <= 1 else ANY_STRIDE))
                views.append((self._address(value, start), value))
                words += value.shape
                words += value.strides
            elif isinstance(value, np.generic):
                parameters.append((name, value.dtype))
                words.append(int.from_bytes(value.data, "little", signed=True))
            elif isinstance(value, int):
                parameters.append((name, _INTEGER))
                words.append(value)
            else:
                parameters.append((name, None))
        self.kernels[start] = _kernel(kernel, tuple(parameters), settings)
        if on_stop:
            self.stops[start] = Stop(on_stop, views, len(words))

    def control(self, kernel: str, *words: int) -> int:
        """Add a step that reads its own words. Returns its position."""
        start = len(self.words)
        self.kernels[start] = _kernel(kernel, (), ())
        self.words += (0, *words)
        return start

    def land(self, jump: int) -> None:
        """Make the first argument of an earlier step the distance from there to here."""
        self.words[jump + 1] = len(self.words) - jump

    def pause(self, action: Callable[..., None], views: Sequence[View]) -> None:
        """Add a step that Python carries out."""
        start = len(self.words)
        self.words.append(0)
        placed = [(self._address(view, start), view) for view in views]
        self.stops[start] = Stop(action, placed, len(self.words))

    def _address(self, view: View, step: int) -> int:
        position, buffer, itemsize = len(self.words), view.buffer, view.dtype.itemsize
        self.words.append(view.offset * itemsize)
        self.addresses[position] = buffer
        if CHECK_BOUNDS:
            _assert_inside(view)
        buffer.last = step
        if self._loops:
            self._loops[-1].touched.add(buffer)
        for loop, distance in view.moves:
            if distance:
                loop.moves += (position, distance * itemsize)
        return position

    @contextlib.contextmanager
    def looping(self) -> Iterator[Loop]:
        """Keeps alive, to the end of the block, the buffers that it uses from before its start."""
        loop = Loop(len(self.words))
        older = len(self.scratch)
        self._loops.append(loop)
        yield loop
        self._loops.pop()
        outer = loop.touched.difference(self.scratch[older:])
        for buffer in outer:
            buffer.last = len(self.words) - 1
        if self._loops:
            self._loops[-1].touched |= outer

    @contextlib.contextmanager
    def repeat(self, trips: int, pause_mask: int = NEVER_PAUSE) -> Iterator[Any]:
        """A loop of one trip or more. Yields the trip's number, as an index for views."""
        if trips == 1:
            yield 0
            return
        with self.looping() as loop:
            loop.trips = trips
            yield Moving(loop, 0, 1)
            here = len(self.words)
            moves = [word - here if index % 2 == 0 else word for index, word in enumerate(loop.moves)]
            self.control("control.advance", 0, trips, loop.start - here, pause_mask, len(moves), *moves)
            self.stops[here] = Stop(None, (), loop.start)

    @contextlib.contextmanager
    def each(self, shape: Sequence[int]) -> Iterator[tuple[Any, ...]]:
        """Nested loops over a shape that is not empty. Yields the index."""
        if not shape:
            yield ()
            return
        with self.repeat(shape[0]) as first, self.each(shape[1:]) as rest:
            yield (first, *rest)

    def blocks(self, extent: int, size: int, start: int = 0) -> Iterator[tuple[Any, int]]:
        """Covers an axis in blocks. Yields an index and a length: once for all whole blocks, once for the rest."""
        whole, rest = divmod(extent, size)
        if whole:
            with self.repeat(whole) as trip:
                first = slice(start, start + size)
                yield Moving(trip.loop, first, size) if whole > 1 else first, size
        if rest:
            yield slice(start + extent - rest, start + extent), rest

    def shares(self, extent: int, work: float, unit: int = 1) -> Iterator[slice]:
        """Divides an axis among the threads, at multiples of `unit`. The steps added for each slice form a
        task, which must not stop the program. Yields the whole axis if sharing would not pay."""
        count = min(self.threads, extent // unit)
        if count < 2 or self._in_task or work < (WORK_TO_KEEP_SHARING if self.forks else WORK_TO_START_SHARING):
            yield slice(None)
            return
        bounds = [extent // unit * task // count * unit for task in range(count)]
        fork, older = self.control("threads.fork", 0, count, 0, *[0] * count), len(self.scratch)
        self.forks.append(fork + 1)
        self._in_task = True
        with self.looping():
            for task, (start, stop) in enumerate(itertools.pairwise([*bounds, extent])):
                self.words[fork + 4 + task] = len(self.words) - fork
                yield slice(start, stop)
                self.words.append(0)
        for buffer in self.scratch[older:]:  # The tasks run at once, so none may reuse another's space.
            buffer.last = len(self.words) - 1
        self.words[fork + 3], self._in_task = len(self.words) - fork, False
