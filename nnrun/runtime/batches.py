"""How many rows of a batch on an open axis 0 go into one call."""

import math
from collections.abc import Sequence

from nnrun import limits
from nnrun.graph import Shape
from nnrun.runtime.analysis import Analysis
from nnrun.runtime.engine import Engine

MOST_CALL_BYTES = 16 << 20  # Of inputs, outputs and intermediates.
MOST_ROWS_WHOLE = 384


def open_rows(analysis: Analysis, shapes: Sequence[Shape]) -> int:
    """The extent of axis 0, if that is open and equal on every input. Otherwise 0."""
    extents = {
        shape[0] if 0 in like.open_axes else 0 for shape, like in zip(shapes, analysis.graph.inputs, strict=True)
    }
    return extents.pop() if len(extents) == 1 else 0


def with_rows(shapes: Sequence[Shape], rows: int) -> tuple[Shape, ...]:
    return tuple((rows, *shape[1:]) for shape in shapes)


def rows_in_call(engine: Engine, shapes: Sequence[Shape]) -> int:
    """For inputs that would fit one call. 0 if they run as one."""
    analysis = engine.analysis
    rows = open_rows(analysis, shapes)
    if rows < 2:
        return 0
    if row_bytes := analysis.call_bytes(with_rows(shapes, 1)):
        fitting = max(MOST_CALL_BYTES // row_bytes, 1)
        if rows > min(fitting, MOST_ROWS_WHOLE) and analysis.can_split(with_rows(shapes, 1)):
            pieces = math.ceil(rows / min(fitting, engine.backend.blocking.most_rows_in_call))
            return math.ceil(rows / pieces)
    stored = open_rows(analysis, analysis.stored_shapes)

    def runs(count: int) -> bool:
        given = with_rows(shapes, count)
        return not any(map(limits.excess, given)) and analysis.call_bytes(given) is not None

    # A size that is baked in has no result as a whole, so there is none to change.
    if not stored or rows <= stored or runs(rows) or not runs(stored):
        return 0
    # One row may run only because it is broadcast, as against a table of positions. Then that extent runs too.
    others = {2 * stored, 3 * stored, *analysis.extents(with_rows(shapes, stored))}
    return 0 if any(runs(count) for count in sorted(others) if count > stored) else stored


def rows_are_samples(analysis: Analysis, shapes: tuple[Shape, ...]) -> bool:
    """Whether axis 0 of one call's inputs is provably a batch, with each row's outputs apart from the others'."""
    if not shapes or not all(shapes) or shapes[0][0] < 2:
        return False
    return (bool(open_rows(analysis, shapes)) and analysis.can_split(with_rows(shapes, 1))) or analysis.can_pad(shapes)
