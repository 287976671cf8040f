"""Types, numbers and names, as C has them."""

import re
import textwrap

import numpy as np

from nnrun.graph import Array, DType

_TYPES = {"bool": "uint8_t", "float16": "uint16_t", "float32": "float", "float64": "double", "complex64": "float"}
_WIDTH = 116


def type_of(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def elements_of(array: Array) -> Array:
    """In the type that `type_of` names."""
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view({"bool": np.uint8, "float16": np.uint16, "complex64": np.float32}.get(flat.dtype.name, flat.dtype))


def literal(number: np.generic) -> str:
    if isinstance(number, np.floating):
        if not np.isfinite(number):
            return "NAN" if np.isnan(number) else "-" * bool(number < 0) + "INFINITY"
        return str(number) + "f" * (number.dtype == np.float32)
    if number.dtype == np.int64 and number == np.iinfo(np.int64).min:  # C would negate a number that does not fit.
        return "INT64_MIN"
    return str(number) + "u" * (number.dtype == np.uint64)


def initialiser(numbers: Array) -> str:
    """C has no empty one."""
    text = ", ".join(map(literal, numbers)) or "0"
    if len(text) < _WIDTH // 2:
        return f"{{{text}}}"
    lines = textwrap.wrap(text, _WIDTH, break_on_hyphens=False)
    return "\n    ".join(["{", *lines]) + "\n}"


def in_comment(text: object) -> str:
    """ASCII that can neither end a comment, nor begin one, nor make a trigraph."""
    spelt = str(text).encode("unicode_escape").decode()
    return re.sub(r"\*|(?<=\?)\?", lambda found: f"\\x{ord(found[0]):02x}", spelt)
