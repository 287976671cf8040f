"""What a device step can be besides a map or a check, and how each step touches memory.

Every step has an index space: the shape of its smallest view. A view with more axes is read or written anywhere along
the further ones.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nnrun.expr import Function
from nnrun.expr.formula import Scalar
from nnrun.graph import Shape
from nnrun.records import frozen
from nnrun.schedule.buffers import AssignedFlag, Persistent
from nnrun.schedule.steps import Call, Map, Step, views_of, walk
from nnrun.schedule.view import View


@frozen()
class Margin:
    """`x` has an element only where `start`, plus each index times its stride, lies in 0 to `extent` - 1."""

    strides: Shape
    start: int
    extent: int


@frozen()
class Fold:
    """`out` combines `x`, times any `weights`, over the further axes. Outside the margins, `x` is `start`."""

    function: Function
    start: Scalar  # It changes no result, however often it is combined.
    margins: tuple[Margin, ...] = ()

    def __str__(self) -> str:
        return f"fold by {self.function.name}"


@frozen()
class Product(Fold):
    """A sum whose index space is batch, rows and one axis of columns. `x` is the same in every column, and `weights`
    in every row."""

    batch_rank: int = 0

    def __str__(self) -> str:
        return "product"


@frozen()
class Gather:
    """`out` is `x` at `indices` on its further axis."""

    def __str__(self) -> str:
        return "gather"


@frozen()
class Put:
    """`x` goes to `out` at `indices` on its further axis."""

    def __str__(self) -> str:
        return "put"


class Access(NamedTuple):
    view: View
    rank: int  # Of the index space.
    writes: bool

    @property
    def is_elementwise(self) -> bool:
        return self.view.ndim == self.rank


ByBuffer = dict[int, list[Access]]  # By the buffer's number.


class Operands(NamedTuple):
    """A call's arguments."""

    x: View
    out: View
    weights: View | None = None
    indices: View | None = None

    @classmethod
    def of(cls, step: Call) -> "Operands":
        return cls(**{name: view for name, view in step.arguments if isinstance(view, View)})


class Matrices(NamedTuple):
    """The extents of a product."""

    batch: int
    rows: int
    columns: int
    depth: int

    @classmethod
    def of(cls, step: Call) -> "Matrices":
        assert isinstance(step.kernel, Product)
        x, out, *_ = Operands.of(step)
        batch_rank = step.kernel.batch_rank
        parts = out.shape[:batch_rank], out.shape[batch_rank:-1], out.shape[-1:], x.shape[out.ndim :]
        return cls(*map(math.prod, parts))


def calls(step: Step, kind: type) -> bool:
    return isinstance(step, Call) and isinstance(step.kernel, kind)


def leaves(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps that have an index space."""
    return (step for step in walk(tuple(steps)) if views_of(step))


def space_of(step: Step) -> Shape:
    return min((view.shape for view in views_of(step)), key=len)


def size_of(step: Step) -> int:
    return math.prod(space_of(step))


def work_of(step: Step) -> int:
    """The elements that it computes or combines."""
    return Operands.of(step).x.size if isinstance(step, Call) and calls(step, Fold) else size_of(step)


def accesses_of(step: Step) -> list[Access]:
    """Reads come first."""
    rank = len(space_of(step))
    if isinstance(step, Map):
        read = dict.fromkeys(step.formula.positions)
        pairs = [(step.arguments[i], False) for i in read] + [(step.arguments[i], True) for i in step.targets]
        return [Access(view, rank, writes) for view, writes in pairs if isinstance(view, View)]
    out = Operands.of(step).out if isinstance(step, Call) else None
    reads = [Access(view, rank, writes=False) for view in views_of(step) if view is not out]
    return [*reads, Access(out, rank, writes=True)] if out else reads


def by_buffer(steps: Iterable[Step]) -> ByBuffer:
    found: ByBuffer = {}
    for step in leaves(steps):
        for access in accesses_of(step):
            found.setdefault(access.view.buffer.number, []).append(access)
    return found


def is_written(accesses: Iterable[Access]) -> bool:
    return any(access.writes for access in accesses)


def is_state(view: View) -> bool:
    return isinstance(view.buffer, Persistent | AssignedFlag)
