"""Where a schedule's values lie. Each has a number within its schedule, and none has an address."""

import math
from dataclasses import dataclass
from typing import ClassVar

from nnrun.graph import Array, DType, Shape, Type


@dataclass(frozen=True, slots=True)
class Scratch:
    """A part of the arena."""

    number: int
    size: int  # In bytes, as for every buffer.

    def __str__(self) -> str:
        return f"scratch of {self.size} bytes"


@dataclass(frozen=True, slots=True, eq=False)
class Constant:
    """Weights or a table. Constants compare by their bytes."""

    number: int
    array: Array  # Contiguous.

    @property
    def size(self) -> int:
        return self.array.nbytes

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Constant) or self.number != other.number:
            return False
        return self.array is other.array or self.array.tobytes() == other.array.tobytes()

    def __hash__(self) -> int:
        return self.number

    def __str__(self) -> str:
        return f"constant of {self.size} bytes"


@dataclass(frozen=True, slots=True)
class Persistent:
    """A variable, which the session's state holds."""

    number: int
    variable: str
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"variable {self.variable!r}"


@dataclass(frozen=True, slots=True)
class AssignedFlag:
    """An int32 of the session's state, which is 1 once a variable has a value."""

    number: int
    variable: str
    size: ClassVar[int] = 4

    def __str__(self) -> str:
        return f"whether {self.variable!r} is assigned"


Buffer = Scratch | Constant | Persistent | AssignedFlag


@dataclass(frozen=True, slots=True)
class HostValue:
    """What no buffer can hold, as its shape depends on data or it is no tensor. Python keeps it as an array."""

    number: int
    type: Type  # As the file declares it.

    def __str__(self) -> str:
        return f"host{self.number}"
