"""The other half of bounds checking: kernels keep to their views, and this shows that views keep to their buffers."""

from collections.abc import Mapping

from nnrun.graph.symbols import Sizes
from nnrun.schedule.steps import Repeat, Steps, blocks_of, views_of


def assert_views_inside(steps: Steps, sizes: Sizes, counts: Mapping[int, int]) -> None:
    """`counts` are those of the loops around the steps."""
    for step in steps:
        for view in views_of(step):
            placed = view.at(sizes)
            reaches = [(extent - 1) * stride for extent, stride in zip(placed.shape, placed.strides, strict=True)]
            reaches += [(counts[loop] - 1) * sizes.of(stride) for loop, stride in view.loop_strides]
            first = (placed.offset + sum(min(reach, 0) for reach in reaches)) * view.itemsize
            last = (placed.offset + sum(max(reach, 0) for reach in reaches)) * view.itemsize
            is_inside = 0 <= first <= last < sizes.of(view.buffer.size)
            assert is_inside or not placed.size, f"The view {view} leaves its buffer."
        inner = {**counts, step.loop: sizes.of(step.count)} if isinstance(step, Repeat) else counts
        for block in blocks_of(step) if all(inner.values()) else ():
            assert_views_inside(block, sizes, inner)
