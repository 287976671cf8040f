"""An encoded schedule, linked to its kernels and constants, and then to a session's memory."""

import collections
import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from nnrun.backends.cpu.abi import Kernel
from nnrun.backends.cpu.encoding import ENTRY_WORD, Encoding, encode
from nnrun.backends.cpu.kernels.threads import serve
from nnrun.backends.cpu.loading.loader import addresses_of
from nnrun.backends.cpu.target import Target
from nnrun.backends.cpu.team import CALL, Team
from nnrun.backends.guests import HostValues
from nnrun.backends.interface import Backend, Borrowing, Executable, Workspace, arrays_at, outside_array
from nnrun.backends.plan import Plan
from nnrun.errors import explains_memory
from nnrun.graph import Array, Location, Refusal
from nnrun.graph.symbols import Sizes, SizeTable, Symbolic, alike
from nnrun.ops.control import endless
from nnrun.ops.reference import failure
from nnrun.schedule.arena import Arena
from nnrun.schedule.bounds import assert_views_inside
from nnrun.schedule.buffers import Constant, OutsideBuffer, Scratch
from nnrun.schedule.steps import Check, HostCall, Schedule, While
from nnrun.schedule.view import View

_LEAST_BORROWED = 128 << 10  # Bytes. Fewer are copied sooner than their addresses are changed.


class CpuProgram:
    def __init__(self, schedule: Schedule, arena: Arena, target: Target, fallback: Backend) -> None:
        self.schedule = schedule
        self.arena = arena
        encoding = encode(schedule)
        self.check_bounds = target.check_bounds
        self.exits = encoding.exits
        self.boards = encoding.boards
        self.clocks = encoding.clocks
        self.clock_slots = encoding.clock_slots
        self.threads = encoding.most_tasks
        self.serve = addresses_of([Kernel(serve)], target)[0] if self.boards else 0
        self.guests = {
            position: Plan(fallback, found.step.schedule).program
            for position, found in self.exits.items()
            if isinstance(found.step, HostCall)
        }
        self._link_kernels(encoding, target)
        self._link_buffers(encoding)
        symbolic = {position: word for position, word in enumerate(encoding.words) if isinstance(word, Symbolic)}
        self.symbolic = np.array(list(symbolic), np.intp)
        self.symbolic_words = SizeTable(list(symbolic.values()))
        self.words = np.array([0 if isinstance(word, Symbolic) else word for word in encoding.words], np.int64)

    def _link_kernels(self, encoding: Encoding, target: Target) -> None:
        """A kernel's word takes its address. That of a choice takes a position in `options`, until sizes are known."""
        addresses = addresses_of(encoding.all_kernels, target)
        first_option = 0
        for position, kernels in encoding.choices.items():
            encoding.words[position] += first_option
            first_option += len(kernels)
        self.choices = np.array(list(encoding.choices), np.intp)
        self.options = np.array(addresses[:first_option], np.int64)
        for position, address in zip(encoding.kernels, addresses[first_option:], strict=True):
            encoding.words[position] = address

    def _link_buffers(self, encoding: Encoding) -> None:
        """The words of constants take their addresses. The others are listed, for a session's memory to complete."""
        ends = _movable_ends(self.schedule)
        pointers: dict[int, list[int]] = {number: [] for number in ends.values()}
        in_arena = []
        self.outside: dict[OutsideBuffer, list[int]] = {}  # The words that point into each.
        for position, buffer in encoding.addresses.items():
            if isinstance(buffer, Scratch):
                encoding.words[position] += self.arena.offsets[buffer.number]
                in_arena.append(position)
                if buffer.number in pointers:
                    pointers[buffer.number].append(position)
            elif isinstance(buffer, Constant):
                encoding.words[position] += buffer.array.ctypes.data
            else:
                self.outside.setdefault(buffer, []).append(position)
        self.in_arena = np.array(in_arena, np.intp)
        # For each input and then each output that may lie elsewhere, the words that point into it.
        self.pointers = {end: np.array(pointers[number], np.intp) for end, number in ends.items()}
        self.end_words = np.array([word for words in pointers.values() for word in words], np.intp)

    def load(self, workspace: Workspace, sizes: Sizes) -> Executable:
        if self.check_bounds:
            assert_views_inside(self.schedule.steps, sizes, {})
        return CpuExecutable(self, workspace, sizes)


def _movable_ends(schedule: Schedule) -> dict[int, int]:
    """By position among the inputs and outputs, the buffers that are wholly one of them. No step writes to an input."""
    ends = *schedule.inputs, *schedule.outputs
    views = [end for end in ends if isinstance(end, View)]
    if len(views) < len(ends):
        return {}
    uses = collections.Counter(view.buffer.number for view in views)
    return {
        end: view.buffer.number
        for end, view in enumerate(views)
        if view.fills_scratch and uses[view.buffer.number] == 1 and alike(view.offset, 0)
    }


