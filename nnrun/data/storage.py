"""Keeps large arrays on disk, so that memory does not grow with the size of a file."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from nnrun.graph import Array, Shape

LARGEST_IN_MEMORY = 4 << 20  # Bytes.
VALUES_PER_PIECE = 1 << 16


@contextlib.contextmanager
def scratch_file(folder: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that leaves nothing behind, even if the process is killed. A memory map of it outlives the block."""
    import tempfile

    with tempfile.TemporaryFile(dir=folder) as file:
        yield file


@contextlib.contextmanager
def seekable_copy(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    import shutil

    with scratch_file() as file:
        shutil.copyfileobj(stream, file)
        file.seek(0)
        yield file


def stored_array(file: IO[bytes], dtype: np.dtype[Any], shape: Shape, order: Literal["C", "F"] = "C") -> Array:
    """The array that starts at a file's position: mapped if it is large. A ValueError if the file ends early."""
    size = math.prod(shape) * dtype.itemsize
    if size > LARGEST_IN_MEMORY:
        return np.memmap(file, dtype, "r", file.tell(), shape, order)
    return np.frombuffer(bytearray(file.read(size)), dtype).reshape(shape, order=order)


def rows_per_piece(values_per_row: int) -> int:
    return max(1, VALUES_PER_PIECE // max(1, values_per_row))


class Spool:
    """An array that grows along axis 0, in a file. Scalars are stacked, unless there is only one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._is_empty = True
        self.dtype: np.dtype[Any] = np.dtype(np.float32)
        self.shape: Shape = (0,)

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_size(self) -> int:
        return math.prod(self.shape[1:])

    def accepts(self, block: Array) -> bool:
        return self._is_empty or (block.dtype, block.shape[1:]) == (self.dtype, self.shape[1:])

    def append(self, block: Array) -> None:
        if self._is_empty:
            self.dtype = block.dtype
            self.shape = block.shape
            self._is_empty = False
        else:
            self.shape = (self.rows + (len(block) if block.ndim else 1), *self.shape[1:])
        self._file.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)

    def pieces(self, rows: int | None = None) -> Iterator[Array]:
        """The array, some rows at a time. A scalar counts as one row."""
        rows = rows or rows_per_piece(self.row_size)
        self._file.seek(0)
        for start in range(0, self.rows, rows):
            yield stored_array(self._file, self.dtype, (min(rows, self.rows - start), *self.shape[1:]))

    def whole(self) -> Array:
        self._file.seek(0)
        return stored_array(self._file, self.dtype, self.shape)


class TextSpool(Spool):
    """A row on each line, because strings have no one size. Its type is what a .npy file needs for the longest."""

    def __init__(self, empty: Spool) -> None:
        super().__init__(empty._file)

    def accepts(self, block: Array) -> bool:
        return self._is_empty or block.shape[1:] == self.shape[1:]

    def append(self, block: Array) -> None:
        import json

        self.shape = block.shape if self._is_empty else (self.rows + len(np.atleast_1d(block)), *self.shape[1:])
        self.dtype = np.dtype(f"U{np.strings.str_len(block).max(initial=self.dtype.itemsize // 4)}")
        self._is_empty = False
        self._file.writelines(f"{json.dumps(row)}\n".encode() for row in np.atleast_1d(block).tolist())

    def pieces(self, rows: int | None = None) -> Iterator[Array]:
        import json

        self._file.seek(0)
        while lines := list(itertools.islice(self._file, rows or rows_per_piece(self.row_size))):
            yield np.array(list(map(json.loads, lines)), "T").reshape(len(lines), *self.shape[1:])


def joined(pieces: Iterable[Array]) -> Array:
    """The pieces joined on axis 0, without ever holding them all."""
    with scratch_file() as file:
        spool = Spool(file)
        for piece in pieces:
            spool.append(piece)
        return spool.whole()
