"""What TensorFlow Lite Micro's reference kernels run. It ignores operator versions, and never resizes a tensor."""

from nnrun.formats.roles import Role
from nnrun.ops.convolution import Depthwise
from nnrun.support.targets.rules import (
    RuleTable,
    activations,
    always,
    by_operator,
    constant,
    doubt,
    output_types,
    rank,
    refuse,
    types,
    types_of,
    when,
)
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.targets.tables.common import (
    ADJACENT_AXES,
    COMPARABLE,
    COMPARISONS,
    CONVOLUTIONS,
    FIX_BATCH,
    FULL_INT16,
    INT32_POSITIONS,
    LOGARITHMS,
    LOGIC,
    NEEDS_SCALE,
    NO_CROSSING,
    NO_HYBRID,
    NOT_HYBRID,
    NOT_INT4,
    POOLS,
    PROBABILITIES,
    RELU_FORMS,
    SAME_SCALE,
    SAME_SHAPE,
    SAME_TYPE,
    STATE_IN_VARIABLES,
    UNIT_RANGE,
    UNROLL,
    activated,
    adds_axes,
    broadcasts,
    changes_type,
    diagonal_lstm,
    hybrid,
    int4_weights,
    missing,
    mixes_types,
    output_scale,
    overflows_int16_table,
    per_channel_weights,
    plain,
    quantized,
    shape_varies,
    sparse,
    takes,
)

QUANTIZED = "float32 int8 int16"
NUMBERS = f"{QUANTIZED} int32"
MOST_CONCATENATED = 10
REQUANTIZATIONS = {
    "float32": ("int8", "int16"),
    "int32": ("int8", "int16"),
    "int16": ("int8", "int16", "int32"),
    "int8": ("int8", "uint8", "int16", "int32"),
    "uint8": ("int8",),
}


def _lacks_requantization(layer: Subject) -> bool:
    return type_name(layer.output) not in REQUANTIZATIONS.get(type_name(layer.data), ())


def _gives_empty_tensor(layer: Subject) -> bool:
    return any(x.is_tensor and not x.dynamic and 0 in x.shape for x in layer.outputs)


def _has_optional_parts(layer: Subject) -> bool:
    return not all(layer.listed(Role.WEIGHTS)) or any(layer.listed(Role.PEEPHOLES, Role.PROJECTION, Role.NORMS))


def _negative_axis(layer: Subject) -> bool:
    return (axes := layer.first(Role.AXES).data) is not None and axes.dtype.kind == "i" and bool((axes < 0).any())


def _misstates_multiplier(layer: Subject) -> bool:
    depthwise = layer.operator(Depthwise)
    if depthwise is None or depthwise.stated_multiplier is None or layer.data.rank != 4 or layer.weights.rank != 4:
        return False
    return depthwise.stated_multiplier * layer.data.shape[3] != layer.weights.shape[3]


def _branches_differ_in_shape(layer: Subject) -> bool:
    return len({tuple(x.shape for x in results) for results in layer.subgraph_results}) > 1


def _int4_per_channel(layer: Subject) -> bool:
    return int4_weights(layer) and per_channel_weights(layer)


