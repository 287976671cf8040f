"""How an operator treats axes. Hoisting, padding a batch and splitting one all rest on this statement."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Flattened(NamedTuple):
    """Axis 0 of an operand that the operator first reshapes to [-1, width]."""

    width: int


class ShapeEntry(NamedTuple):
    """One element of an input that holds a shape."""

    slot: int
    element: int


class ParallelAxis(NamedTuple):
    """An axis along which an operator does the same, separately, at every index, however many there are.

    Index i of the outputs depends on index i of the listed inputs, and on the whole of the others.
    """

    inputs: Mapping[int, int | Flattened]  # By slot.
    outputs: tuple[int | Flattened, ...]
    sized_by: ShapeEntry | None = None  # What must equal its extent.


class Axes(NamedTuple):
    """The default claims nothing, so that an operator without a statement is slow but never wrong."""

    parallel: Sequence[ParallelAxis] = ()
    broadcasts: bool = False  # Whether an input of extent 1 serves every index of a parallel axis.
    # The parallel axis that arises if any of these inputs gain a leading axis. Its positions count that axis.
    stacked: ParallelAxis | None = None
