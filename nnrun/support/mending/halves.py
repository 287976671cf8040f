"""For a runtime without float16."""

from collections.abc import Sequence

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.support.mending.draft import Draft, value_of
from nnrun.support.mending.editor import Editor, never


def compute_in_float32(editor: Editor) -> None:
    """The model's inputs and outputs keep their types."""
    graphs = editor.document.graphs()
    ends = {x for graph in editor.document.listed for x in (*graph.inputs, *editor.ends_of(graph))}
    halves = [x for graph in graphs for x in graph.tensors() if x.dtype == "float16" and not x.sparsity]
    is_computed = any(x.data is None for x in halves)
    if not is_computed or ends.intersection(halves) or any(x.operator == "BITCAST" for x in editor.operations()):
        return
    for x in dict.fromkeys(halves):
        if (value := value_of(x)) is not None:
            x.data = value.astype(np.float32).tobytes()
        x.dtype = "float32"
    editor.changed("What was float16 is now float32")
    editor.rewrite(_without_widening, is_news=never)


def _without_widening(_: Draft, operation: Operation) -> Sequence[Tensor] | None:
    if operation.operator not in ("CAST", "DEQUANTIZE", "QUANTIZE") or operation.outputs[0].dtype != "float32":
        return None
    return operation.inputs if operation.inputs[0].dtype == "float32" else None
