"""Mends for a layer whose types a runtime lacks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnrun.formats.roles import Role
from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.formats.tflite.encodings import blocks_of
from nnrun.graph import Array, Operand
from nnrun.ops.convolution import Convolution
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.integer_elementwise import IntegerArithmetic, LookUp
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.normalisation import Softmax
from nnrun.ops.quantization import Dequantize, Quantize, dequantize, real_range
from nnrun.ops.reductions import Reduce
from nnrun.support.mending.draft import FLOAT32, Draft, constant
from nnrun.support.mending.editor import Outputs
from nnrun.support.targets.rules import differ_in_scale
from nnrun.support.targets.tables.common import hybrid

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
_HALF = 1 << 16  # An int32 is cut here into two parts, each of which a float holds exactly.
# Any other operator works on the stored integers, whatever their scales.
_ON_REAL_VALUES = (
    BatchMatmul,
    Convolution,
    Dequantize,
    Elementwise,
    FullyConnected,
    IntegerArithmetic,
    LookUp,
    Quantize,
    Reduce,
    Softmax,
)
_NOT_IN_FLOATS = "BITCAST", "CAST", "DENSIFY", "DEQUANTIZE", "QUANTIZE", "SCATTER_ND", "ZEROS_LIKE"
_UNBOUNDED = "DIV", "EXP", "LOG", "POW", "RSQRT"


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
    return draft.with_changed(operation, lambda x: _dequantized(draft, x)) if hybrid(subject) or is_table else None


def in_floats(draft: Draft, operation: Operation) -> Outputs:
    """For a quantised layer."""
    ends = (*filter(None, operation.inputs), *operation.outputs)
    layer = draft.facts.subjects[operation]
    if operation.operator in _NOT_IN_FLOATS or any(x.is_variable for x in ends) or not layer.data.is_quantized:
        return None
    if differ_in_scale(layer.operands) and not any(isinstance(x, _ON_REAL_VALUES) for x in layer.operators):
        return None
    inputs = [x and _dequantized(draft, x) for x in operation.inputs]
    if operation.operator == "LOG":  # What has no logarithm gets the lowest value, not NaN's.
        inputs = [draft.op("MAXIMUM", inputs[0], 0.0)]
    results = draft.again(operation, inputs, [FLOAT32 if x.quantization else x for x in operation.outputs])
    if operation.operator in _UNBOUNDED and layer.output.is_quantized:  # TFLite Micro's QUANTIZE wraps huge values.
        low, high = real_range(layer.output)
        results = [draft.op("MINIMUM", draft.op("MAXIMUM", results[0], low), high)]
    pairs = zip(results, operation.outputs, strict=True)
    return [_quantized(draft, x, like) if like.quantization else x for x, like in pairs]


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
        pairs = zip(operation.inputs, draft.facts.roles(operation), strict=True)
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
