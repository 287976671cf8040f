"""Which of a twin's tensors stands for each of the model's."""

import difflib
from collections.abc import Mapping

from nnrun.errors import InputError
from nnrun.graph import Operand, format_shape
from nnrun.jobs.comparison.sides import Tensors, layers_of
from nnrun.runtime.model import Model


def matching_tensors(model: Model, ours: Tensors, twin: Model, theirs: Tensors) -> dict[Operand, Operand]:
    """By name where names survive quantisation, and otherwise by lining up operators and shapes."""

    def computed(model: Model, values: Tensors) -> dict[Operand, tuple[str, tuple[int, ...]]]:
        return {x: (layer.name, values[x].shape) for layer in layers_of(model) for x in layer.outputs if x in values}

    if model.network is twin.network:
        return {tensor: tensor for tensor in theirs if theirs[tensor].shape == ours[tensor].shape}
    left = computed(model, ours)
    right = computed(twin, theirs)
    runs = difflib.SequenceMatcher(
        None, list(left.values()), list(right.values()), autojunk=False
    ).get_matching_blocks()
    lefts = list(left)
    rights = list(right)
    pairs = {lefts[i + k]: rights[j + k] for i, j, length in runs for k in range(length)}
    named = {(tensor.name, kind): tensor for tensor, kind in right.items() if tensor.name}
    pairs |= {tensor: named[tensor.name, kind] for tensor, kind in left.items() if (tensor.name, kind) in named}
    outputs = model.entry.outputs, twin.entry.outputs
    ends = (
        zip(*(side.values() for side in outputs), strict=True)
        if len(outputs[0]) == len(outputs[1]) == 1
        else ((outputs[0][name], outputs[1][name]) for name in outputs[0].keys() & outputs[1].keys())
    )
    for a, b in ends:
        pairs.pop(a, None)
        if (ours[a].shape, a.dtype.kind == "c") == (theirs[b].shape, b.dtype.kind == "c"):
            pairs[a] = b
    return pairs


def require_like_outputs(
    model: Model, ours: Tensors, baseline: Model, theirs: Tensors, pairs: Mapping[Operand, Operand]
) -> None:
    for name, tensor in model.entry.outputs.items():
        twin = pairs.get(tensor)
        if twin not in baseline.entry.outputs.values() or theirs[pairs[tensor]].shape != ours[tensor].shape:
            shape = format_shape(ours[tensor].shape)
            raise InputError(f"The baseline has no output like {name!r}, which is {tensor.dtype}{shape}.")
    for name, twin in baseline.entry.outputs.items():
        if twin not in map(pairs.get, model.entry.outputs.values()):
            raise InputError(f"The model lacks the baseline's output {name!r}.")
