"""What an operator demands of values that exist only at run time. Every backend checks them, in these words."""

import numpy as np

from nnrun.graph import Array, Refusal, format_shape
from nnrun.records import frozen


@frozen()
class Condition:
    """Holds of integers that all lie in a range, or all outside it."""

    low: int
    high: int = 2**63 - 1
    inside: bool = True
    complaint: str = ""

    def verify(self, values: Array) -> None:
        wrong = ((values >= self.low) & (values <= self.high)) != self.inside
        if wrong.any():
            raise Refusal(self.explain(values, tuple(np.argwhere(wrong)[0])))

    def explain(self, values: Array, position: tuple[int, ...]) -> str:
        return self.complaint


class _IndexInRange(Condition):
    def explain(self, values: Array, position: tuple[int, ...]) -> str:
        where = f" at position {format_shape(position)}" if values.size > 1 else ""
        valid = f"the valid range is 0 to {self.high}" if self.high >= 0 else "the axis is empty"
        return f"index {values[position]}{where} is out of range; {valid}"


def indices_within(extent: int) -> Condition:
    return _IndexInRange(0, extent - 1)
