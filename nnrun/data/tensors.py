"""The JSON form of one tensor."""

from typing import Any

import numpy as np

from nnrun.graph import Array


def tensor_json(array: Array) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": json_values(array)}


def json_values(array: Array) -> Any:
    """Nested lists, with strings for the floats that JSON has no number for."""
    if np.isfinite(array).all():
        return array.tolist()
    values = np.asarray(array).astype(object)
    values[np.isnan(array)] = "NaN"
    values[np.isposinf(array)] = "Infinity"
    values[np.isneginf(array)] = "-Infinity"
    return values.tolist()
