"""Mends for an operator that a runtime lacks, and that others can express."""

import math

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.graph import applies
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.views import Rearrange
from nnrun.support.mending import formulas
from nnrun.support.mending.draft import BOOL, Draft, value_of
from nnrun.support.mending.editor import Change, Outputs
from nnrun.support.mending.spelling.gathering import gathered, sources_of
from nnrun.support.targets.rules import differ_in_scale
from nnrun.support.targets.tables.tflm import MOST_CONCATENATED

_LARGEST_MULTIPLIED_POWER = 16


def _shape(draft: Draft, x: Tensor) -> tuple[int, ...]:
    return draft.facts.probed(x)[0].shape


def _reshaped(draft: Draft, operation: Operation) -> Outputs:
    return [draft.reshape(operation.inputs[0], _shape(draft, operation.outputs[0]))]


def _in_groups(draft: Draft, operation: Operation) -> Outputs:
    parts = operation.inputs
    if len(parts) <= MOST_CONCATENATED:
        return None
    while len(parts) > 1:
        groups = (parts[start : start + MOST_CONCATENATED] for start in range(0, len(parts), MOST_CONCATENATED))
        parts = [draft.again(operation, group)[0] if len(group) > 1 else group[0] for group in groups]
    return parts


def _select(draft: Draft, operation: Operation) -> Outputs:
    condition, *choices = operation.inputs
    rank = draft.facts.rank(choices[0])
    if draft.facts.rank(condition) == 1 and rank > 1:
        condition = draft.reshape(condition, [-1, *[1] * (rank - 1)])
    return [draft.op("SELECT_V2", condition, *choices, like=operation.outputs[0])]


def _power(draft: Draft, operation: Operation) -> Outputs:
    """With one constant exponent. A quantised layer must first be computed in floats."""
    base = operation.inputs[0]
    exponents = value_of(operation.inputs[1])
    if exponents is None or exponents.size != 1 or _shape(draft, base) != _shape(draft, operation.outputs[0]):
        return None
    exponent = exponents.item()
    if base.quantization or not math.isfinite(exponent) or (exponents.dtype.kind != "f" and exponent < 0):
        return None
    if abs(exponent) == 0.5:
        return [draft.op("SQRT" if exponent > 0 else "RSQRT", base)]
    if exponent % 1:
        return [draft.op("EXP", draft.op("MUL", draft.op("LOG", base), float(exponent)))]
    if not 0 < abs(exponent) <= _LARGEST_MULTIPLIED_POWER:
        return None
    result = base
    for bit in f"{abs(int(exponent)):b}"[1:]:
        result = draft.op("MUL", result, result)
        result = draft.op("MUL", result, base) if bit == "1" else result
    return [result if exponent > 0 else draft.op("DIV", 1.0, result)]


def _tile(draft: Draft, operation: Operation) -> Outputs:
    x = operation.inputs[0]
    counts = value_of(operation.inputs[1])
    if counts is None or not counts.all():
        return None
    for axis, count in enumerate(counts.tolist()):
        x = draft.join([x] * count, axis)
    (result,) = operation.outputs
    if differ_in_scale(draft.facts.subjects[operation].operands):  # TILE copies integers, which a join would rescale.
        x = draft.op("RESHAPE", x, draft.vector(_shape(draft, result)), like=result)
    return [x]


def _one_hot(draft: Draft, operation: Operation) -> Outputs:
    indices, _, on, off = operation.inputs
    shape = _shape(draft, operation.outputs[0])
    axis = operation.options.get("axis", 0) % len(shape)
    classes = np.arange(shape[axis], dtype=indices.dtype).reshape(-1, *[1] * (len(shape) - axis - 1))
    is_on = draft.op("EQUAL", draft.reshape(indices, [*shape[:axis], 1, *shape[axis + 1 :]]), classes, like=BOOL)
    return [draft.op("SELECT_V2", is_on, on, off, like=on)]


def _any(draft: Draft, operation: Operation) -> Outputs:
    x, axes = operation.inputs
    return [draft.op("LOGICAL_NOT", draft.op("REDUCE_ALL", draft.op("LOGICAL_NOT", x), axes, **operation.options))]


def _plain_slice(draft: Draft, operation: Operation) -> Outputs:
    """With a bound for each axis and no masks, where the bounds are constant."""
    (node,) = draft.facts.nodes(operation)
    if not applies(node, Rearrange) or any(value_of(x) is None for x in operation.inputs[1:]):
        return None
    x = operation.inputs[0]
    shape = _shape(draft, x)
    (sources,) = sources_of(draft, node)
    if not sources.size:
        return None
    picked = [list(dict.fromkeys(column.ravel().tolist())) for column in np.unravel_index(sources, shape)]
    steps = [kept[1] - kept[0] if len(kept) > 1 else 1 for kept in picked]
    begins = [kept[0] for kept in picked]
    if set(steps) == {1}:
        return [draft.reshape(draft.op("SLICE", x, begins, list(map(len, picked))), sources.shape)]
    ends = [kept[-1] + 1 if step > 0 else kept[-1] - 1 - n for kept, step, n in zip(picked, steps, shape, strict=True)]
    return [draft.reshape(draft.op("STRIDED_SLICE", x, begins, ends, steps), sources.shape)] if len(shape) < 5 else None


def _inlined(draft: Draft, operation: Operation) -> Outputs:
    return draft.inline(operation.graphs[0], operation.inputs)


_EXPRESSIONS: dict[str, Change] = {
    "CONCATENATION": _in_groups,
    "EXPAND_DIMS": _reshaped,
    "ONE_HOT": _one_hot,
    "POW": _power,
    "REDUCE_ANY": _any,
    "SELECT": _select,
    "STABLEHLO_COMPOSITE": _inlined,
    "STRIDED_SLICE": _plain_slice,
    "TILE": _tile,
}


def by_other_operators(draft: Draft, operation: Operation) -> Outputs:
    """At fixed shapes."""
    express = _EXPRESSIONS.get(operation.operator)
    return express(draft, operation) if express else None


def by_formula(draft: Draft, operation: Operation) -> Outputs:
    nodes = draft.facts.nodes(operation)
    if len(nodes) != 1 or type(nodes[0].operator) is not Elementwise or len(nodes[0].inputs) != len(operation.inputs):
        return None
    if draft.facts.encoded(operation):
        return None
    result = formulas.applied(draft, nodes[0].operator, operation.inputs, by_formula=True)
    return None if any(made.operator == operation.operator for made in draft.operations) else [result]


def by_gathering(draft: Draft, operation: Operation) -> Outputs:
    nodes = draft.facts.nodes(operation)
    if len(nodes) != 1 or not applies(node := nodes[0], Rearrange):
        return None
    inputs = draft.facts.layer(operation).inputs
    if node.inputs[0] not in inputs:  # The reader has supplied it, as it does an empty constant.
        return None
    return gathered(draft, node, operation.inputs[inputs.index(node.inputs[0])])
