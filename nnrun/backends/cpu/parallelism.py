"""When dividing a step among threads pays. Work is estimated in cycles."""

import itertools

from nnrun.schedule.view import Span

# Only a large step is worth waking other threads for. Once one has spread its results over their caches,
# smaller steps gain from following it.
CYCLES_TO_START_SHARING = 24_000
CYCLES_TO_KEEP_SHARING = 2_000

# What one core does in a cycle.
FLOAT_MULTIPLY_ADDS = 16
INTEGER_MULTIPLY_ADDS = 32
FORMULA_OPERATIONS = 16
WINDOW_TAPS = 8
INTERPOLATED_ELEMENTS = 1
LOOKED_UP_ELEMENTS = 2
TRANSPOSED_ELEMENTS = 2
REDUCED_ELEMENTS = 4
SOFTMAX_ELEMENTS = 1


def formula_cycles(elements: int, statements: int) -> int:
    return elements * (statements + 2) // FORMULA_OPERATIONS  # A load and a store too.


def divide(extent: int, unit: int, cycles: int, threads: int, is_sharing: bool) -> list[Span]:
    """A share of an axis for each thread, cut at multiples of `unit`. Empty if sharing would not pay."""
    if threads < 2 or cycles < (CYCLES_TO_KEEP_SHARING if is_sharing else CYCLES_TO_START_SHARING):
        return []
    units = extent // unit
    count = max(n for n in range(threads + 1) if n <= units)  # Unlike `min`, it is a number even if `units` is not.
    if count < 2:
        return []
    starts = [units * task // count * unit for task in range(count)]
    return [Span(start, end - start) for start, end in itertools.pairwise([*starts, extent])]