TABLE = RuleTable(
    "TensorFlow Lite Micro: tensorflow/tflite-micro 90b983c2, tensorflow/lite/micro",
    by_operator(
        (f"FULLY_CONNECTED BATCH_MATMUL {CONVOLUTIONS}", NOT_HYBRID, types(QUANTIZED), SAME_TYPE),
        (f"FULLY_CONNECTED {CONVOLUTIONS}", when(takes("int8"), types_of("weights", "int8 int4", Role.WEIGHTS))),
        (f"FULLY_CONNECTED {CONVOLUTIONS}", when(takes("int16"), types_of("weights", "int8", Role.WEIGHTS))),
        (f"FULLY_CONNECTED {CONVOLUTIONS} TRANSPOSE_CONV ADD SUB MUL DIV {POOLS} L2_POOL_2D", activations(RELU_FORMS)),
        ("BATCH_MATMUL TRANSPOSE_CONV", NOT_INT4),
        (
            "DEPTHWISE_CONV_2D",
            refuse(lambda layer: layer.listed(Role.BIAS) and not layer.bias, "its bias is listed, but absent"),
            refuse(_misstates_multiplier, "its depth multiplier does not match its channels"),
        ),
        (
            "FULLY_CONNECTED",
            refuse(_int4_per_channel, "its int4 weights have a scale per channel"),
            refuse(lambda layer: layer.weights.zero_point, "its weights have a zero point other than 0"),
        ),
        (
            "BATCH_MATMUL",
            refuse(mixes_types, "its two factors differ in type"),
            refuse(per_channel_weights, "its right operand has a scale per channel, where one is read"),
            rank(5),
        ),
        (
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            refuse(hybrid, "it is hybrid: it loads, but reads its 8-bit weights as floats", NO_HYBRID),
            types(QUANTIZED),
            refuse(lambda layer: not layer.listed(Role.NORMS), "it does not list the inputs for layer norm"),
            refuse(_has_optional_parts, "it has CIFG, peepholes, a projection or layer norm"),
            refuse(diagonal_lstm, "its recurrent weights are vectors, where matrices are taken"),
            activations("tanh logistic"),
            activations("tanh", "unknown"),
            STATE_IN_VARIABLES,
        ),
        (
            "TRANSPOSE_CONV",
            types(QUANTIZED),
            refuse(lambda layer: layer.data.dtype.kind != layer.weights.dtype.kind, "it is hybrid", NO_HYBRID),
        ),
        ("ADD SUB MUL SQUARED_DIFFERENCE SPLIT_V UNPACK PAD PADV2", types(NUMBERS)),
        ("DIV", types("float32 int8 int32")),
        ("MAXIMUM MINIMUM PACK", types(f"{NUMBERS} int64")),
        (
            f"{POOLS} SOFTMAX LOGISTIC TANH RELU RELU6 LEAKY_RELU ABS RSQRT MEAN SUM EXPAND_DIMS TRANSPOSE",
            types(QUANTIZED),
        ),
        (
            "GATHER ARG_MAX ARG_MIN REDUCE_MAX REDUCE_MIN MIRROR_PAD DEPTH_TO_SPACE SPACE_TO_DEPTH RESIZE_BILINEAR",
            types("float32 int8"),
        ),
        ("ELU HARD_SWISH LOG_SOFTMAX L2_NORMALIZATION PRELU", types("float32 int8")),
        ("EXP LOG SIN COS SQRT SQUARE NEG FLOOR CEIL ROUND FLOOR_DIV FLOOR_MOD L2_POOL_2D", types("float32")),
        ("EQUAL NOT_EQUAL", types("float32 int8 int32 int64 bool")),
        ("LESS LESS_EQUAL GREATER GREATER_EQUAL ZEROS_LIKE", types("float32 int8 int32 int64")),
        (f"{LOGIC} REDUCE_ALL", types("bool")),
        (
            "CAST",
            types(f"{NUMBERS} uint32 bool"),
            output_types(f"{NUMBERS} uint32 bool"),
        ),
        ("QUANTIZE", refuse(_lacks_requantization, "there is no conversion between its two types")),
        ("DEQUANTIZE", refuse(takes("float16"), "it widens float16 weights", NO_HYBRID), types("int8 uint8 int16")),
        ("SLICE", types(f"{NUMBERS} bool")),
        ("CONCATENATION", types(f"{NUMBERS} int64 bool")),
        ("CONCATENATION", activations("none")),
        (
            "CONCATENATION",
            refuse(lambda layer: len(layer.inputs) > MOST_CONCATENATED, f"it has more than {MOST_CONCATENATED} inputs"),
        ),
        (f"REDUCE_MAX REDUCE_MIN MAXIMUM MINIMUM PACK CONCATENATION RELU6 {POOLS}", SAME_SCALE),
        ("PADV2", when(takes("int8"), SAME_SCALE)),
        (f"ADD SUB MUL DIV SQUARED_DIFFERENCE MEAN SUM {COMPARISONS}", refuse(plain("int8", "int16"), NEEDS_SCALE)),
        ("ABS", refuse(plain("int8"), NEEDS_SCALE)),
        (POOLS, when(activated, doubt(plain("int8", "int16"), NEEDS_SCALE))),
        ("ADD", when(takes("int32"), refuse(activated, "it ignores its activation on int32"))),
        ("DIV", doubt(quantized, "it is wrong at some scales")),
        (COMPARISONS, COMPARABLE),
        ("LOGISTIC", output_scale(PROBABILITIES)),
        ("TANH L2_NORMALIZATION", output_scale(UNIT_RANGE)),
        ("LOGISTIC TANH", refuse(overflows_int16_table, "at its input's scale, large values overflow")),
        ("LOG_SOFTMAX", output_scale(LOGARITHMS)),
        (
            "SOFTMAX",
            when(changes_type, output_types("int16")),
            lambda layer: output_scale(FULL_INT16 if changes_type(layer) else PROBABILITIES)(layer),
        ),
        (
            "DEQUANTIZE",
            refuse(lambda layer: layer.data.is_per_channel, "it has a scale per channel, where one is read", NO_HYBRID),
        ),
        ("L2_NORMALIZATION", rank(4)),
        ("PRELU", when(takes("float32"), rank(4))),
        ("SHAPE", output_types("int32")),
        ("TRANSPOSE", refuse(_negative_axis, "its permutation has a negative axis")),
        (
            "STRIDED_SLICE",
            refuse(lambda layer: layer.first(Role.SIZES).size < layer.data.rank, "it has fewer bounds than axes"),
        ),
        ("ADD_N CUMSUM", types("float32 int8"), doubt(takes("int8"), "it is inexact in int8")),
        ("ADD_N", SAME_SHAPE),
        ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND GATHER_ND", types("float32 int8")),
        ("EMBEDDING_LOOKUP", output_types("float32 int8"), types_of("indices", "int32", Role.INDICES)),
        ("RESIZE_NEAREST_NEIGHBOR", types(QUANTIZED)),
        ("DYNAMIC_UPDATE_SLICE", types(NUMBERS)),
        ("BROADCAST_TO", constant("shape", Role.SIZES, remedy=FIX_BATCH), rank(5)),
        ("SVDF", NOT_HYBRID, types("float32", otherwise="unknown"), activations(RELU_FORMS, "unknown")),
        (
            "REVERSE_V2",
            types(f"{NUMBERS} uint8 int64 bool"),
            ADJACENT_AXES,
        ),
        ("STRIDED_SLICE", types(f"{NUMBERS} bool"), rank(4), constant("bounds", Role.SIZES, remedy=FIX_BATCH)),
        ("STRIDED_SLICE", doubt(adds_axes, "it has masks that the kernel ignores")),
        (
            "SLICE",
            refuse(
                shape_varies,
                "its size changes at run time: it loads, but keeps its stored shape and gives wrong values",
                UNROLL,
            ),
        ),
        ("SPLIT", types(NUMBERS), constant("axis", Role.AXES)),
        ("SPLIT_V", constant("axis", Role.AXES)),
        ("SELECT_V2", types_of("values", QUANTIZED, Role.DATA)),
        ("FILL", constant("shape", Role.SIZES, remedy=FIX_BATCH), output_types("float32 int8 int32")),
        (
            "EXPAND_DIMS TRANSPOSE PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
            constant("axes or sizes", Role.AXES, Role.SIZES),
        ),
        (
            "GATHER GATHER_ND MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL ARG_MAX ARG_MIN REVERSE_V2 CUMSUM "
            "EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR STRIDED_SLICE TRANSPOSE "
            "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
            INT32_POSITIONS,
        ),
        ("ARG_MAX ARG_MIN", output_types("int32")),
        ("TRANSPOSE SLICE PAD PADV2", rank(5)),
        (
            f"ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE SELECT_V2 FLOOR_DIV FLOOR_MOD PRELU "
            f"{COMPARISONS} {LOGIC}",
            when(broadcasts, rank(4, "unknown")),
        ),
        ("WHILE", NO_CROSSING),
        ("IF", refuse(_branches_differ_in_shape, "its branches give different shapes, and no tensor is resized")),
        ("RESHAPE SQUEEZE BROADCAST_ARGS CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE",),
        (
            "CIRCULAR_BUFFER TFLM_DECODE TFLite_Detection_PostProcess "
            "ethos-u SignalDelay SignalEnergy SignalFftAutoScale SignalFilterBank SignalFilterBankLog "
            "SignalFilterBankSpectralSubtraction SignalFilterBankSquareRoot SignalFramer SignalIrfft SignalOverlapAdd "
            "SignalPCAN SignalRfft SignalStacker SignalWindow",
            doubt(always, "the runtime has the operator, but its rules are not in nnrun's table"),
        ),
    ),
    unlisted=missing("the runtime has no kernel for the operator"),
    always=(
        refuse(
            lambda layer: not layer.in_first_entry_point,
            "it is outside the first signature, the only one whose memory is planned",
            "export each signature as a model of its own",
        ),
        refuse(lambda layer: any(x.is_text for x in layer.operands), "it has strings"),
        refuse(sparse, "it has sparse weights"),
        refuse(_gives_empty_tensor, "its output is empty, which the runtime takes for a size that is unknown"),
        doubt(shape_varies, "its shape depends on data, and the runtime keeps the stored one"),
        doubt(lambda layer: not layer.stores_output_shapes, "the file does not state its output's real shape"),
        rank(5, "unknown"),
    ),
)
