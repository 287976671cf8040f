"""The text of one kernel as it is written: its lines, its names and its parameters."""

import collections
import contextlib
import enum
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.rounding import ceiling
from nnrun.backends.opencl.source import expressions
from nnrun.backends.opencl.source.expressions import type_name
from nnrun.expr.formula import Formula
from nnrun.graph import DType
from nnrun.graph.symbols import is_symbolic, terms_of

INT = np.dtype(np.int32)
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
MOST_UNROLLED = 16
LOCAL_ALIGNMENT = 16  # Of an array in local memory, in bytes.


class ParameterKind(enum.Enum):
    """Pointers come first, so that none needs padding."""

    ARENA = enum.auto()
    FAULTS = enum.auto()
    POINTER = enum.auto()  # To a buffer, or to the arena that has it.
    OFFSET = enum.auto()  # Of a buffer in the arena, in units of its alignment.
    SYMBOL = enum.auto()
    ITERATION = enum.auto()  # Of a loop that the host runs.


class Parameter(NamedTuple):
    kind: ParameterKind
    key: int | str = 0  # A buffer's or a loop's number, or a symbol.


def both(*conditions: str) -> str:
    return " && ".join(filter(None, conditions))


class KernelText:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.items = limits.group_size
        self.workspace_bytes = 0
        self._parameters: dict[Parameter, tuple[str, str]] = {}  # Each one's type and name.
        self._declarations: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self._numbers: Mapping[str, Iterator[int]] = collections.defaultdict(itertools.count)

    def finish(self) -> tuple[str, list[Parameter]]:
        parameters = sorted(self._parameters, key=lambda parameter: parameter.kind.value)
        if self.workspace_bytes:
            self._declare_local("uint", "workspace", ceiling(self.workspace_bytes, 4))
        head = f"kernel __attribute__((reqd_work_group_size({self.items}, 1, 1))) void NAME("
        head += ", ".join(" ".join(self._parameters[parameter]) for parameter in parameters) + ") {"
        declarations = [f"  {line}" for line in ("const int item = get_local_id(0);", *self._declarations)]
        return "\n".join([head, *declarations, *self._lines, "}\n"]), parameters

    # Lines.

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers[stem])}"

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def let(self, dtype: DType, value: str, stem: str = "v") -> str:
        name = self.name(stem)
        self.line(f"const {type_name(dtype)} {name} = {value};")
        return name

    def array(self, dtype: DType, stem: str, *shape: int) -> str:
        """Of zeros. In registers, if it is indexed only by unrolled loops."""
        name = self.name(stem)
        self.line(f"{type_name(dtype)} {name}{''.join(f'[{extent}]' for extent in shape)} = {{0}};")
        return name

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def when(self, condition: str) -> contextlib.AbstractContextManager[None]:
        return self.block(f"if ({condition})") if condition else contextlib.nullcontext()

    @contextlib.contextmanager
    def loop(
        self, stem: str, end: int, start: int = 0, step: int = 1, unroll: int | None = None, is_entered: bool = False
    ) -> Iterator[str]:
        """A short one is unrolled in full. `is_entered` tells the compiler that it has one iteration or more."""
        if not is_symbolic(end) and 0 < end - start <= step:
            yield str(start)
            return
        name = self.name(stem)
        is_short = not is_symbolic(end) and end - start <= MOST_UNROLLED * step
        self.line(f"#pragma unroll {(unroll or ('' if is_short else 1))}".rstrip())
        bound = f"max({self.size(end)}, {start + 1})" if is_entered and is_symbolic(end) else self.size(end)
        with self.block(f"for (int {name} = {start}; {name} < {bound}; {name} += {step})"):
            yield name

    def barrier(self) -> None:
        if not self._lines[-1].endswith(_BARRIER):
            self.line(_BARRIER)

    def drop_last_barrier(self) -> None:
        if self._lines[-1].endswith(_BARRIER):
            self._lines.pop()

    def formula(self, formula: Formula, read: Callable[[int], str]) -> list[str]:
        return expressions.render(formula, self.limits, read, self.let)

    def literal(self, number: np.generic) -> str:
        return expressions.literal(number, self.limits)

    # Parameters and local memory.

    def _parameter(self, kind: ParameterKind, key: int | str, declared: str) -> str:
        parameter = Parameter(kind, key)
        if parameter not in self._parameters:
            self._parameters[parameter] = declared, self.name(kind.name.lower())
        return self._parameters[parameter][1]

    def size(self, size: int) -> str:
        if not is_symbolic(size):
            return str(size) if size >= 0 else f"({size})"
        terms = [
            " * ".join([*(self._parameter(ParameterKind.SYMBOL, atom, "int") for atom in monomial), str(factor)])
            for monomial, factor in terms_of(size).items()
        ]
        return f"({' + '.join(terms)})"

    def below(self, value: str, limit: int, step: int) -> str:
        """`value < limit`, unless whole steps are sure to end there."""
        return f"{value} < {self.size(limit)}" if is_symbolic(limit) or limit % step else ""

    @property
    def faults(self) -> str:
        return self._parameter(ParameterKind.FAULTS, 0, "volatile global int*")

    def _declare_local(self, kind: str, name: str, length: int) -> None:
        self._declarations.append(f"local {kind} {name}[{length}] __attribute__((aligned({LOCAL_ALIGNMENT})));")

    def workspace(self, dtype: DType, length: int, start: int = 0) -> str:
        """Local memory that is free again after the next barrier but one."""
        self.workspace_bytes = max(self.workspace_bytes, (start + length) * dtype.itemsize)
        name = self.name("work")
        self.line(f"local {type_name(dtype)}* {name} = (local {type_name(dtype)}*)workspace + {start};")
        return name
