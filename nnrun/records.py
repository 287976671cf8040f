"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class, which for nnrun's hundred classes takes as long as importing NumPy.
Here all classes share the three that compare and print.
"""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(*, eq: bool = True, **options: bool) -> Callable[[Class], Class]:
    """As `dataclass(frozen=True)`."""

    def define(plain: Class) -> Class:
        plain.__doc__ = plain.__doc__ or plain.__name__  # Or `dataclass` would work out a signature to put there.
        made: Any = dataclasses.dataclass(frozen=True, repr=False, eq=False, **options)(plain)
        made.__repr__ = _repr
        if eq:
            compared = [field.name for field in dataclasses.fields(made) if field.compare]
            made._compared = staticmethod(operator.attrgetter("__class__", *compared))
            made.__eq__ = _equal
            made.__hash__ = _hash
        return made

    return define


def _repr(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _equal(self: Any, other: Any) -> bool:
    compared = self._compared
    return compared(self) == compared(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(self._compared(self))
