"""What every backend provides, from a graph to something that runs."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, TypeVarTuple

import numpy as np

from nnrun.graph import Array, Graph, Location, Node, Text
from nnrun.graph.symbols import Sizes
from nnrun.ops.reference import Planner
from nnrun.ops.state import State
from nnrun.passes.specialise import Specialised
from nnrun.schedule.arena import Arena, aligned_zeros
from nnrun.schedule.buffers import AssignedFlag, Grid, HostValue, Numbers, OutsideBuffer
from nnrun.schedule.context import Context
from nnrun.schedule.steps import Place, Schedule

Shared = TypeVar("Shared")
Arguments = TypeVarTuple("Arguments")


class Executable(Protocol):
    """A schedule in one caller's memory. Write `inputs`, call `run`, read `outputs`.

    An array stays where it is, unless its place is a HostValue: then it is replaced in the list.
    """

    inputs: list[Array]
    outputs: list[Array]

    def run(self) -> None: ...

    def ticks(self) -> Mapping[Location, int]:
        """If it was lowered for a profile, the time that each layer has taken, in any unit."""


class Borrowing:
    """An executable that can work in the caller's own arrays."""

    borrowed_bytes = 0  # Of the inputs and outputs that `run_on` need not copy.

    def run_on(self, arrays: Sequence[Array]) -> list[Array]:
        """On arrays of the inputs' sizes and types. The outputs are new. `inputs` and `outputs` are left stale."""
        raise NotImplementedError


def borrowing(executable: Executable) -> Borrowing | None:
    return executable if isinstance(executable, Borrowing) and executable.borrowed_bytes else None


class Workspace:
    """What the executables of one caller share: the state, an arena, and whatever else a backend needs."""

    def __init__(self, state: State, planner: Planner | None = None) -> None:
        self.state = state
        self.planner = planner  # For segments.
        self.arena = aligned_zeros((0,), np.uint8)
        self.arena_address = self.arena.ctypes.data
        self.capacity = 0  # Of the largest arena that it holds, here or on a device.
        self._shared: dict[Hashable, Any] = {}

    def reserve(self, size: int) -> Array:
        """The arena, or a larger one. Earlier executables keep theirs."""
        if size > len(self.arena):
            self.arena = aligned_zeros((size,), np.uint8)
            self.arena_address = self.arena.ctypes.data
            self.capacity = max(self.capacity, size)
        return self.arena

    def for_guests(self) -> "Workspace":
        """A fallback runs while this arena is in use."""
        return self.shared(Workspace, self.state, self.planner)

    def shared(self, make: Callable[[*Arguments], Shared], *arguments: *Arguments) -> Shared:
        """`make(*arguments)`, made once."""
        key = make, *arguments
        if key not in self._shared:
            self._shared[key] = make(*arguments)
        return self._shared[key]


class Program(Protocol):
    """A compiled schedule. It is immutable, so sessions share it."""

    def load(self, workspace: Workspace, sizes: Sizes) -> Executable: ...


class Blocking(NamedTuple):
    """How many samples a backend wants at once."""

    least_input_bytes: int = 1 << 19  # A block's activations then stay near a CPU's cache.
    most_input_bytes: int = 1 << 19  # Between the two, each of `least_threads` gets one block.
    most_bytes: int = 16 << 20  # Of inputs, outputs and intermediates.
    most_calls: int = 96
    most_rows_in_call: int = 48  # Of an open batch that is divided.
    least_threads: int = 1  # That run blocks side by side.


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def blocking(self) -> Blocking: ...

    @property
    def handover_cost(self) -> int:
        """Of a trip to the fallback and back, in the multiply-adds that the fallback would do meanwhile."""

    @property
    def fallback(self) -> "Backend | None":
        """None if it refuses nothing."""

    def optimise(self, model: Specialised, samples: int) -> Graph | None:
        """The graph that it wants to run. With `samples`, one for that many calls at once, or None if it has none."""

    def refusal(self, node: Node) -> str | None:
        """Why it cannot run an operation, apart from the operations inside that."""

    def lower(self, graph: Graph, context: Context) -> Schedule:
        """Of a graph whose refused operations are in partitions. Nothing is compiled yet."""

    def compile(self, schedule: Schedule, arena: Arena) -> Program: ...


def arrays_at(places: Iterable[Place], arena: Arena, memory: Array, sizes: Sizes) -> list[Array]:
    """A schedule's inputs or outputs. Until it has a value, a HostValue has the shape that the file declares."""

    def array_at(place: Place) -> Array:
        if isinstance(place, HostValue):
            blank = b"" if isinstance(place.type, Text) else 0
            return np.full(sizes.of_each(place.type.shape), blank, place.type.dtype)
        view = place.at(sizes) if sizes else place
        if isinstance(view.buffer, Numbers | Grid):
            return view.within(view.buffer.filled(sizes))
        if view.is_constant:
            return view.array.copy()
        return view.within(memory, sizes.of(arena.offsets[view.buffer.number]))

    return list(map(array_at, places))


def outside_array(buffer: OutsideBuffer, state: State, sizes: Sizes) -> Array:
    if isinstance(buffer, Numbers | Grid):
        return buffer.filled(sizes)
    if isinstance(buffer, AssignedFlag):
        return state.assigned[buffer.variable]
    return state.storage(buffer.variable, sizes.of_each(buffer.shape), buffer.dtype)
