"""The operations that write values at given indices."""

from collections.abc import Sequence

from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Node, applies, require
from nnrun.ops import scatter
from nnrun.ops.reductions import Reduction
from nnrun.support.mending.draft import BOOL
from nnrun.support.mending.spelling import direct
from nnrun.support.mending.spelling.speller import NO_TWIN, Rules, Speller

RULES = Rules()


@RULES.handles(scatter.Scatter)
def _scatter(speller: Speller, node: Node) -> Sequence[Tensor]:
    values, indices, *rest = speller.inputs(node)
    if applies(node, scatter.Segments):
        return direct.without_options(speller, node)
    if applies(node, scatter.SparseToDense):
        return speller.emit("SPARSE_TO_DENSE", node, indices, rest[0], values, rest[1])
    draft = speller.draft
    indices, shape = (draft.cast(x, "int32") for x in (indices, rest[0]))
    spread = draft.op("SCATTER_ND", indices, values, shape, like=values)
    if not applies(node, scatter.ScatterInto):
        return [spread]
    if node.operator.reduction is Reduction.SUM:
        return [draft.op("ADD", rest[1], spread)]
    require(node.operator.reduction is None, NO_TWIN)
    places = speller.facts.value(node.inputs[1])
    rows = [] if places is None else places.reshape(-1, places.shape[-1]).tolist()
    # SCATTER_ND would add two values for one place.
    require(rows and len(set(map(tuple, rows))) == len(rows), f"{NO_TWIN} unless its indices are constant and distinct")
    counts = draft.op("SCATTER_ND", indices, draft.op("FILL", draft.shape(values), 1), shape)
    return [draft.op("SELECT_V2", draft.op("GREATER", counts, 0, like=BOOL), spread, rest[1], like=values)]
