"""How a kernel loads and stores the elements of views."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.backends.opencl import overlap
from nnrun.backends.opencl.faults import Faults
from nnrun.backends.opencl.kernels import is_state
from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.source.expressions import type_name
from nnrun.backends.opencl.source.text import KernelText, ParameterKind, both
from nnrun.graph import DType, Shape
from nnrun.graph.symbols import alike
from nnrun.schedule.arena import ALIGNMENT
from nnrun.schedule.buffers import Buffer, Scratch
from nnrun.schedule.view import View


class Facts(NamedTuple):
    """What a kernel's text depends on beyond its own steps."""

    limits: Limits
    uses: Mapping[int, int]  # How many views of each buffer the schedule has.
    counts: overlap.Counts
    faults: Faults
    typical: Callable[[int], int]  # A number for a size, to base choices on. The text must be right at any other.


class Digit(NamedTuple):
    name: str
    extent: int


class Index(NamedTuple):
    """An element's number, as digits. In a task of rows the first is the row."""

    digits: tuple[Digit, ...]
    line: str = ""  # The row's number within its work-group.
    is_real: str = ""  # A work-group's last rows may repeat the last real one. Those store nothing outside it.

    def then(self, name: str, extent: int) -> "Index":
        return self._replace(digits=(*self.digits, Digit(name, extent)))


class KernelWriter(KernelText):
    def __init__(self, facts: Facts, written: set[int]) -> None:
        """`written` has the buffers that any task of the launch writes."""
        super().__init__(facts.limits)
        self.facts = facts
        self.typical = facts.typical
        self.written = written
        self.local_arrays: dict[int, str] = {}  # By the number of the buffer that each stands for.
        self.loops: dict[int, str] = {}  # The iteration that each has reached.
        self._pointers: dict[tuple[int, DType], str] = {}

    @contextlib.contextmanager
    def in_iteration(self, loop: int, iteration: str) -> Iterator[None]:
        """Meanwhile, views lie where they do in that iteration of a loop."""
        around = self.loops
        self.loops = {**around, loop: iteration}
        yield
        self.loops = around

    # Buffers.

    def keep_locally(self, buffer: Buffer, dtype: DType, length: int) -> None:
        self.local_arrays[buffer.number] = self.name("rows")
        self._declare_local(type_name(dtype), self.local_arrays[buffer.number], length)

    def _pointer(self, view: View) -> str:
        """Only what no work-item writes is `restrict`, since compilers move such loads across barriers."""
        number = view.buffer.number
        if (number, view.dtype) not in self._pointers:
            qualifier = "global" if number in self.written else "global const"
            if number not in self.written:
                base = self._parameter(ParameterKind.POINTER, number, "global const char* restrict")
            elif isinstance(view.buffer, Scratch):
                base = self._parameter(ParameterKind.ARENA, 0, "global char*")
            else:
                base = self._parameter(ParameterKind.POINTER, number, "global char*")
            if isinstance(view.buffer, Scratch):
                base = f"({base} + (size_t){ALIGNMENT} * {self._parameter(ParameterKind.OFFSET, number, 'int')})"
            kind = f"{qualifier} {'half' if view.dtype == np.float16 else type_name(view.dtype)}*"
            name = self._pointers[number, view.dtype] = self.name("b")
            self._declarations.append(f"{kind} {name} = ({kind}){base};")
        return self._pointers[number, view.dtype]

    # Addresses.

    def position(self, shape: Shape, strides: Shape, start: int, digits: Sequence[Digit]) -> str:
        """`start`, plus each index of the element times its stride."""
        axes = overlap.axes_of(shape, strides)
        terms = [] if alike(start, 0) else [self.size(start)]
        name = "0"
        extent = 1
        for number, digit in enumerate(digits, 1):
            name = f"({name} * {self.size(digit.extent)} + {digit.name})" if not alike(extent, 1) else digit.name
            extent *= digit.extent
            parts = (axes, []) if number == len(digits) else overlap.divided(axes, extent)
            if parts:  # Otherwise the digit ends within an axis, and is joined with the next.
                own, axes = parts
                terms += self._terms(name, own)
                extent = 1
        return " + ".join(terms) or "0"

    def _terms(self, number: str, axes: Sequence[overlap.Axis]) -> Iterator[str]:
        inner = 1
        for place, (extent, stride) in reversed(list(enumerate(axes))):
            if not alike(stride, 0):
                index = number if alike(inner, 1) else f"QUOTIENT({number}, {self.size(inner)})"
                index = f"REMAINDER({index}, {self.size(extent)})" if place else index
                yield index if alike(stride, 1) else f"{index} * {self.size(stride)}"
            inner *= extent

    def _address(self, view: View, index: Index, is_local: bool) -> str:
        first, *rest = index.digits
        digits = [first._replace(name=index.line), *rest] if is_local else index.digits
        moves = [
            f"{self.loops.get(loop) or self._parameter(ParameterKind.ITERATION, loop, 'int')} * {self.size(stride)}"
            for loop, stride in view.loop_strides
        ]
        return " + ".join([self.position(view.shape, view.strides, view.offset, digits), *moves])

    def load(self, view: View, index: Index, bypass_local: bool = False) -> str:
        if not bypass_local and (array := self.local_arrays.get(view.buffer.number)):
            return f"{array}[{self._address(view, index, is_local=True)}]"
        address = self._address(view, index, is_local=False)
        if view.dtype == np.float16:
            return f"vload_half({address}, {self._pointer(view)})"
        value = f"{self._pointer(view)}[{address}]"
        return f"({value} != 0)" if view.dtype.kind == "b" else value

    def store(self, view: View, index: Index, value: str, bypass_local: bool = False) -> None:
        if not bypass_local and (array := self.local_arrays.get(view.buffer.number)):
            self.line(f"{array}[{self._address(view, index, is_local=True)}] = {value};")
            return
        address = self._address(view, index, is_local=False)
        is_sound = f"!{self.faults}[0]" if self.facts.faults.checks and is_state(view) else ""
        with self.when(both(index.is_real, is_sound)):
            if view.dtype == np.float16:
                self.line(f"vstore_half(SATURATED({value}), {address}, {self._pointer(view)});")
            else:
                self.line(f"{self._pointer(view)}[{address}] = {value};")
