"""Where each buffer of a library lies: in the caller's context, in one of the caller's arrays, or among the weights."""

import enum
import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu.export.packing import packed
from nnrun.graph import Array, Variable
from nnrun.ops.state import fresh_value
from nnrun.schedule.arena import round_up
from nnrun.schedule.buffers import AssignedFlag, Buffer, Constant, Persistent
from nnrun.schedule.liveness import lifetimes
from nnrun.schedule.steps import Schedule, views_of, walk
from nnrun.schedule.view import View

LEAST_ALIGNMENT = 8  # Of the widest element. More only keeps vectors within cache lines.


class Area(enum.Enum):
    CONTEXT = enum.auto()
    WEIGHTS = enum.auto()


class Address(NamedTuple):
    base: Area | int  # A number is a position among the inputs and then the outputs.
    offset: int = 0


class Initial(NamedTuple):
    """What a reset puts into a part of the context."""

    address: Address
    size: int
    source: Address | int  # A number is every byte's value.


class Layout:
    """It grows as addresses are asked for, so what no step reads takes no room."""

    def __init__(self, schedule: Schedule, variables: Mapping[str, Variable], alignment: int) -> None:
        self.alignment = alignment
        self.ends = [end for end in (*schedule.inputs, *schedule.outputs) if isinstance(end, View)]
        self.initials: list[Initial] = []
        self.weights: dict[int, Array] = {}  # Bytes, by their offset.
        self.weight_bytes = 0
        self._variables = variables
        self._by_digest: dict[bytes, Address] = {}
        self._addresses = _in_callers_arrays(schedule, self.ends)
        spans = lifetimes(schedule)
        inside = [number for number in spans if number not in self._addresses]
        arena = packed({number: round_up(schedule.buffers[number].size, alignment) for number in inside}, spans)
        self._addresses |= {number: Address(Area.CONTEXT, offset) for number, offset in arena.offsets.items()}
        self.context_bytes = arena.size

    def address_of(self, buffer: Buffer) -> Address:
        if buffer.number not in self._addresses:
            self._addresses[buffer.number] = self._placed(buffer)
        return self._addresses[buffer.number]

    def _placed(self, buffer: Buffer) -> Address:
        if isinstance(buffer, Constant):
            return self.constant(buffer.array)
        if isinstance(buffer, AssignedFlag):
            return self.state(np.zeros(buffer.size, np.uint8))
        assert isinstance(buffer, Persistent), "Only symbolic sizes need the others."
        initial = self._variables[buffer.variable].initial
        first = fresh_value(initial, buffer.shape, buffer.dtype) if initial else buffer.dtype.type(0)
        return self.state(np.broadcast_to(first, buffer.shape))

    def constant(self, array: Array) -> Address:
        """Equal ones are stored once."""
        content = _bytes_of(array)
        digest = hashlib.sha256(content.data).digest()
        if digest not in self._by_digest:
            offset = round_up(self.weight_bytes, self.alignment)
            self.weights[offset] = content
            self.weight_bytes = offset + content.size
            self._by_digest[digest] = Address(Area.WEIGHTS, offset)
        return self._by_digest[digest]

    def state(self, initial: Array) -> Address:
        """Room that lasts from call to call."""
        content = _bytes_of(initial)
        address = Address(Area.CONTEXT, self.context_bytes)
        self.context_bytes += round_up(content.size, self.alignment)
        if content.size:
            is_uniform = content.min() == content.max()
            source = int(content[0]) if is_uniform else self.constant(content)
            self.initials.append(Initial(address, content.size, source))
        return address


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _in_callers_arrays(schedule: Schedule, ends: list[View]) -> dict[int, Address]:
    """The buffers that are wholly an input or an output. No step writes to an input."""
    widest: dict[int, int] = {}
    for view in (view for step in walk(schedule.steps) for view in views_of(step)):
        widest[view.buffer.number] = max(widest.get(view.buffer.number, 0), view.itemsize)
    addresses: dict[int, Address] = {}
    for position, end in enumerate(ends):
        is_aligned = widest.get(end.buffer.number, 0) <= end.itemsize  # A bitcast may have narrowed it.
        if position < len(schedule.inputs) or (end.fills_scratch and is_aligned):
            addresses.setdefault(end.buffer.number, Address(position))
    return addresses
