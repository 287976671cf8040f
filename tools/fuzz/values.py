"""Seeded changes that know no file format: to bytes, to one value, or to some value of a tree."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

INTEGERS = (-1, -2, 0, 0, 1, 1, 2, 3, 4, 5, 7, 16, 17, 33, 127, 255, 1000, 2**16, 2**31 - 1, -(2**31))
WIDE_INTEGERS = (2**31, 2**32 - 1, 2**32, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 1.0, 0.5, 2.0**-15, 1e-30, 1e30, 1e-44, float("inf"), float("nan"))
BELL = "\a"  # It stands for every character that could steer a terminal.
TEXTS = (
    *("", " ", "a word", "x" * 5000, "é漢😀", "a\0b", f"{BELL}\n", '*/ "<&|\\', "%s{0}", "??/"),
    *("(", "(a*)*b", "\\9", "[^ ]*", "$", ".{1000}"),  # As patterns.
    *("-1", "0", "nan", "1e999", "9" * 30, "1,2", "1,1,1,1,1", "-1,0,inf"),  # As numbers.
    *("SAME", "VALID", "EXPLICIT", "NCHW", "...", "ii->i", "ab,bc->", "UTF-16-BE"),  # As attributes.
)


def damaged(content: bytes, rng: random.Random) -> bytes:
    changed = bytearray(content or b"\0")
    for _ in range(rng.choice((1, 1, 2, 8))):
        at = rng.randrange(len(changed))
        if rng.random() < 0.5:
            changed[at] ^= 1 << rng.randrange(8)
        else:
            changed[at & -4 : (at & -4) + 4] = rng.choice(INTEGERS).to_bytes(4, "little", signed=True)
    return bytes(changed[: rng.randrange(len(changed))] if rng.random() < 0.1 else changed)


def other(value: Any, rng: random.Random) -> Any:
    """Another value of the same kind. None counts as an empty list."""
    if isinstance(value, np.generic):
        return cast(other(value.item(), rng), value.dtype)[()]
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, int):
        choices = value + 1, value - 1, rng.choice(INTEGERS), rng.choice(INTEGERS), rng.choice(WIDE_INTEGERS)
        return rng.choices(choices, (4, 4, 4, 4, 1))[0]
    if isinstance(value, str):
        return rng.choice(TEXTS)
    if isinstance(value, bytes):
        return rng.choice(TEXTS).encode() if rng.random() < 0.6 else damaged(value, rng)
    return _other_items(value.tolist() if isinstance(value, np.ndarray) else list(value or ()), rng)


def _other_items(items: list[Any], rng: random.Random) -> list[Any]:
    kind = rng.random()
    if kind < 0.15 or not items:
        return [*items, rng.choice(items or [1])]
    if kind < 0.3:
        return items[1:]
    change_within(items, rng)
    return items


@np.errstate(all="ignore")
def cast(value: Any, dtype: Any) -> Any:
    """An array in which a number that the type cannot hold has wrapped or overflowed."""
    return np.asarray(value).astype(dtype)


def change_within(tree: Any, rng: random.Random, strangers: Sequence[Any] = ()) -> None:
    """Change one value in nested dicts, lists and flatbuffer tables. Now and then it becomes one of `strangers`."""
    node = vars(tree) if _is_table(tree) else tree
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    value = node[key]
    has_parts = _is_table(value) or (isinstance(value, dict | list) and bool(value))
    if strangers and rng.random() < 0.07:
        node[key] = rng.choice(strangers)
    elif has_parts and rng.random() < 0.9:
        change_within(value, rng, strangers)
    elif _is_table(value):
        node[key] = None
    elif isinstance(value, dict):
        node[key] = dict(list(value.items())[1:])
    else:
        node[key] = other(value, rng)


def _is_table(value: Any) -> bool:
    return hasattr(value, "Pack")
