"""Constants that lie in other files, which must be in the model's own folder."""

import os
import stat
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.number_types import Uint32Flags, Uint64Flags

from nnrun.formats.tflite import newer
from nnrun.graph import Array, Refusal, require
from nnrun.graph.network import Content
from nnrun.mapping import contents_of

_PLAIN_PACKINGS = ("", "unpacked")

# The model's folder; or, by the names that the model gives them, files that were read before.
Neighbours = str | Mapping[str, Content] | None


def external_number(tensor: Any) -> int:
    """0 for a tensor that is not external."""
    return tensor._tab.number(newer.TENSOR_EXTERNAL_BUFFER, Uint32Flags)


class _Entry(NamedTuple):
    file: str
    offset: int
    length: int
    packing: str


class ExternalBuffers:
    """Refusals go on from "its tensor"."""

    def __init__(self, model: Any, neighbours: Neighbours) -> None:
        self._folder = neighbours if isinstance(neighbours, str) else None
        self.files: dict[str, Content] = {} if isinstance(neighbours, str) else dict(neighbours or {})
        self._by_identity: dict[tuple[int, int], Content] = {}  # One file may have any number of names.
        self._groups = model._tab.tables(newer.MODEL_EXTERNAL_GROUPS)
        self._tables = {x.number(0, Uint32Flags): x for x in model._tab.tables(newer.MODEL_EXTERNAL_BUFFERS)}

    def bytes_of(self, number: int) -> Array:
        entry = self._entry(number)
        try:
            require(entry.packing in _PLAIN_PACKINGS, f"its packing {entry.packing!r} is unknown")
            if entry.file not in self.files:
                self.files[entry.file] = self._read(entry)
            _require_within(entry, len(self.files[entry.file]))
        except (Refusal, OSError) as error:
            problem = f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else error
            raise Refusal(f"is in an external buffer in {entry.file!r}, but {problem}") from None
        return np.frombuffer(self.files[entry.file], np.uint8, entry.length, entry.offset)

    def _entry(self, number: int) -> _Entry:
        require(number in self._tables, f"is in external buffer {number}, which the model does not list")
        table = self._tables[number]
        group = table.number(1, Uint32Flags)
        require(group < len(self._groups), f"is in external buffer {number}, for which the model names no file")
        return _Entry(
            file=self._groups[group].text(0),
            offset=table.number(2, Uint64Flags),
            length=table.number(3, Uint64Flags),
            packing=table.text(4),
        )

    def _read(self, entry: _Entry) -> Content:
        if self._folder is None:
            raise Refusal("a model that is given as bytes has no folder to find that in; give its path")
        path = _path_inside(self._folder, entry.file)
        found = os.lstat(path)
        require(stat.S_ISREG(found.st_mode), "that is not a plain file")  # Merely opening a device can act on it.
        _require_within(entry, found.st_size)
        identity = found.st_dev, found.st_ino
        if identity not in self._by_identity:
            with open(path, "rb", opener=_open_cautiously) as file:
                require(os.path.samestat(found, os.fstat(file.fileno())), "that was replaced as it was opened")
                self._by_identity[identity] = contents_of(file)
        return self._by_identity[identity]


def _open_cautiously(path: str, flags: int) -> int:
    """It may have become a link or a pipe since it was checked."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _path_inside(folder: str, name: str) -> str:
    outside = "nnrun reads only from the model's own folder; put the file there, and name it by a relative path"
    require(not os.path.isabs(name) and ".." not in name.split("/") and "\0" not in name, outside)
    folder = os.path.realpath(folder)
    path = os.path.realpath(os.path.join(folder, name))
    require(os.path.commonpath([folder, path]) == folder, "a link leads out of the model's folder; copy the file there")
    return path


def _require_within(entry: _Entry, size: int) -> None:
    require(entry.length, "its length is 0")
    end = entry.offset + entry.length
    require(end <= size, f"it ends at byte {end:,} of a file of {size:,}")
