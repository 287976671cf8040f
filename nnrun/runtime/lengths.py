"""Lengths for open axes at which a model runs. Files store 1 there, which is too short for many."""

from collections.abc import Iterator

from nnrun.graph import Graph, Network, Shape

LONGEST_TRIED = 1 << 13
MOST_ELEMENTS_TRIED = 1 << 20
MOST_EXTENTS_TRIED = 24


def candidates(network: Network, graph: Graph) -> Iterator[tuple[Shape, ...]]:
    """Shapes for the inputs, short ones first. A length that is baked in shows among the model's own extents."""
    extents = {extent for tensors in network.tensors for tensor in tensors for extent in tensor.shape if extent > 1}
    powers = (1 << power for power in range(1, LONGEST_TRIED.bit_length()))
    lengths = sorted({3, *powers, *sorted(extents)[:MOST_EXTENTS_TRIED]})
    open_axes = {axis for like in graph.inputs for axis in like.open_axes}
    choices = dict.fromkeys(map(frozenset, (open_axes - {0}, open_axes & {0})))
    for axes in filter(None, choices):
        for length in lengths:
            inputs = [
                like.with_shape(
                    tuple(length if axis in axes and axis in like.open_axes else n for axis, n in enumerate(like.shape))
                )
                for like in graph.inputs
            ]
            if all(
                new.size <= max(old.size, MOST_ELEMENTS_TRIED) for old, new in zip(graph.inputs, inputs, strict=True)
            ):
                yield tuple(x.shape for x in inputs)
