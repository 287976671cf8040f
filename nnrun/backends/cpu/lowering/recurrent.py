"""What the recurrent layers share: their state and their time loop."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.integer_linear import HybridLinear
from nnrun.backends.cpu.lowering.linear import FloatLinear
from nnrun.backends.cpu.lowering.tiles import BLOCK_MULTIPLE, COMPACT_FLOAT_HEIGHT
from nnrun.graph import Operand, Operation
from nnrun.ops.recurrent import Recurrent
from nnrun.schedule.arena import round_up
from nnrun.schedule.view import Span, View

# The input's product is taken for this many rows at once: enough to pay for fetching its weights,
# few enough that the results are still in the cache when their steps come.
ROWS_AHEAD = 2 * BLOCK_MULTIPLE
ROWS_IN_SHARE = 2
GATES = 4  # For an estimate of the work.


class TimeStep(NamedTuple):
    share: Span  # Of the batch.
    from_input: View
    hidden: View
    next_hidden: View


def start_state(builder: CpuBuilder, state: Operand, steps: int, batch: int, width: int, span: int = 0) -> View:
    """Room for a state at several steps, in rows of `span` or `width`. The first holds its initial value."""
    history = builder.empty((steps, batch, span or width), state.dtype)
    builder.copy(history[0, :, :width], builder.reshape(builder.view(state), (batch, width)))
    return history


def real_products(linear: FloatLinear | HybridLinear, rows: View) -> View:
    out = linear.builder.empty((rows.shape[0], linear.width))
    linear.apply(rows, out)
    return out


def time_steps(
    builder: CpuBuilder, node: Operation[Recurrent], products: Callable[[View], View], history: View
) -> Iterator[TimeStep]:
    """Loops over the layer's input. Threads take shares of the batch, and need not meet between steps."""
    x = node.operator.layout.to_time_major(builder.view(node.inputs[0]))
    steps, batch, depth = x.shape
    width = history.shape[2]
    cycles = steps * batch * (depth + width) * GATES * width // parallelism.FLOAT_MULTIPLY_ADDS
    for share in builder.shares(batch, cycles, ROWS_IN_SHARE) if batch else ():
        own = x[:, share]
        before = history[:-1, share]
        after = history[1:, share]
        rows = own.shape[1]
        for block, length in builder.blocks(steps, round_up(_rows_ahead(builder, node), rows) // rows):
            ahead = builder.reshape(products(builder.rows(own[block], depth)), (length, rows, -1))
            with builder.repeat(length) as step:
                yield TimeStep(share, ahead[step], before[block][step], after[block][step])


def _rows_ahead(builder: CpuBuilder, node: Operation[Recurrent]) -> int:
    """A compact target takes one tile's."""
    if not builder.target.compact:
        return ROWS_AHEAD
    return COMPACT_FLOAT_HEIGHT if all(x.dtype.kind == "f" for x in node.inputs) else 1


def finish(builder: CpuBuilder, node: Operation[Recurrent], history: View, *further_state: View) -> None:
    """Gives the outputs their views."""
    sequence, *last_state = node.outputs
    builder.views[sequence] = node.operator.layout.from_time_major(history[1:])
    for output, state in zip(last_state, (history[-1], *further_state), strict=True):
        builder.views[output] = builder.reshape(state, output.shape)
