"""Constants that are stored without their zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.document.tables import Member, Record
from tools.builder.graph import Tensor
from tools.builder.tensors import constant


def sparse_constant(
    values: NDArray[Any],
    levels: str,
    *,
    order: Sequence[int] | None = None,
    blocks: dict[int, int] | None = None,
    index_type: str = "Int32Vector",
) -> Tensor:
    """`blocks` maps axes to block sizes, and adds an axis for each. `levels` has a letter for each axis,
    in the order of traversal: "d" for dense or "s" for sparse."""
    blocks = blocks or {}
    tree = values
    for axis, size in blocks.items():
        tree = np.moveaxis(tree.reshape(*tree.shape[:axis], -1, size, *tree.shape[axis + 1 :]), axis + 1, -1)
    order = order or range(tree.ndim)
    nodes = [tree.transpose(order)]
    metadata = []
    for level, axis in zip(levels, order, strict=True):
        kept = [[i for i, child in enumerate(node) if level == "d" or child.any()] for node in nodes]
        nodes = [node[i] for node, indices in zip(nodes, kept, strict=True) for i in indices]
        metadata.append({"dense_size": tree.shape[axis]} if level == "d" else _compressed(kept, index_type))
    tensor = constant(np.array(nodes, values.dtype))
    tensor.shape = values.shape
    tensor.sparsity = {"traversal_order": list(order), "block_map": list(blocks), "dim_metadata": metadata}
    return tensor


def _compressed(kept: list[list[int]], index_type: str) -> Record:
    return {
        "format": bindings.DimensionType.SPARSE_CSR,
        "array_segments": Member(index_type, {"values": np.cumsum([0, *map(len, kept)]).tolist()}),
        "array_indices": Member(index_type, {"values": [i for indices in kept for i in indices]}),
    }
