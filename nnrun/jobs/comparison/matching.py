"""Which of a twin's tensors stands for each of the model's."""

import difflib
from collections.abc import Mapping

from nnrun.errors import InputError
from nnrun.graph import Operand, Shape, format_shape
from nnrun.jobs.comparison.sides import Tensors, layers_of
from nnrun.runtime.model import Model

_Kinds = dict[Operand, tuple[str, Shape]]  # For each tensor, its layer's operator and its shape.


def matching_tensors(model: Model, ours: Tensors, twin: Model, theirs: Tensors) -> dict[Operand, Operand]:
    """By name where names survive quantisation, and otherwise by lining up operators and shapes."""
    if model.network is twin.network:
        return {tensor: tensor for tensor in theirs if theirs[tensor].shape == ours[tensor].shape}
    left = _computed(model, ours)
    right = _computed(twin, theirs)
    pairs = _lined_up(left, right)
    named = {(tensor.name, kind): tensor for tensor, kind in right.items() if tensor.name}
    pairs |= {tensor: named[tensor.name, kind] for tensor, kind in left.items() if (tensor.name, kind) in named}
    for a, b in _paired_outputs(model.entry.outputs, twin.entry.outputs):
        pairs.pop(a, None)
        if (ours[a].shape, a.dtype.kind == "c") == (theirs[b].shape, b.dtype.kind == "c"):
            pairs[a] = b
    return pairs


def _computed(model: Model, values: Tensors) -> _Kinds:
    return {x: (layer.name, values[x].shape) for layer in layers_of(model) for x in layer.outputs if x in values}


def _lined_up(left: _Kinds, right: _Kinds) -> dict[Operand, Operand]:
    matcher = difflib.SequenceMatcher(None, list(left.values()), list(right.values()), autojunk=False)
    lefts = list(left)
    rights = list(right)
    return {lefts[i + k]: rights[j + k] for i, j, length in matcher.get_matching_blocks() for k in range(length)}


def _paired_outputs(ours: Mapping[str, Operand], theirs: Mapping[str, Operand]) -> list[tuple[Operand, Operand]]:
    """By name, unless each has only one."""
    if len(ours) == len(theirs) == 1:
        return list(zip(ours.values(), theirs.values(), strict=True))
    return [(tensor, theirs[name]) for name, tensor in ours.items() if name in theirs]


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
