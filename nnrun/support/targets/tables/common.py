"""The conditions, remedies and groups of operators that several tables share."""

import itertools
import math
from collections.abc import Mapping

from nnrun.expr.activations import Activation
from nnrun.formats.roles import Role
from nnrun.ops.byte_lstm import ByteLstm
from nnrun.ops.control import While
from nnrun.ops.views import StridedSlice
from nnrun.support.targets.rules import Check, Predicate, always, differ_in_scale, having, refuse, types_of
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.verdicts import LayerVerdict

FIX_BATCH = "export with a fixed batch size and sequence length"
PER_TENSOR = "quantise dense layers per tensor (_experimental_disable_per_channel_quantization_for_dense_layers)"
NO_HYBRID = "export in float32, or quantise fully to int8 with a representative dataset"
UNROLL = "export the recurrent layer fused (Keras 2, with a fixed batch size) or with unroll set"

LSTMS = "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM"
CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
ORDERINGS = "LESS LESS_EQUAL GREATER GREATER_EQUAL"
COMPARISONS = f"EQUAL NOT_EQUAL {ORDERINGS}"
LOGIC = "LOGICAL_AND LOGICAL_OR LOGICAL_NOT"
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
RELU_FORMS = "none relu relu_n1_to_1 relu6"

# The scale and the zero point that kernels assume of an output, by its type.
Scales = Mapping[str, tuple[float, int]]
PROBABILITIES: Scales = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
UNIT_RANGE: Scales = {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)}
LOGARITHMS: Scales = {"int8": (2**-4, 127), "uint8": (2**-4, 255)}
FULL_INT16: Scales = {"int16": (2**-16, -(2**15))}


def takes(*names: str) -> Predicate:
    return lambda layer: type_name(layer.data) in names


def plain(*names: str) -> Predicate:
    """Integers of these types that have no scale."""
    return lambda layer: type_name(layer.data) in names and not layer.data.quantization


def has_crossing_value(loop: While) -> bool:
    body = loop.body
    pairs = zip(body.inputs, body.outputs, strict=False)
    return any(before is not after and before in body.outputs for before, after in pairs)


def int4_weights(layer: Subject) -> bool:
    return type_name(layer.weights) == "int4"


def activated(layer: Subject) -> bool:
    return layer.activation is not Activation.NONE


def axes_apart(layer: Subject) -> bool:
    x = layer.data
    axes = layer.first(Role.AXES).data
    ordered = sorted(axis % max(x.rank, 1) for axis in axes.ravel().tolist()) if axes is not None else []
    return any(later - axis > 1 for axis, later in itertools.pairwise(ordered))


def too_fine_to_compare(layer: Subject) -> bool:
    """Comparisons round their operands to 1/256."""
    return any(x.is_quantized and x.scale < 1 / 256 for x in layer.inputs)


def overflows_int16_table(layer: Subject) -> bool:
    """LOGISTIC and TANH multiply a stored value by 3 * 4096 * scale, in 32 bits."""
    return type_name(layer.data) == "int16" and layer.data.scale * 3 * 4096 > 2**16


def hybrid(layer: Subject) -> bool:
    weights = layer.weights
    return layer.data.dtype.kind == "f" and weights.dtype.kind in "iu" and weights.dtype.itemsize == 1


def quantized(layer: Subject) -> bool:
    return layer.data.is_quantized


def per_channel_weights(layer: Subject) -> bool:
    return layer.weights.is_per_channel


def mixes_types(layer: Subject) -> bool:
    return layer.data.dtype != layer.weights.dtype


def changes_type(layer: Subject) -> bool:
    return layer.output.dtype != layer.data.dtype


def rescales(layer: Subject) -> bool:
    return differ_in_scale(layer.operands)


def broadcasts(layer: Subject) -> bool:
    return len({x.shape for x in layer.inputs}) > 1


def grouped(layer: Subject) -> bool:
    return layer.data.shape[-1:] != layer.weights.shape[-1:]


def basic_lstm(layer: Subject) -> bool:
    return layer.name == "LSTM" and not layer.listed(Role.RECURRENT_WEIGHTS)


def byte_lstm(layer: Subject) -> bool:
    return layer.operator(ByteLstm) is not None


def diagonal_lstm(layer: Subject) -> bool:
    return bool(weights := layer.first(Role.RECURRENT_WEIGHTS)) and weights.rank == 1


def state_is_no_variable(layer: Subject) -> bool:
    state = [x.stored for x in layer.arguments if x.role in (Role.HIDDEN_STATE, Role.CELL_STATE)]
    return not basic_lstm(layer) and not all(stored.variable for stored in state)


def sparse(layer: Subject) -> bool:
    return any(x.stored.sparsity for x in layer.arguments)


def shape_varies(layer: Subject) -> bool:
    return any(x.dynamic for x in layer.outputs)


def scalar_data(layer: Subject) -> bool:
    return any(x and not x.rank for x in (layer.first(Role.CONDITION, Role.DATA), layer.output))


def adds_axes(layer: Subject) -> bool:
    """Whether a STRIDED_SLICE uses the options that came after its first versions."""
    cut = layer.operator(StridedSlice)
    return cut is not None and bool(cut.new_axis or cut.ellipsis or cut.end_is_length)


def widens_float16_weights(layer: Subject) -> bool:
    return layer.name == "DEQUANTIZE" and type_name(layer.data) == "float16" and layer.data.data is not None


NOT_HYBRID = refuse(hybrid, "it is hybrid, with float input and quantised weights", NO_HYBRID)
SAME_TYPE = refuse(changes_type, "its output is not of its input's type")
SAME_SCALE = refuse(rescales, "its operands differ in scale or zero point")
SAME_SHAPE = refuse(
    lambda layer: broadcasts(layer) and not shape_varies(layer),
    "its inputs differ in shape, and the kernel does not broadcast",
)
NOT_INT4 = refuse(int4_weights, "it has int4 weights")
INT32_POSITIONS = types_of("indices, axes or sizes", "int32", Role.INDICES, Role.AXES, Role.SIZES)
NEEDS_SCALE = "its integers have no scale, and the kernel needs one"
ADJACENT_AXES = refuse(axes_apart, "it reverses axes that are not adjacent")
COMPARABLE = refuse(too_fine_to_compare, "its scale is under 1/256, so values that differ compare as equal")
STATE_IN_VARIABLES = refuse(state_is_no_variable, "its state is not in variable tensors")
NO_CROSSING = refuse(
    having(While, has_crossing_value),
    "its body hands a value that changes straight to another slot, and the runtime may overwrite it",
)


def output_scale(scales: Scales) -> Check:
    def check(layer: Subject) -> LayerVerdict | None:
        out = layer.output
        scale, zero_point = scales.get(type_name(out), (out.scale, out.zero_point))
        if math.isclose(out.scale, scale, rel_tol=1e-3) and out.zero_point == zero_point:
            return None
        reason = f"its output's scale and zero point are not 1/{1 / scale:.0f} and {zero_point}, as the kernel assumes"
        return LayerVerdict("no", reason)

    return check


def missing(reason: str) -> Check:
    """Refuses an operator that a target lacks, with the remedy for the usual ones."""

    def check(layer: Subject) -> LayerVerdict | None:
        if layer.name.startswith("Flex"):
            remedy = FIX_BATCH if layer.name.startswith("FlexTensorList") else None
            return LayerVerdict("no", "it is a Flex operator, which only TensorFlow's Flex delegate runs", remedy)
        return refuse(always, reason, UNROLL if layer.name == "WHILE" else None)(layer)

    return check
