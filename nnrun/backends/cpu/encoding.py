"""Turns a schedule into the words of `abi`. Loops and branches become jumps, and addresses are left to be filled in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

import numpy as np

from nnrun.backends.cpu.abi import ANY_STRIDE, Kernel, MapKernel, Parameter, Passing
from nnrun.backends.cpu.kernels import control, threads
from nnrun.backends.cpu.kernels.indexing import within
from nnrun.backends.cpu.kernels.language import Instance, Routine
from nnrun.expr.formula import Scalar
from nnrun.graph import Location
from nnrun.schedule.buffers import Buffer
from nnrun.schedule.steps import (
    Argument,
    Branch,
    Call,
    Check,
    HostCall,
    Map,
    Parallel,
    Repeat,
    Schedule,
    Static,
    Step,
    Steps,
    Tick,
    While,
    views_of,
    walk,
)
from nnrun.schedule.view import View

ENTRY_WORD = 1  # Tells `control.run` where to begin.
# A loop of the model's hands over to Python in the iterations whose number has none of its mask's bits. That is when
# Ctrl-C is seen.
_NEVER = -1
_EVERY_256 = 255
_ALWAYS = 0


class Exit(NamedTuple):
    """A place where the program hands over to Python."""

    step: Step
    words: tuple[int, ...]  # The positions of the addresses of the step's views; or of a While's count.
    resume: int


@dataclass
class Encoding:
    """Lists and keys are positions. The word of an address holds the offset in its buffer."""

    words: list[int] = field(default_factory=list)
    kernels: dict[int, Kernel] = field(default_factory=dict)
    addresses: dict[int, Buffer] = field(default_factory=dict)
    exits: dict[int, Exit] = field(default_factory=dict)
    boards: list[int] = field(default_factory=list)  # These take the address of the threads' mailboxes.
    most_tasks: int = 1
    clocks: list[int] = field(default_factory=list)  # These take the address of a profile's counts.
    clock_slots: dict[Location | None, int] = field(default_factory=dict)


def encode(schedule: Schedule, check_bounds: bool) -> Encoding:
    """The program ends at its last word."""
    encoder = _Encoder(check_bounds)
    encoder.control(control.run, ENTRY_WORD + 1)
    encoder.steps(schedule.steps)
    encoder.encoding.words.append(0)
    return encoder.encoding


@dataclass
class _OpenLoop:
    count: int
    moves: list[tuple[int, int]] = field(default_factory=list)  # An address's position, and its step in bytes.


class _Encoder:
    def __init__(self, check_bounds: bool) -> None:
        self.encoding = Encoding()
        self._words = self.encoding.words
        self._check_bounds = check_bounds
        self._loops: dict[int, _OpenLoop] = {}

    @property
    def _here(self) -> int:
        return len(self._words)

    def steps(self, steps: Steps) -> None:
        for step in steps:
            match step:
                case Map():
                    self._call(MapKernel(step.formula, step.targets), [("", argument) for argument in step.arguments])
                case Call():
                    assert isinstance(step.kernel, Routine | Instance)
                    self._call(step.kernel, step.arguments)
                case Repeat():
                    self._repeat(step)
                case Check():
                    self._check(step)
                case While():
                    self._while(step)
                case Branch():
                    self._branch(step)
                case Parallel():
                    self._parallel(step)
                case HostCall():
                    self._host_call(step)
                case Tick():
                    self._tick(step)
                case _:
                    assert_never(step)

    def control(self, routine: Routine[..., object], *words: int) -> int:
        """Add a step that reads its own words. Returns its position."""
        start = self._here
        self.encoding.kernels[start] = Kernel(routine)
        self._words += (0, *words)
        return start

    def _call(
        self, code: Routine[..., object] | Instance | MapKernel, arguments: Iterable[tuple[str, Argument]]
    ) -> int:
        words = self._words
        start = len(words)
        words.append(0)
        parameters = []
        for name, value in arguments:
            if isinstance(value, View):
                inner = 1 if value.shape[-1] == 1 else value.strides[-1]
                inner = inner if inner in (0, 1) else ANY_STRIDE
                parameters.append(Parameter(name, Passing.VIEW, value.dtype, len(value.shape), inner))
                self._address(value)
                words += value.shape
                words += value.strides
            elif isinstance(value, Scalar):
                parameters.append(Parameter(name, Passing.SCALAR, value.dtype))
                words.append(int.from_bytes(value.bits, "little", signed=True))
            elif isinstance(value, Static):
                parameters.append(Parameter(name, Passing.STATIC))
                words.append(0)
            else:
                assert value is None
                parameters.append(Parameter(name, Passing.ABSENT))
        self.encoding.kernels[start] = Kernel(code, tuple(parameters))
        return start

    def _address(self, view: View) -> int:
        position = len(self._words)
        itemsize = view.dtype.itemsize
        self._words.append(view.offset * itemsize)
        self.encoding.addresses[position] = view.buffer
        for loop, stride in view.loop_strides:
            self._loops[loop].moves.append((position, stride * itemsize))
        if self._check_bounds:
            self._assert_inside(view)
        return position

    def _assert_inside(self, view: View) -> None:
        """The other half of bounds checking: kernels keep to their views, and views to their buffers."""
        reaches = [(extent - 1) * stride for extent, stride in zip(view.shape, view.strides, strict=True)]
        reaches += [(self._loops[loop].count - 1) * stride for loop, stride in view.loop_strides]
        first = (view.offset + sum(min(reach, 0) for reach in reaches)) * view.itemsize
        last = (view.offset + sum(max(reach, 0) for reach in reaches)) * view.itemsize
        assert not view.size or 0 <= first <= last < view.buffer.size, f"The view {view} leaves its buffer."

    def _jump_here(self, step: int, word: int = 1) -> None:
        """Make a word of an earlier step the distance from there to here."""
        self._words[step + word] = self._here - step

    def _repeat(self, step: Repeat) -> None:
        start = self._here
        loop = self._loops[step.loop] = _OpenLoop(step.count)
        self.steps(step.body)
        del self._loops[step.loop]
        end = self._here
        moves = [word for position, stride in loop.moves for word in (position - end, stride)]
        mask = _pause_mask(step.body) if step.interruptible else _NEVER
        self.control(control.advance, 0, step.count, start - end, mask, len(moves), *moves)
        self.encoding.exits[end] = Exit(step, (), resume=start)

    def _check(self, step: Check) -> None:
        condition = step.condition
        bounds = [("low", _integer(condition.low)), ("high", _integer(condition.high))]
        start = self._call(within(condition.inside), [("values", step.values), *bounds])
        self.encoding.exits[start] = Exit(step, (start + 1,), resume=self._here)

    def _choose(self, flag: View) -> int:
        """Add a step that goes on if the flag is true. If not, it jumps by its first word."""
        start = self._call(control.choose, [("if_false", _integer(0)), ("if_true", _integer(0)), ("flag", flag)])
        self._jump_here(start, 2)
        return start

    def _while(self, step: While) -> None:
        restart = self.control(control.restart, 0)
        start = self._here
        self.steps(step.condition)
        test = self._choose(step.flag)
        self._jump_here(restart)
        count = self.control(control.count_iteration, 0, _pause_mask(step.condition + step.body), step.limit)
        self.encoding.exits[count] = Exit(step, (count + 1,), resume=self._here)
        self.steps(step.body)
        self.control(control.jump, start - self._here)
        self._jump_here(test)

    def _branch(self, step: Branch) -> None:
        test = self._choose(step.flag)
        self.steps(step.if_true)
        skip = self.control(control.jump, 0)
        self._jump_here(test)
        self.steps(step.if_false)
        self._jump_here(skip)

    def _parallel(self, step: Parallel) -> None:
        fork = self.control(threads.fork, 0, len(step.tasks), 0, *[0] * len(step.tasks))
        self.encoding.boards.append(fork + threads.BOARD)
        self.encoding.most_tasks = max(self.encoding.most_tasks, len(step.tasks))
        for number, task in enumerate(step.tasks):
            self._jump_here(fork, threads.FIRST_TASK + number)
            self.steps(task)
            self._words.append(0)
        self._jump_here(fork, threads.END)

    def _host_call(self, step: HostCall) -> None:
        start = self._here
        self._words.append(0)
        addresses = tuple(map(self._address, views_of(step)))
        self.encoding.exits[start] = Exit(step, addresses, resume=self._here)

    def _tick(self, step: Tick) -> None:
        slots = self.encoding.clock_slots
        slot = slots.setdefault(step.location, len(slots) + 1)  # Slot 0 holds the last reading.
        self.encoding.clocks.append(self.control(control.tick, 0, slot) + 1)


def _integer(value: int) -> Scalar:
    return Scalar.of(np.int64(value))


def _pause_mask(body: Steps) -> int:
    """A loop around other loops pauses in every iteration, since those count from zero each time."""
    nests = any(isinstance(step, While) or (isinstance(step, Repeat) and step.interruptible) for step in walk(body))
    return _ALWAYS if nests else _EVERY_256
