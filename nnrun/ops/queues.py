"""Operators that hold samples back from one call to the next. Their state comes last among inputs and outputs."""

from collections.abc import Sequence

import numpy as np

from nnrun.expr import Expr, Load, cast, functions, select
from nnrun.graph import Node, Operand, Shape, format_shape, require
from nnrun.graph.types import BOOL, FLOAT
from nnrun.ops.checks import require_same_type, require_shape, require_type
from nnrun.ops.spectra import SAMPLES, saturated
from nnrun.ops.staged import S, Staged, Stager
from nnrun.records import frozen

MOST_OVERLAPS = 1024


class _Queue(Staged):
    elements = SAMPLES

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_same_type(node.inputs[0], node.output)


def _require_rows(x: Operand, rows: Shape, inner_axes: int) -> None:
    require(
        x.rank >= inner_axes and x.shape[:-inner_axes] == rows,
        f"its input {format_shape(x.shape)} does not have the rows {format_shape(rows)} for which it keeps state",
    )


class Prepend(_Queue):
    """Puts the latest samples of earlier calls before each row."""

    input_names = "input history"
    output_count = 2

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, history = node.inputs
        _require_rows(x, history.shape[:-1], 1)
        return [(*x.shape[:-1], history.shape[-1] + x.shape[-1]), history.shape]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        x, history = inputs
        joined, next_history = outputs
        xp.compute((joined[..., : history.shape[-1]], Load(history)))
        xp.compute((joined[..., history.shape[-1] :], Load(x)))
        xp.compute((next_history, Load(joined[..., x.shape[-1] :])))


@frozen()
class Filled(_Queue):
    """Whether a framer had enough samples before this call. It counts down those that are missing."""

    step: int

    input_names = "input missing"
    output_count = 2

    def check(self, node: Node) -> None:
        require_type(node.output, BOOL, "second output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x = node.inputs[0]
        require(x.rank and x.shape[-1] % self.step == 0, f"its input {x} is not a whole number of steps of {self.step}")
        return [(), ()]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        missing = Load(inputs[1])
        arrived = np.int64(inputs[0].shape[-1])
        xp.compute((outputs[0], missing <= 0), (outputs[1], functions.maximum(missing - arrived, 0)))


@frozen()
class StackFrames(_Queue):
    """The latest frames, and whether they are due. The first frame also stands for those before it."""

    step: int

    input_names = "input frames started wait"
    output_count = 5

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.outputs[1], BOOL, "second output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, frames, *_ = node.inputs
        require_shape(x, frames.shape[1:], "input")
        return [(frames.size,), (), frames.shape, (), ()]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        x, frames, started, wait = inputs
        out, is_due, next_frames, next_started, next_wait = outputs
        xp.compute((next_frames[:-1, :], select(Load(started), Load(frames[1:, :]), Load(x))))
        xp.compute((next_frames[-1, :], Load(x)))
        xp.compute((xp.reshape(out, frames.shape), Load(next_frames)))
        due = Load(wait) <= 0
        calls = select(due, np.int32(self.step), Load(wait))
        xp.compute((is_due, due), (next_started, Load(np.True_)), (next_wait, calls - 1))


def _sum(a: Expr, b: Expr) -> Expr:
    return a + b if a.dtype.kind == "f" else saturated(cast(a, np.int32) + cast(b, np.int32))


class OverlapAdd(_Queue):
    """Adds frames that lie a step apart. Its state is the sums that later frames will add to, in rows of a step."""

    input_names = "input sums"
    output_count = 2
    elements = (*SAMPLES, *FLOAT)

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, sums = node.inputs
        *rows, overlaps, step = sums.shape
        _require_rows(x, tuple(rows), 2)
        require(
            -(-x.shape[-1] // step) == overlaps, f"its frames of {x.shape[-1]} are not those for which it keeps state"
        )
        require(overlaps <= MOST_OVERLAPS, f"{overlaps:,} of its frames overlap, and the limit is {MOST_OVERLAPS:,}")
        return [(*rows, x.shape[-2] * step), sums.shape]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        x, earlier = inputs
        *rows, overlaps, step = earlier.shape
        frames = x.shape[-2]
        sums = xp.empty((*rows, frames + overlaps, step), x.dtype)
        xp.compute((sums[..., :overlaps, :], Load(earlier)))
        xp.compute((sums[..., overlaps:, :], Load(x.dtype.type(0))))
        for part in reversed(range(overlaps)):  # Older frames first, since integers saturate at each addition.
            terms = x[..., part * step : (part + 1) * step]
            target = sums[..., part : part + frames, : terms.shape[-1]]
            xp.compute((target, _sum(Load(target), Load(terms))))
        xp.compute((xp.reshape(outputs[0], (*rows, frames, step)), Load(sums[..., :frames, :])))
        xp.compute((outputs[1], Load(sums[..., frames:, :])))
