"""Lengths for open axes at which a model runs. Files store 1 there, which is too short for many."""

import math
from collections.abc import Callable, Container, Iterator

from nnrun import limits
from nnrun.graph import Graph, Layer, Network, Operand, Shape
from nnrun.ops.views import Rearrange
from nnrun.passes.specialise import Specialised
from nnrun.records import frozen

LONGEST_TRIED = 1 << 13
MOST_ELEMENTS_TRIED = 1 << 20
MOST_EXTENTS_TRIED = 24


@frozen()
class Example:
    """The inputs' shapes for a caller who names none."""

    shapes: tuple[Shape, ...]
    misfits: frozenset[Layer] = frozenset()  # Layers that need other lengths, where no length that was tried runs.


def find_example(
    network: Network, graph: Graph, specialise: Callable[[tuple[Shape, ...] | None], Specialised]
) -> Example:
    """The stored shapes, unless the model refuses those and takes other lengths on its open axes.

    `specialise` takes the inputs' shapes, or None if they are unknown.
    """
    stored = tuple(like.shape for like in graph.inputs)
    if not any(like.open_axes for like in graph.inputs):
        return Example(stored)
    first = specialise(stored)
    if not first.refusals:
        return Example(stored)
    regardless = specialise(None).refusals.keys()
    refused = first.refusals.keys() - regardless
    if not refused:
        return Example(stored)
    sizes = _deciding_sizes(first)
    misfits: set[Layer] = set()
    for shapes in _candidates(network, graph):
        found = specialise(shapes)
        if found.refusals.keys() <= regardless:
            return Example(shapes)
        changed = _deciding_sizes(found).items() - sizes.items()
        misfits |= (refused - found.refusals.keys()) | (refused & {layer for layer, _ in changed})
    return Example(stored, frozenset(misfits))


def _deciding_sizes(model: Specialised) -> dict[Layer, tuple[Shape, ...]]:
    """Of each refused layer. Any axis may be too short to cut, but arithmetic is taken to fail on its channels."""
    return {
        node.layer: tuple(x.shape if isinstance(node.operator, Rearrange) else x.shape[-1:] for x in node.inputs)
        for node in model.visited
        if node.layer in model.refusals
    }


def _candidates(network: Network, graph: Graph) -> Iterator[tuple[Shape, ...]]:
    """Other shapes for the inputs, short ones first. A length that is baked in shows among the model's own extents."""
    extents = {extent for tensors in network.tensors for tensor in tensors for extent in tensor.shape if extent > 1}
    powers = (1 << power for power in range(1, LONGEST_TRIED.bit_length()))
    lengths = sorted({3, *powers, *sorted(extents)[:MOST_EXTENTS_TRIED]})
    open_axes = {axis for like in graph.inputs for axis in like.open_axes}
    choices = dict.fromkeys(map(frozenset, (open_axes - {0}, open_axes & {0})))
    for axes in filter(None, choices):
        for length in lengths:
            shapes = tuple(_with_length(like, axes, length) for like in graph.inputs)
            pairs = zip(graph.inputs, shapes, strict=True)
            if all(_is_small(shape, like) for like, shape in pairs):
                yield shapes


def _with_length(like: Operand, axes: Container[int], length: int) -> Shape:
    return tuple(length if axis in axes and axis in like.open_axes else n for axis, n in enumerate(like.shape))


def _is_small(shape: Shape, like: Operand) -> bool:
    return math.prod(shape) <= max(like.size, MOST_ELEMENTS_TRIED) and not limits.excess(shape)
