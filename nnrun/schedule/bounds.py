"""The other half of bounds checking: kernels keep to their views, and this shows that views keep to their buffers."""

from collections.abc import Mapping

from nnrun.graph.symbols import Sizes
from nnrun.schedule.steps import Repeat, Steps, blocks_of, views_of
from nnrun.schedule.view import View, reach


def assert_views_inside(steps: Steps, sizes: Sizes, counts: Mapping[int, int]) -> None:
    """`counts` are those of the loops around the steps."""
    for step in steps:
        for view in views_of(step):
            assert _is_inside(view, sizes, counts), f"The view {view} leaves its buffer."
        inner = {**counts, step.loop: sizes.of(step.count)} if isinstance(step, Repeat) else counts
        if all(inner.values()):
            for block in blocks_of(step):
                assert_views_inside(block, sizes, inner)


def _is_inside(view: View, sizes: Sizes, counts: Mapping[int, int]) -> bool:
    placed = view.at(sizes)
    if not placed.size:
        return True
    shape = [*placed.shape, *(counts[loop] for loop, _ in view.loop_strides)]
    strides = [*placed.strides, *(sizes.of(stride) for _, stride in view.loop_strides)]
    lowest, highest = reach(shape, strides)
    return placed.offset + lowest >= 0 and (placed.offset + highest) * view.itemsize < sizes.of(view.buffer.size)
