"""Operators that move blocks of an image to or from its channels or its batch."""

from collections.abc import Sequence
from typing import Any

from nnrun.graph import Operation
from nnrun.ops.base import require, require_rank
from nnrun.ops.views import Rearrange

_SWAP_MIDDLE_AXES = (0, 1, 3, 2, 4, 5)


class DepthToSpace(Rearrange):
    def __init__(self, block: int) -> None:
        require(block > 0, f"its block size is {block}")
        self.block = block

    def arrange(self, node: Operation, x: Any, xp: Any) -> Sequence[Any]:
        require_rank(node.inputs[0], 4, 4)
        (batch, height, width, channels), block = x.shape, self.block
        depth, rest = divmod(channels, block**2)
        require(not rest, f"its {channels} channels do not fill blocks of {block} by {block}")
        blocks = xp.reshape(x, (batch, height, width, block, block, depth)).transpose(_SWAP_MIDDLE_AXES)
        return [xp.reshape(blocks, (batch, height * block, width * block, depth))]
