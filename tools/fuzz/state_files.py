"""Seeded changes to a stream's state file."""

import io
import json
import random
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from tools.fuzz.values import cast, change_within, damaged, other

_TYPES = (
    "float32",
    "float64",
    "float16",
    "complex64",
    "int8",
    "int64",
    "uint64",
    "bool",
    "S3",
    "U3",
    "M8[s]",
    "i1,i1",
    ">f4",
)
_STRANGERS: Sequence[Any] = None, [], {}, 1, [[1]], "variables", "inputs", "rows", "counts", "skip"
_MOST_ELEMENTS = 1 << 16


def mutated_state(content: bytes, rng: random.Random) -> bytes:
    kind = rng.random()
    if kind < 0.15:
        return damaged(content, rng)
    if kind < 0.3:
        return _with_damaged_member(content, rng)
    arrays = dict(np.load(io.BytesIO(content)))
    if kind < 0.5:
        about = json.loads(arrays["about"].item())
        change_within(about, rng, _STRANGERS)
        arrays["about"] = json.dumps(about)
    else:
        name = rng.choice(list(arrays))
        arrays[name] = _other_array(arrays[name], rng)
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def _with_damaged_member(content: bytes, rng: random.Random) -> bytes:
    """Its checksum holds."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), damaged(old.read(name), rng) if name == chosen else old.read(name))
    return file.getvalue()


def _other_array(array: Any, rng: random.Random) -> Any:
    kind = rng.random()
    if kind < 0.3:
        return np.zeros(array.shape, rng.choice(_TYPES))
    if kind < 0.6 and array.dtype.kind in "fi":
        return np.full(array.shape, cast(other(array.dtype.type().item(), rng), array.dtype))
    shape = [abs(size) % 19 for size in other(array.shape, rng)]
    return np.resize(array, shape if np.prod(shape) < _MOST_ELEMENTS else ())
