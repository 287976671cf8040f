"""Takes values out of the bindings' tables, and reports a file in which that fails."""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnrun.errors import ModelError
from nnrun.graph import Array, Refusal
from nnrun.graph.network import Content


def damaged(what: str) -> ModelError:
    return ModelError(f"is damaged: {what}")


@contextlib.contextmanager
def reporting_damage(subject: str = "") -> Iterator[None]:
    """Without a subject, the message is left for the caller to put the file's name to."""
    try:
        yield
    except ModelError:
        raise
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, Refusal) as error:
        # These are how the flatbuffer library reports an offset that leads out of the file.
        problem = "is cut off or damaged; download or export it again"
        raise ModelError(f"{subject} {problem}." if subject else problem) from error


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def listed(vector: Any) -> list[Any]:
    """A vector of numbers. The bindings give 0 for one that is absent."""
    return [] if isinstance(vector, int) else vector.tolist()


def tables(owner: Any, field: str) -> list[Any]:
    return [getattr(owner, field)(index) for index in range(getattr(owner, f"{field}Length")())]


def buffer_bytes(table: Any, content: Content | bytearray) -> Array:
    return table.DataAsNumpy() if table.DataLength() else bytes_behind(content, table.Offset(), table.Size())


def bytes_behind(content: Content | bytearray, offset: int, size: int) -> Array:
    """Files over 2 GB keep their weights and custom options behind the flatbuffer. An offset of 1 is a placeholder."""
    if offset <= 1:
        return np.empty(0, np.uint8)
    if offset + size > len(content):
        raise IndexError("The bytes end beyond the file.")
    return np.frombuffer(content, np.uint8, size, offset)
