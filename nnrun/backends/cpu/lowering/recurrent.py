"""The state and the time loop that the recurrent layers share."""

from collections.abc import Callable, Iterator

from nnrun.backends.cpu.lowering.builder import Builder
from nnrun.backends.cpu.lowering.linear import FloatLinear, HybridLinear
from nnrun.backends.cpu.lowering.tiles import BLOCK_MULTIPLE, round_up
from nnrun.backends.cpu.view import View
from nnrun.graph import Operand, Operation

# The input's product is taken for this many rows at once: enough to pay for fetching its weights,
# few enough that the results are still in the cache when their steps come.
ROWS_AHEAD = 2 * BLOCK_MULTIPLE


def start_state(builder: Builder, state: Operand, steps: int, batch: int, width: int, span: int = 0) -> View:
    """Room for a state at several steps, in rows of `span` or `width`. The first holds its initial value."""
    history = builder.empty((steps, batch, span or width), state.dtype)
    builder.copy(history[0, :, :width], builder.reshape(builder.view(state), (batch, width)))
    return history


def products_of(linear: FloatLinear | HybridLinear) -> Callable[[View], View]:
    def products(rows: View) -> View:
        out = linear.builder.empty((len(rows), linear.width))
        linear.apply(rows, out)
        return out

    return products


def time_steps(
    builder: Builder, x: View, products: Callable[[View], View], history: View
) -> Iterator[tuple[slice, View, View, View]]:
    """Loop over time-major `x`. Threads take shares of the batch, and need not meet between steps.

    Yields the share, a step's input products, and its rows of `history`: before and after.
    """
    steps, batch, depth = x.shape
    width = history.shape[2]
    for share in builder.shares(batch, steps * batch * (depth + width) * width / 4, 2) if batch else ():
        own, own_history = x[:, share], history[:, share]
        rows = own.shape[1]
        for block, length in builder.blocks(steps, round_up(ROWS_AHEAD, rows) // rows):
            ahead = builder.reshape(products(builder.rows(own[block], depth)), (length, rows, -1))
            with builder.repeat(length) as step:
                yield share, ahead[step], own_history[:-1][block][step], own_history[1:][block][step]


def finish_lstm(builder: Builder, node: Operation, history: View, cell: View) -> None:
    sequence, last_hidden, last_cell = node.outputs
    builder.views[sequence] = node.operator.from_time_major(history[1:])
    builder.views[last_hidden] = builder.reshape(history[-1], last_hidden.shape)
    builder.views[last_cell] = builder.reshape(cell, last_cell.shape)
