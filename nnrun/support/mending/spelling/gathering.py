"""Any rearrangement of fixed sizes, as a GATHER."""

from collections.abc import Sequence

import numpy as np

from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Operation, Refusal, require
from nnrun.ops import views
from nnrun.ops.arranging import ArrayArranger
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.spelling.speller import NO_TWIN

MOST_GATHERED = 1 << 20


def sources_of(draft: Draft, node: Operation[views.Rearrange]) -> Sequence[np.ndarray]:
    """For each element of each output, its position in the input."""
    shape = draft.facts.shape(node.inputs[0])
    values = [draft.facts.value(x) for x in node.inputs[1:]]
    if shape is None or any(value is None for value in values):
        raise Refusal(f"{NO_TWIN} unless its sizes are fixed")
    require(np.prod(shape) <= MOST_GATHERED, f"{NO_TWIN} for so large a tensor")
    fixed = node.with_inputs([draft.facts.probed(x)[0] for x in node.inputs])
    fixed = fixed.with_outputs([draft.facts.probed(x)[0] for x in node.outputs])
    return node.operator.arrange(fixed, np.arange(np.prod(shape), dtype=np.int32).reshape(shape), ArrayArranger())


def gathered(draft: Draft, node: Operation[views.Rearrange], x: Tensor) -> list[Tensor]:
    """The last resort, which takes an index for each element."""
    flat = draft.reshape(x, [-1])
    return [draft.reshape(draft.op("GATHER", flat, each.ravel()), each.shape) for each in sources_of(draft, node)]