class CpuExecutable(Borrowing):
    def __init__(self, program: CpuProgram, workspace: Workspace, sizes: Sizes) -> None:
        self._program = program
        self._sizes = sizes
        self._arena = workspace.reserve(sizes.of(program.arena.size))
        self._words = program.words.copy()
        if sizes:
            self._words[program.symbolic] = program.symbolic_words.at(sizes)
            self._words[program.choices] = program.options[self._words[program.choices]]
        self._words[program.in_arena] += workspace.arena_address
        self._outside = [outside_array(buffer, workspace.state, sizes) for buffer in program.outside]
        for positions, array in zip(program.outside.values(), self._outside, strict=True):
            address = array.ctypes.data
            for position in positions:
                self._words[position] += address
        self._enter: Callable[[ctypes.c_void_p], int] = CALL(int(self._words[0]))
        if program.boards:
            team = workspace.shared(Team, program.threads, program.serve)
            self._enter = team.around(self._enter)
            self._words[program.boards] = team.board.ctypes.data
        if program.clocks:
            self._ticks = np.zeros(len(program.clock_slots) + 1, np.int64)
            self._words[program.clocks] = self._ticks.ctypes.data
        self._pristine = self._words.copy()

        self._guests = {
            position: guest.load(workspace.for_guests(), sizes) for position, guest in program.guests.items()
        }
        schedule = program.schedule
        self.inputs = arrays_at(schedule.inputs, program.arena, self._arena, sizes)
        self.outputs = arrays_at(schedule.outputs, program.arena, self._arena, sizes)
        self._first_step = ctypes.c_void_p(self._words.ctypes.data)
        self._end = len(self._words) - 1
        ends = *self.inputs, *self.outputs
        self._movable = {end: ends[end].ctypes.data for end in program.pointers if ends[end].nbytes >= _LEAST_BORROWED}
        self.borrowed_bytes = sum(ends[end].nbytes for end in self._movable)

    def run(self) -> None:
        position = self._enter(self._first_step)
        if position != self._end:
            self._finish(position)

    def run_on(self, arrays: Sequence[Array]) -> list[Array]:
        given = {}
        for end, (own, array) in enumerate(zip(self.inputs, arrays, strict=True)):
            if end in self._movable and array.flags.c_contiguous and array.flags.aligned:
                given[end] = array
            else:
                own[...] = array.reshape(own.shape)
        outputs = dict(enumerate(self.outputs, len(self.inputs)))
        given |= {end: np.empty_like(own) for end, own in outputs.items() if end in self._movable}
        try:
            for end, array in given.items():
                self._words[self._program.pointers[end]] += array.ctypes.data - self._movable[end]
            self.run()
        finally:
            self._words[self._program.end_words] = self._pristine[self._program.end_words]
        return [given[end] if end in given else own.copy() for end, own in outputs.items()]

    def ticks(self) -> Mapping[Location, int]:
        return {location: int(self._ticks[slot]) for location, slot in self._program.clock_slots.items() if location}

    @explains_memory
    def _finish(self, position: int) -> None:
        """Serve the program's exits until it ends. Between them, Python sees Ctrl-C."""
        schedule = self._program.schedule
        host_values = HostValues(schedule.inputs, self.inputs)
        try:
            while position != self._end:
                step, words, resume = self._program.exits[position]
                self._words[ENTRY_WORD] = resume
                if isinstance(step, HostCall):
                    host_values.call(self._guests[position], step, self._locator(words))
                elif isinstance(step, Check | While):
                    self._explain(step, int(self._words[words[0]]))
                position = self._enter(self._first_step)
        finally:
            self._words[:] = self._pristine  # A loop that was cut short has left its addresses moved.
        host_values.deliver(schedule.outputs, self.outputs)

    def _explain(self, step: Check | While, word: int) -> None:
        try:
            if isinstance(step, Check):
                condition = replace(step.condition, high=self._sizes.of(step.condition.high))
                condition.verify(_array_at(word, step.values.at(self._sizes)).reshape(self._sizes.of_each(step.shape)))
            elif word > (limit := self._sizes.of(step.limit)):
                raise endless(limit)
        except Refusal as refusal:
            raise failure(step.location, refusal) from None

    def _locator(self, words: Sequence[int]) -> Callable[[View], Array]:
        addresses = (int(self._words[word]) for word in words)
        return lambda view: _array_at(next(addresses), view)


def _array_at(address: int, view: View) -> Array:
    """A view where the program has it now, which loops may have moved it to."""
    strides = tuple(stride * view.itemsize for stride in view.strides)
    interface = {
        "version": 3,
        "data": (address, False),
        "shape": view.shape,
        "strides": strides,
        "typestr": view.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
