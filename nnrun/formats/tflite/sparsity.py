"""Sparse tensors: where in the dense tensor each stored element belongs.

Some axes may be cut into blocks, which adds an axis for the position within each. All these axes are then
walked in a given order, as the levels of a tree. A level lists either every child or only those that exist.
"""

import math
from typing import Any

import numpy as np

from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.fields import listed, tables
from nnrun.graph import Array, Shape, require

_VECTORS = {1: bindings.Int32Vector, 2: bindings.Uint16Vector, 3: bindings.Uint8Vector}


def stored_positions(sparsity: Any, shape: Shape) -> Array:
    """Offsets into the flattened tensor. A refusal goes on from "its tensor"."""
    require(math.prod(shape), "is sparse, and empty")
    levels = tables(sparsity, "DimMetadata")
    positions = np.zeros(1, np.int64)
    for level, (extent, stride) in zip(levels, _layout(sparsity, levels, shape), strict=True):
        if level.Format() == bindings.DimensionType.DENSE:
            require(level.DenseSize() == extent, "is sparse, with a dense axis of the wrong size")
            positions = (positions[:, None] + np.arange(extent) * stride).ravel()
        else:
            counts, indices = _children(level, len(positions), extent)
            positions = positions.repeat(counts) + indices * stride
    return positions


def described(sparsity: Any) -> dict[str, Any]:
    """The table under the schema's own names. Empty for a dense tensor."""
    if not sparsity:
        return {}
    levels: list[dict[str, Any]] = []
    for level in tables(sparsity, "DimMetadata"):
        if level.Format() == bindings.DimensionType.DENSE:
            levels.append({"format": 0, "dense_size": level.DenseSize()})
        else:
            segments = _vector(level.ArraySegmentsType(), level.ArraySegments()).astype(np.int32)
            indices = _vector(level.ArrayIndicesType(), level.ArrayIndices()).astype(np.int32)
            levels.append({"format": 1, "array_segments": segments, "array_indices": indices})
    found = {"traversal_order": np.array(listed(sparsity.TraversalOrderAsNumpy()), np.int32)}
    if not sparsity.BlockMapIsNone():
        found["block_map"] = np.array(sparsity.BlockMapAsNumpy(), np.int32)
    return {**found, "dim_metadata": levels}


def _layout(sparsity: Any, levels: list[Any], shape: Shape) -> list[tuple[int, int]]:
    """The extent and the stride of each level."""
    order = listed(sparsity.TraversalOrderAsNumpy())
    blocked = listed(sparsity.BlockMapAsNumpy())
    require(
        sorted(order) == list(range(len(shape) + len(blocked))) and len(levels) == len(order),
        "is sparse, and does not describe each axis once",
    )
    axes = [(extent, math.prod(shape[axis + 1 :])) for axis, extent in enumerate(shape)]
    for axis in blocked:
        size = levels[order.index(len(axes))].DenseSize()
        require(0 <= axis < len(shape), "is sparse, with blocks on an axis that it lacks")
        require(size > 0 and axes[axis][0] % size == 0, "is sparse, with blocks that do not divide its shape")
        extent, stride = axes[axis]
        axes[axis] = extent // size, stride * size
        axes.append((size, stride))
    return [axes[axis] for axis in order]


def _children(level: Any, parents: int, extent: int) -> tuple[Array, Array]:
    """How many each parent has, and the indices of them all."""
    bounds = _vector(level.ArraySegmentsType(), level.ArraySegments())[: parents + 1]
    indices = _vector(level.ArrayIndicesType(), level.ArrayIndices())
    counts = np.diff(bounds)
    require(
        len(bounds) > parents and bounds[0] == 0 and bounds[-1] <= len(indices) and (counts >= 0).all(),
        "is sparse, with segments that do not fit its indices",
    )
    indices = indices[: bounds[-1]]
    require(((indices >= 0) & (indices < extent)).all() and (counts <= extent).all(), "has a sparse index out of range")
    return counts, indices


def _vector(kind: int, table: Any) -> Array:
    require(kind in _VECTORS and table, "is sparse, but lacks its indices")
    vector = _VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array([] if vector.ValuesIsNone() else vector.ValuesAsNumpy(), np.int64)
