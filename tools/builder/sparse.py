"""Constants that are stored without their zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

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
        metadata.append(
            schema.DimensionMetadataT(denseSize=tree.shape[axis]) if level == "d" else _compressed(kept, index_type)
        )
    tensor = constant(np.array(nodes, values.dtype))
    tensor.shape = values.shape
    tensor.sparsity = schema.SparsityParametersT(list(order), list(blocks), metadata)
    return tensor


def _compressed(kept: list[list[int]], index_type: str) -> Any:
    vector = getattr(schema, f"{index_type}T")
    kind = getattr(schema.SparseIndexVector, index_type)
    return schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=kind,
        arraySegments=vector(np.cumsum([0, *map(len, kept)]).tolist()),
        arrayIndicesType=kind,
        arrayIndices=vector([i for indices in kept for i in indices]),
    )
