"""Operators that move blocks of an image to or from its channels or its batch."""

import itertools
import math
from collections.abc import Sequence

from nnrun.graph import Axes, Node, format_shape, require
from nnrun.ops.arranging import Arranger, X
from nnrun.ops.axes import each_image
from nnrun.ops.checks import integers, require_rank, require_shape
from nnrun.ops.views import Rearrange
from nnrun.records import frozen

_SWAP_MIDDLE_AXES = (0, 1, 3, 2, 4, 5)


@frozen()
class DepthBlocks(Rearrange):
    block: int

    def __post_init__(self) -> None:
        require(self.block > 0, f"its block size is {self.block}")

    def axes(self, node: Node) -> Axes:
        return each_image(node)


class DepthToSpace(DepthBlocks):
    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        require_rank(node.inputs[0], 4, 4)
        batch, height, width, channels = x.shape
        block = self.block
        depth, rest = divmod(channels, block**2)
        require(not rest, f"its {channels} channels do not fill blocks of {block} by {block}")
        blocks = xp.reshape(x, (batch, height, width, block, block, depth)).transpose(_SWAP_MIDDLE_AXES)
        return [xp.reshape(blocks, (batch, height * block, width * block, depth))]


class SpaceToDepth(DepthBlocks):
    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        require_rank(node.inputs[0], 4, 4)
        batch, height, width, depth = x.shape
        block = self.block
        rows, columns = _whole_blocks((height, width), (block, block))
        blocks = xp.reshape(x, (batch, rows, block, columns, block, depth)).transpose(_SWAP_MIDDLE_AXES)
        return [xp.reshape(blocks, (batch, rows, columns, block * block * depth))]


class BatchBlocks(Rearrange):
    """The batch axis holds the positions in a block, and within each of those the images."""


class SpaceToBatch(BatchBlocks):
    """Of an input that is already padded."""

    input_names = "input block"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        block = _block(node)
        batch, *sides, depth = x.shape
        counts = _whole_blocks(sides, block)
        blocks = xp.reshape(x, (batch, *itertools.chain(*zip(counts, block, strict=True)), depth))
        blocks = blocks.transpose(_block_axes_first(len(block)))
        return [xp.reshape(blocks, (math.prod(block) * batch, *counts, depth))]


class BatchToSpace(BatchBlocks):
    input_names = "input block crops"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        block = _block(node)
        images, *counts, depth = x.shape
        batch, rest = divmod(images, math.prod(block))
        require(not rest, f"its batch of {images} does not fill blocks of {format_shape(block)}")
        order = _block_axes_first(len(block))
        inverse = [order.index(axis) for axis in range(len(order))]
        blocks = xp.reshape(x, (*block, batch, *counts, depth)).transpose(inverse)
        sides = [count * size for count, size in zip(counts, block, strict=True)]
        require_shape(node.inputs[2], (len(block), 2), "crops")
        kept = []
        for side, (before, after) in zip(sides, node.inputs[2].value.tolist(), strict=True):
            fits = before >= 0 and after >= 0 and before + after <= side
            require(fits, f"it cannot crop {before} and {after} from {side}")
            kept.append(slice(before, side - after))
        return [xp.reshape(blocks, (batch, *sides, depth))[(slice(None), *kept)]]


def _block(node: Node) -> list[int]:
    x = node.inputs[0]
    block = integers(node.inputs[1])
    require(
        len(block) == x.rank - 2 and min(block, default=0) > 0,
        f"its block {format_shape(block)} does not fit its input {format_shape(x.shape)}",
    )
    return block


def _whole_blocks(extents: Sequence[int], block: Sequence[int]) -> list[int]:
    counts, rests = zip(*map(divmod, extents, block), strict=True)
    require(not any(rests), f"{format_shape(extents)} does not divide into blocks of {format_shape(block)}")
    return list(counts)


def _block_axes_first(sides: int) -> list[int]:
    """From [batch, rows, block height, columns, block width, depth], for any number of sides."""
    return [*range(2, 2 * sides + 1, 2), 0, *range(1, 2 * sides + 2, 2)]
