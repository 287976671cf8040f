"""Mends for a layer that a target refuses. Each does one thing, and the target's rules then judge the result."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nnrun.formats import roles_of
from nnrun.formats.roles import Role
from nnrun.formats.tflite.document import Operation, Quantization, Tensor
from nnrun.formats.tflite.encodings import blocks_of
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.graph import Array, Operand, applies
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.quantization import dequantize
from nnrun.ops.views import Rearrange
from nnrun.support.mending import formulas, spelling
from nnrun.support.mending.draft import BOOL, FLOAT32, Draft, constant, value_of
from nnrun.support.mending.editor import Change
from nnrun.support.mending.facts import NEW
from nnrun.support.targets.tables.common import hybrid
from nnrun.support.targets.tables.tflm import MOST_CONCATENATED

Outputs = Sequence[Tensor] | None
_POSITIONS = Role.AXES, Role.INDICES, Role.SIZES
_MOVES = [
    "BATCH_TO_SPACE_ND",
    "DYNAMIC_UPDATE_SLICE",
    "FILL",
    "GATHER",
    "GATHER_ND",
    "MIRROR_PAD",
    "PACK",
    "PAD",
    "PADV2",
    "SELECT_V2",
    "SPACE_TO_BATCH_ND",
    "SPLIT",
    "SPLIT_V",
    "TRANSPOSE",
    "UNPACK",
]
_LARGEST_MULTIPLIED_POWER = 16
_HALF = 1 << 16


def _roles(draft: Draft, operation: Operation) -> Sequence[Role]:
    return roles_of(draft.facts.network, draft.facts.layer(operation))


def _changed(
    draft: Draft, operation: Operation, change: Callable[[Tensor], Tensor], roles: Sequence[Role] = tuple(Role)
) -> Outputs:
    """With the inputs of these roles changed, if that changes any."""
    pairs = zip(operation.inputs, _roles(draft, operation), strict=True)
    inputs = [change(x) if x and role in roles else x for x, role in pairs]
    return None if inputs == operation.inputs else draft.again(operation, inputs)


# Defects of the file.


def scales_on_their_axis(draft: Draft, operation: Operation) -> Outputs:
    def change(x: Tensor) -> Tensor:
        is_misplaced = x.quantization and x.quantization.axis and len(x.shape or ()) == 1 and x.data is not None
        return replace(x, quantization=replace(x.quantization, axis=0)) if is_misplaced and x.quantization else x

    return _changed(draft, operation, change)


def known_version(draft: Draft, operation: Operation) -> Outputs:
    known = VERSIONS.get(operation.name, [operation.version])
    return None if operation.version in (NEW, *known) else draft.again(operation, operation.inputs)


def with_bias(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator not in ("CONV_2D", "DEPTHWISE_CONV_2D") or any(operation.inputs[2:]):
        return None
    x, weights = map(draft.facts.operand, operation.inputs[:2])
    channels = draft.facts.probed(operation.outputs[0])[0].shape[-1]
    if x.is_quantized and weights.quantization:
        scales = Quantization(tuple(x.scale * scale for scale in weights.quantization.scales))
        bias = constant(np.zeros(channels, np.int64 if x.dtype == np.int16 else np.int32), scales)
    else:
        bias = constant(np.zeros(channels, np.float32))
    return draft.again(operation, [*operation.inputs[:2], bias])


def true_multiplier(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator != "DEPTHWISE_CONV_2D":
        return None
    x, weights = (draft.facts.probed(each)[0] for each in operation.inputs[:2])
    multiplier = weights.shape[3] // x.shape[3]
    is_true = operation.options.get("depth_multiplier") == multiplier
    return None if is_true else draft.again(operation, operation.inputs, depth_multiplier=multiplier)


def int32_positions(draft: Draft, operation: Operation) -> Outputs:
    def change(x: Tensor) -> Tensor:
        value = value_of(x)
        is_exact = value is None or np.array_equal(value, value.astype(np.int32))
        return draft.cast(x, "int32") if x.dtype in ("int16", "int64") and is_exact else x

    return _changed(draft, operation, change, _POSITIONS)


def activation_apart(draft: Draft, operation: Operation) -> Outputs:
    activation = draft.facts.subjects[operation].activation
    is_recurrent = operation.operator.endswith(("LSTM", "RNN"))
    if is_recurrent or activation.is_clamp or "fused_activation_function" not in operation.options:
        return None
    (result,) = draft.again(operation, operation.inputs, fused_activation_function="NONE")
    return [formulas.Formulas(draft).tensor(activation(formulas.loaded(result)))]


def axis_by_axis(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator != "REVERSE_V2" or (axes := value_of(operation.inputs[1])) is None or axes.size < 2:
        return None
    x = operation.inputs[0]
    for axis in axes.tolist():
        x = draft.op("REVERSE_V2", x, [axis])
    return [x]


# Types.


def _real(x: Operand) -> Array:
    if not (blocks := blocks_of(x)):
        return dequantize(x.value, x)

    def spread(given: Operand) -> Array:
        value = given.value.astype(np.float32)
        for axis, (n, count) in enumerate(zip(x.shape, given.shape, strict=True)):
            value = value.repeat(n // count, axis)
        return value

    return (x.value - spread(blocks.zero_points)) * spread(blocks.scales)


def _dequantized(draft: Draft, x: Tensor) -> Tensor:
    operand = draft.facts.operand(x)
    if not operand.quantization and not blocks_of(operand):
        return x
    return draft.op("DEQUANTIZE", x, like=FLOAT32) if operand.data is None else constant(_real(operand))


def float_weights(draft: Draft, operation: Operation) -> Outputs:
    subject = draft.facts.subjects[operation]
    is_table = operation.operator == "EMBEDDING_LOOKUP" and operation.outputs[0].dtype == "float32"
    return _changed(draft, operation, lambda x: _dequantized(draft, x)) if hybrid(subject) or is_table else None


def in_floats(draft: Draft, operation: Operation) -> Outputs:
    """For a quantised layer."""
    ends = (*filter(None, operation.inputs), *operation.outputs)
    is_conversion = operation.operator in ("DEQUANTIZE", "QUANTIZE")
    if is_conversion or any(x.is_variable for x in ends) or not draft.facts.subjects[operation].data.is_quantized:
        return None
    inputs = [x and _dequantized(draft, x) for x in operation.inputs]
    results = draft.again(operation, inputs, [FLOAT32 if x.quantization else x for x in operation.outputs])
    return [
        _quantized(draft, x, like) if like.quantization else x
        for x, like in zip(results, operation.outputs, strict=True)
    ]


def _quantized(draft: Draft, x: Tensor, like: Tensor) -> Tensor:
    if like.dtype == "uint8" and like.quantization:  # TFLite Micro reaches it only from int8.
        signed = replace(like.quantization, zero_point=(np.ravel(like.quantization.zero_point) - 128).tolist())
        x = draft.op("QUANTIZE", x, like=Tensor(None, "int8", signed))
    return draft.op("QUANTIZE", x, like=like)


def conversion_by_floats(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator != "QUANTIZE":
        return None
    return [_quantized(draft, _dequantized(draft, operation.inputs[0]), operation.outputs[0])]


def moved_in_another_type(draft: Draft, operation: Operation) -> Outputs:
    """A bool moves as an int8. An int32 moves as two floats, since one would round it."""
    dtype = operation.outputs[0].dtype if operation.outputs else None
    if operation.operator not in _MOVES or dtype not in ("bool", "int32"):
        return None

    def moved(change: Callable[[Tensor], Tensor], carrier: str) -> list[Tensor]:
        pairs = zip(operation.inputs, _roles(draft, operation), strict=True)
        inputs = [draft.cast(change(x), carrier) if role in (Role.DATA, Role.FILL) else x for x, role in pairs]
        results = draft.again(operation, inputs, [Tensor(dtype=carrier)] * len(operation.outputs))
        return [draft.cast(x, dtype) for x in results]

    def high(x: Tensor) -> Tensor:
        return draft.op("DIV", x, _HALF)

    if dtype == "bool":
        return moved(lambda x: x, "int8")
    lows = moved(lambda x: draft.op("SUB", x, draft.op("MUL", high(x), _HALF)), "float32")
    return [
        draft.op("ADD", draft.op("MUL", x, _HALF), low) for x, low in zip(moved(high, "float32"), lows, strict=True)
    ]


# Operators that others can express.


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
    if draft.facts.rank(condition) == 1 < rank:
        condition = draft.reshape(condition, [-1, *[1] * (rank - 1)])
    return [draft.op("SELECT_V2", condition, *choices, like=operation.outputs[0])]


def _power(draft: Draft, operation: Operation) -> Outputs:
    """With one constant exponent."""
    base, exponents = operation.inputs[0], value_of(operation.inputs[1])
    if exponents is None or exponents.size != 1 or _shape(draft, base) != _shape(draft, operation.outputs[0]):
        return None
    exponent = exponents.item()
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
    x, counts = operation.inputs[0], value_of(operation.inputs[1])
    if counts is None or not counts.all():
        return None
    for axis, count in enumerate(counts.tolist()):
        x = draft.join([x] * count, axis)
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
    (sources,) = spelling.sources_of(draft, node)
    picked = [list(dict.fromkeys(column.ravel().tolist())) for column in np.unravel_index(sources, shape)]
    if not sources.size:
        return None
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
    result = formulas.applied(draft, nodes[0].operator, operation.inputs, by_formula=True)
    return None if any(made.operator == operation.operator for made in draft.operations) else [result]


def by_gathering(draft: Draft, operation: Operation) -> Outputs:
    nodes = draft.facts.nodes(operation)
    if len(nodes) != 1 or not applies(node := nodes[0], Rearrange):
        return None
    x = operation.inputs[draft.facts.layer(operation).inputs.index(node.inputs[0])]
    return spelling.gathered(draft, node, x)
