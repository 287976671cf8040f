"""How much nnrun takes on. Each limit lies above any real model, and is checked before memory is spent on it."""

import math

MOST_AXES = 16
MOST_ELEMENTS = 1 << 31  # In one tensor.
MOST_TEXT_BYTES = 1 << 26  # In the strings that one layer makes.
MOST_SEARCHED_BYTES = 1 << 34  # A string's length, times the matches of a pattern in it.
MOST_TOKENS = 1 << 20  # To which a tokeniser pads one text.
MOST_ARENA_BYTES = 8 << 30
MOST_LIBRARY_BYTES = 2_000_000_000  # Of a library's weights, and of its memory on a Cortex-M: offsets have 32 bits.
DEEPEST_NESTING = 32  # Of subgraphs.
MOST_OPERATIONS = 250_000  # In one plan, counting a subgraph once for each place that calls it.
MOST_PARTS = 1024  # Of a window that takes an operation for each.
MOST_ITERATIONS = 1_000_000  # Of one loop, unless it walks a longer axis of its inputs.


def excess(shape: tuple[int, ...]) -> str:
    """How a shape is past the limits, or an empty string."""
    if len(shape) > MOST_AXES:
        return f"has {len(shape)} axes, and the limit is {MOST_AXES}"
    # An empty tensor's other axes count too, since loops run over them.
    if (elements := math.prod(shape) or math.prod(filter(None, shape))) > MOST_ELEMENTS:
        return f"has {elements:,} elements, and the limit is {MOST_ELEMENTS:,}"
    return ""
