"""Turns a schedule into the words of `abi`. Loops and branches become jumps, and addresses are left to be filled in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from nnrun.backends.cpu.abi import Choice, Kernel, MapKernel, Parameter, Passing, inner_stride
from nnrun.backends.cpu.kernels import control, threads
from nnrun.backends.cpu.kernels.indexing import within
from nnrun.backends.cpu.kernels.language import Instance, Routine
from nnrun.expr.formula import Scalar
from nnrun.graph import Location
from nnrun.graph.symbols import is_symbolic, minimum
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
    Rows,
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
    """Lists and keys are positions. The word of an address holds the offset in its buffer. Words may be symbolic."""

    words: list[int] = field(default_factory=list)
    kernels: dict[int, Kernel] = field(default_factory=dict)
    choices: dict[int, tuple[Kernel, ...]] = field(default_factory=dict)  # These words hold the position of one.
    addresses: dict[int, Buffer] = field(default_factory=dict)
    exits: dict[int, Exit] = field(default_factory=dict)
    boards: list[int] = field(default_factory=list)  # These take the address of the threads' mailboxes.
    most_tasks: int = 1
    clocks: list[int] = field(default_factory=list)  # These take the address of a profile's counts.
    clock_slots: dict[Location | None, int] = field(default_factory=dict)

    @property
    def all_kernels(self) -> list[Kernel]:
        """The options of the choices, and then the others."""
        return [*(kernel for options in self.choices.values() for kernel in options), *self.kernels.values()]


def encode(schedule: Schedule) -> Encoding:
    """The program ends at its last word."""
    encoder = _Encoder()
    encoder.control(control.run, ENTRY_WORD + 1)
    encoder.steps(schedule.steps)
    encoder.encoding.words.append(0)
    return encoder.encoding


class Word(NamedTuple):
    """An integer argument, which may be symbolic."""

    value: int


Code = Routine[..., object] | Instance | MapKernel | Choice
Arguments = Sequence[tuple[str, Argument | Word]]


def kernel_call(step: Map | Call | Check) -> tuple[Code, Arguments]:
    if isinstance(step, Map):
        return MapKernel(step.formula, step.targets), [("", argument) for argument in step.arguments]
    if isinstance(step, Call):
        assert isinstance(step.kernel, Routine | Instance | Choice)
        return step.kernel, step.arguments
    condition = step.condition
    arguments = ("values", step.values), ("low", Word(condition.low)), ("high", Word(condition.high))
    return within(condition.inside), arguments


def parameter_for(name: str, value: Argument | Word) -> Parameter:
    if isinstance(value, View):
        inner = 1 if value.shape[-1] == 1 else inner_stride(value.strides[-1])
        return Parameter(name, Passing.VIEW, value.dtype, len(value.shape), inner)
    if isinstance(value, Scalar):
        return Parameter(name, Passing.SCALAR, value.dtype)
    if isinstance(value, Word):
        return Parameter(name, Passing.SCALAR)
    return Parameter(name, Passing.STATIC if isinstance(value, Static) else Passing.ABSENT)


class _Encoder:
    def __init__(self) -> None:
        self.encoding = Encoding()
        self._words = self.encoding.words
        self._loops: dict[int, list[tuple[int, int]]] = {}  # The addresses that each moves, and their steps in bytes.

    @property
    def _here(self) -> int:
        return len(self._words)

    def steps(self, steps: Steps) -> None:
        for step in steps:
            match step:
                case Map() | Call():
                    self._call(*kernel_call(step))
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
                case Rows():
                    self.steps(step.body)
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

    def _call(self, code: Code, arguments: Arguments) -> int:
        words = self._words
        start = len(words)
        words.append(0)
        parameters = []
        for name, value in arguments:
            parameters.append(parameter_for(name, value))
            if isinstance(value, View):
                self._address(value)
                words += value.shape
                words += value.strides
            elif isinstance(value, Scalar):
                words.append(int.from_bytes(value.bits, "little", signed=True))
            elif isinstance(value, Word):
                words.append(value.value)
            elif isinstance(value, Static):
                words.append(0)
        if isinstance(code, Choice):
            self.encoding.choices[start] = tuple(Kernel(option, tuple(parameters)) for option in code.options)
            words[start] = code.position
        else:
            self.encoding.kernels[start] = Kernel(code, tuple(parameters))
        return start

    def _address(self, view: View) -> int:
        position = len(self._words)
        itemsize = view.dtype.itemsize
        self._words.append(view.offset * itemsize)
        self.encoding.addresses[position] = view.buffer
        for loop, stride in view.loop_strides:
            self._loops[loop].append((position, stride * itemsize))
        return position

    def _jump_here(self, step: int, word: int = 1) -> None:
        """Make a word of an earlier step the distance from there to here."""
        self._words[step + word] = self._here - step

    def _repeat(self, step: Repeat) -> None:
        skip = self.control(control.jump, 0) if is_symbolic(step.count) else None
        start = self._here
        self._loops[step.loop] = []
        self.steps(step.body)
        end = self._here
        moves = [word for position, stride in self._loops.pop(step.loop) for word in (position - end, stride)]
        mask = _pause_mask(step.body) if step.interruptible else _NEVER
        self.control(control.advance, 0, step.count, start - end, mask, len(moves), *moves)
        self.encoding.exits[end] = Exit(step, (), resume=start)
        if skip is not None:  # It jumps over a loop of no iterations, and into any other.
            enters = minimum(step.count, 1)
            self._words[skip + 1] = (self._here - skip) - enters * (self._here - start)

    def _check(self, step: Check) -> None:
        start = self._call(*kernel_call(step))
        self.encoding.exits[start] = Exit(step, (start + 1,), resume=self._here)

    def _choose(self, flag: View) -> int:
        """Add a step that goes on if the flag is true. If not, it jumps by its first word."""
        start = self._call(control.choose, [("if_false", Word(0)), ("if_true", Word(0)), ("flag", flag)])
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


def _pause_mask(body: Steps) -> int:
    """A loop around other loops pauses in every iteration, since those count from zero each time."""
    nests = any(isinstance(step, While) or (isinstance(step, Repeat) and step.interruptible) for step in walk(body))
    return _ALWAYS if nests else _EVERY_256
