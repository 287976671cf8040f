"""Lengths for open axes at which a model runs. Files store 1 there, which is too short for many."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from nnrun.graph import Graph, Layer, Network, Operand, Shape
from nnrun.ops import blocks, views
from nnrun.passes.specialise import Specialiser

LONGEST_TRIED = 1 << 13
MOST_ELEMENTS_TRIED = 1 << 20
MOST_EXTENTS_TRIED = 24
CUTTERS = views.Rearrange, blocks.DepthBlocks, blocks.SpaceToBatch


@dataclass(frozen=True)
class Example:
    """The inputs' shapes for a caller who names none."""

    shapes: tuple[Shape, ...]
    misfits: frozenset[Layer] = frozenset()  # Layers that need other lengths, where no length that was tried runs.


def find_example(network: Network, graph: Graph, specialised: Callable[[Sequence[Operand]], Specialiser]) -> Example:
    """The stored shapes, unless the model refuses those and takes other lengths on its open axes."""
    stored = tuple(like.shape for like in graph.inputs)
    if not any(like.open_axes for like in graph.inputs):
        return Example(stored)
    first = specialised([like.with_shape(like.shape) for like in graph.inputs])
    if not first.refusals:
        return Example(stored)
    regardless = specialised([replace(like, dynamic=True) for like in graph.inputs]).refusals.keys()
    refused = first.refusals.keys() - regardless
    sizes, misfits = _deciding_sizes(first), set[Layer]()
    for inputs in _candidates(network, graph) if refused else ():
        found = specialised(inputs)
        if found.refusals.keys() <= regardless:
            return Example(tuple(x.shape for x in inputs))
        changed = _deciding_sizes(found).items() - sizes.items()
        misfits |= (refused - found.refusals.keys()) | (refused & {layer for layer, _ in changed})
    return Example(stored, frozenset(misfits))


def _deciding_sizes(specialiser: Specialiser) -> dict[Layer, tuple[Shape, ...]]:
    """Of each refused layer. Any axis may be too short to cut, but arithmetic is taken to fail on its channels."""
    return {
        node.layer: tuple(x.shape if isinstance(node.operator, CUTTERS) else x.shape[-1:] for x in node.inputs)
        for node in specialiser.visited
        if node.layer in specialiser.refusals
    }


def _candidates(network: Network, graph: Graph) -> Iterator[list[Operand]]:
    """Inputs of other shapes, short ones first. A length that is baked in shows among the model's own extents."""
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
                yield inputs
