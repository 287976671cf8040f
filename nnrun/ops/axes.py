"""The usual ways in which operators treat axes."""

from collections.abc import Container, Mapping

from nnrun.graph import Axes, Node, ParallelAxis


def along_first_input(node: Node, moves: Mapping[int, int], stacks: bool = False) -> Axes:
    """`moves` says where axes of the first input lie in every output. The other inputs are used whole."""

    def parallel(source: int, target: int) -> ParallelAxis:
        return ParallelAxis({0: source}, (target,) * len(node.outputs))

    return Axes([parallel(*move) for move in moves.items()], stacked=parallel(0, 0) if stacks else None)


def each_image(node: Node) -> Axes:
    return along_first_input(node, {0: 0})


def across(node: Node, axes: Container[int], drops: bool = False) -> Axes:
    """For an operator that works along these axes of its first input, and keeps or drops them."""
    others = [axis for axis in range(node.inputs[0].rank) if axis not in axes]
    return along_first_input(node, {axis: position if drops else axis for position, axis in enumerate(others)})


def across_last(node: Node, count: int = 1) -> Axes:
    """For an operator that works along the last axes of its first input, whatever its rank."""
    return along_first_input(node, {axis: axis for axis in range(node.inputs[0].rank - count)}, stacks=True)


def aligned(node: Node, axis: int) -> ParallelAxis:
    """An axis of the output, with the inputs' axes that broadcasting aligns with it."""
    positions = [axis - node.output.rank + x.rank for x in node.inputs]
    return ParallelAxis({slot: position for slot, position in enumerate(positions) if position >= 0}, (axis,))


def stacked_on_all(node: Node) -> ParallelAxis:
    return ParallelAxis(dict.fromkeys(range(len(node.inputs)), 0), (0,))


def each_element(node: Node) -> Axes:
    """A scale for each channel makes the result depend on the index along that axis."""
    operands = (*node.inputs, node.output)
    channels = {x.quantization.axis for x in operands if x.quantization and x.quantization.per_channel}
    parallel = [aligned(node, axis) for axis in range(node.output.rank) if axis not in channels]
    return Axes(parallel, broadcasts=True, stacked=None if channels else stacked_on_all(node))
