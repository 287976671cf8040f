"""The generated classes of the `tflite` package, as attributes of this module, each loaded on first use.

Importing that package would load all two hundred of them, which takes longer than reading and planning most models.
These copies are private, so they can also read through a quicker table.
"""

import builtins
import functools
import importlib.machinery
import importlib.util
import struct
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from flatbuffers.number_types import Uint8Flags
from flatbuffers.table import Table as LibraryTable

from nnrun.graph import Array

if TYPE_CHECKING:
    import tflite  # noqa: F401 (So that tools which bundle a program see it.)

_SHORT = struct.Struct("<H").unpack_from
_OFFSET = struct.Struct("<I").unpack_from
_SIGNED = struct.Struct("<i").unpack_from


class Table(LibraryTable):
    """A quicker table than the library's, which spends most of its time checking the type of every number.

    The methods in lower case read a field without the bindings, by its slot in the schema. An absent one is 0 or empty.
    """

    __slots__ = ("Bytes", "Pos", "_fields", "_size")

    def __init__(self, content: Any, position: int) -> None:
        self.Bytes = content
        self.Pos = position
        self._fields = position - _SIGNED(content, position)[0]
        if self._fields < 0:
            raise IndexError("A table's fields lie before the start of the file.")
        self._size = _SHORT(content, self._fields)[0]

    @property
    def slots(self) -> int:
        return self._size // 2 - 2

    def Offset(self, entry: int) -> int:
        return _SHORT(self.Bytes, self._fields + entry)[0] if entry < self._size else 0

    def Indirect(self, position: int) -> int:
        return position + _OFFSET(self.Bytes, position)[0]

    def Get(self, flags: Any, position: int) -> Any:
        return flags.packer_type.unpack_from(self.Bytes, position)[0]

    def Vector(self, offset: int) -> int:
        return self.Indirect(self.Pos + offset) + 4

    def VectorLen(self, offset: int) -> int:
        return _OFFSET(self.Bytes, self.Indirect(self.Pos + offset))[0]

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Array:
        start = self.Indirect(self.Pos + offset)
        return np.frombuffer(self.Bytes, _dtype(flags), _OFFSET(self.Bytes, start)[0], start + 4)

    def String(self, position: int) -> bytes:
        start = self.Indirect(position)
        return bytes(self.Bytes[start + 4 : start + 4 + _OFFSET(self.Bytes, start)[0]])

    def offset(self, slot: int) -> int:
        return self.Offset(4 + 2 * slot)

    def number(self, slot: int, flags: Any = Uint8Flags) -> Any:
        return self.Get(flags, self.Pos + offset) if (offset := self.offset(slot)) else 0

    def numbers(self, slot: int, flags: Any) -> list[Any]:
        return self.GetVectorAsNumpy(flags, offset).tolist() if (offset := self.offset(slot)) else []

    def text(self, slot: int) -> str:
        return self.String(self.Pos + offset).decode(errors="replace") if (offset := self.offset(slot)) else ""

    def table(self, slot: int) -> "Table":
        return Table(self.Bytes, self.Indirect(self.Pos + offset)) if (offset := self.offset(slot)) else EMPTY

    def length(self, slot: int) -> int:
        return self.VectorLen(offset) if (offset := self.offset(slot)) else 0

    def tables(self, slot: int) -> list["Table"]:
        offset = self.offset(slot)
        return [Table(self.Bytes, self.Indirect(self.Vector(offset) + 4 * entry)) for entry in range(self.length(slot))]


EMPTY = Table(bytes([4, 0, 4, 0, 4, 0, 0, 0]), 4)  # A vtable of no fields, then a table that points at it.


@functools.cache
def _dtype(flags: Any) -> np.dtype[Any]:
    return np.dtype(flags.name).newbyteorder("<")


def _init(self: Any, content: Any, position: int) -> None:
    self._tab = Table(content, position)


def _import(name: str, *arguments: Any) -> ModuleType:
    """The classes import one another inside their methods."""
    return module(name) if name.startswith("tflite.") else builtins.__import__(name, *arguments)


@functools.cache
def module(name: str) -> ModuleType:
    package = importlib.util.find_spec("tflite")
    spec = package and importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if not spec or not spec.loader:
        raise AttributeError(name)
    made = importlib.util.module_from_spec(spec)
    vars(made)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(made)
    if hasattr(generated := getattr(made, name.removeprefix("tflite.")), "Init"):
        generated.Init = _init
    return made


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    globals()[name] = generated = getattr(module(f"tflite.{name}"), name)
    return generated
