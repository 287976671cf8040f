"""The time loop that the recurrent layers share."""

from collections.abc import Iterator

from nnrun.native.lowering.builder import Builder
from nnrun.native.lowering.linear import BLOCK_MULTIPLE, Linear, round_up
from nnrun.native.view import View

# The input's product is taken for this many rows at once: enough to pay for fetching its weights,
# few enough that the results are still in the cache when their steps come.
ROWS_AHEAD = 4 * BLOCK_MULTIPLE


def time_steps(builder: Builder, x: View, from_input: Linear, history: View) -> Iterator[tuple[View, View, View]]:
    """Loop over time-major `x`. Yields a step's input product, and its rows of `history`: before and after."""
    steps, batch, depth = x.shape
    if not batch:
        return
    for block, length in builder.blocks(steps, round_up(ROWS_AHEAD, batch) // batch):
        rows = builder.rows(x[block], depth)
        products = builder.empty((length, batch, from_input.width))
        from_input.apply(rows, builder.rows(products, from_input.width))
        with builder.repeat(length) as step:
            yield products[step], history[:-1][block][step], history[1:][block][step]
